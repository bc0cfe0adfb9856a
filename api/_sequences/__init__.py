"""The public fronts of models over time."""
