"""NUTS, and the warm-up that gives it a metric."""
