"""The vocabulary: models, nodes, priors and cases."""
