"""Small matrices: factorisations, and maps with their pullbacks."""
