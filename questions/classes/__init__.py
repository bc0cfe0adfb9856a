"""Naive Bayes and latent classes, on encoded cases."""
