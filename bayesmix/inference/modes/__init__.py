"""Finding a posterior's modes, and running an engine in each."""
