"""Small helpers that know nothing of mixtures."""
