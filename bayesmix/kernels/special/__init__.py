"""Special functions on `Lanes`, with their derivatives."""
