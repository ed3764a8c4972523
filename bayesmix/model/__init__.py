"""What a model is: a gate and blocks, their variables and priors. It needs no engine and no PyMC."""
