"""Scores of graphs, search, and the posterior over graphs."""
