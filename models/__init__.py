"""The priors and likelihoods, stated as PyMC models. Nothing here uses the closed forms.

`plain` is the textbook's meta network, and `compact` the same posterior in a few variables; `pm.sample` runs
either. `samplers` holds the quick ones that `fit` uses by default, which sample neither of these models.
"""
