"""Priors as users write them, and as one distribution for each row."""
