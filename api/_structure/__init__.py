"""The public fronts of scores, graph search and arc probabilities."""
