"""Plots and HTML pages of results that are already computed."""
