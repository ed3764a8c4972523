"""Users' files: tables of measurements in, and labels out."""
