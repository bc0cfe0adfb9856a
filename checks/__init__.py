"""Checks of the computation, the fit and the prior, and the doubts that an answer carries."""
