"""Choosing the columns that carry the clusters. A column is known here by its place in the user's table."""
