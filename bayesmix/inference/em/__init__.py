"""Maximum likelihood by EM, from many starts."""
