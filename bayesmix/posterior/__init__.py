"""What follows sampling. It needs only draws, a `LogDensity` and each row's terms, and serves any model."""
