"""A posterior as ArviZ reads it."""

from typing import TYPE_CHECKING

from dirinet.core.posterior.fitted import Fitted

if TYPE_CHECKING:
    import xarray as xr


class ArvizExport:
    _fitted: Fitted

    def to_arviz(self) -> "xr.DataTree":
        """The draws, as the variable `theta` over a dimension `cell` with labels like "S=F | H=T"."""
        from dirinet.formats.arviz_tree import arviz_tree

        return arviz_tree(self._fitted.solution)
