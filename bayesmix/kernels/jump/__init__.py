"""Reversible-jump MCMC over the number of components, with Hamiltonian steps between the jumps."""
