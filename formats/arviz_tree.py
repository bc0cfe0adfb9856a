"""A posterior's draws as the labelled tree that ArviZ reads.

All cells are one variable, `theta`, along one dimension, `cell`, with labels such as "S=F | H=T". A variable
and dimension for each table would lose names like `draw` or `a/b`, and ArviZ fails at 63 dimensions.
"""

from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np

from dirinet.core.posterior.solution import Solution

if TYPE_CHECKING:
    import xarray as xr


def arviz_tree(solution: Solution) -> "xr.DataTree":
    import xarray as xr

    layout, shape = solution.layout, (solution.chains, solution.draws)
    labels = [layout.describe_cell(cell) for cell in range(layout.n_cells)]
    coords = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
    attrs = {"inference_library": "dirinet", "inference_library_version": version("dirinet")}
    theta = solution.theta().T.reshape(*shape, -1)
    posterior = xr.Dataset({"theta": (("chain", "draw", "cell"), theta)}, coords | {"cell": labels}, attrs)
    groups = {"posterior": posterior}
    if sampled := solution.sampled:
        if sampled.shared:
            posterior["shared"] = (
                ("chain", "draw", "parameter"),
                np.stack([*sampled.shared.values()], axis=-1),
            )
            posterior.coords["parameter"] = list(sampled.shared)
        if sampled.stats:
            stats = {name: (("chain", "draw"), values) for name, values in sampled.stats.items()}
            groups["sample_stats"] = xr.Dataset(stats, coords, attrs)
    return xr.DataTree.from_dict(groups)
