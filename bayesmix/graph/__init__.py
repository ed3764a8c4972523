"""The PyMC side. Only this package imports PyMC and PyTensor."""
