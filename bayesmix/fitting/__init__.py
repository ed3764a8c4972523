"""The ways from a model to a result: each runs engines and wraps what they found."""
