"""Pictures of fits. Each returns its matplotlib axes: one, or an array of them."""
