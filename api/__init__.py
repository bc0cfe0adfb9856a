"""Bayesian learning of Bayesian networks, with an interval on every answer.

The public names are those in `__all__`, which `__init__.pyi` lists. Each is imported when first used.
"""

import lazy_loader as _lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
