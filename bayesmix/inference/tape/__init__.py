"""From a model's graph to the tape that `kernels.tape` plays."""
