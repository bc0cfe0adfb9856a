"""Closed forms, in one file for each family. Nothing here uses PyMC."""
