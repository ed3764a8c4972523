"""Densities that need a normal or t probability in several dimensions."""
