"""Whether a model fits its cases."""
