"""The engines. None asks which family or structure it holds."""
