"""Compiled numerics. Nothing here knows about tables, priors or PyMC."""
