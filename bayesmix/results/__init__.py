"""Fits, and what can be read from them."""
