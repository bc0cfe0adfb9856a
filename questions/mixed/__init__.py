"""Questions that read nodes: summed exactly where the algebra allows, and simulated elsewhere."""
