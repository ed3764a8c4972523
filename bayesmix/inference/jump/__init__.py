"""The engine that samples the number of components with everything else."""
