"""Users' tables: read, checked once, and described by robust figures."""
