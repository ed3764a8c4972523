"""Priors as plain data: they print, compare and save without PyMC."""
