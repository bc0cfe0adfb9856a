"""Tuned kernels for chains, and for four values of θ at once. `sweep` is the plain one that they match."""
