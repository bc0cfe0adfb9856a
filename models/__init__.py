"""The priors and likelihoods, stated as PyMC models. Nothing here uses the closed forms.

`plain` is the textbook's meta network, and `compact` the same posterior in a few variables; `pm.sample` runs
either. Each kind of node has a file of its own; see `nodes`.
"""
