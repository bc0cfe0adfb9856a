"""Trace, rank and energy plots. arviz-plots draws them, on axes in the report's own style."""

import warnings
from collections.abc import Mapping
from itertools import cycle, islice
from typing import Any

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection, plot_energy, plot_rank, plot_trace

from dirinet.core.arrays import Floats
from dirinet.reports.figures import BLUE, COLOURS, INK, ORANGE, new_figure, plain
from dirinet.reports.page import Picture

_MOST_IN_A_TRACE = 1_000
_MOST_RANKED = 200
_UNLABELLED = {"title": False, "xlabel": False}
_SAMPLE = ("chain", "draw")
_TRACES = (
    "The worst cells, with one colour for each chain. The traces should overlap, with no trend; ticks mark "
    "any divergences. On the right, each chain's ranks among all the draws are set against an even spread. "
    "The lines should stay flat. Dots mark where they stray far, as the worst of many cells may by chance."
)
_ENERGY = (
    "NUTS explores the posterior well if its changes of energy (transition) are about as spread out as the "
    "energy itself (marginal). BFMI measures that for each chain, and should lie to the right of the "
    "dashed line."
)


def chain_pictures(names: list[str], draws: Floats, stats: Mapping[str, np.ndarray]) -> list[Picture]:
    """For `draws` (names, chains, draws), and the sampler's statistics (chains, draws)."""
    pictures = [Picture.of(_traces_and_ranks(names, draws, stats.get("diverging")), _TRACES)]
    if "energy" in stats and np.isfinite(stats["energy"]).all() and np.ptp(stats["energy"], axis=1).all():
        pictures.append(Picture.of(_energy(stats["energy"]), _ENERGY))
    return pictures


def _traces_and_ranks(names: list[str], draws: Floats, diverging: Any) -> Any:
    figure, axes = new_figure(10, 0.4 + 1.45 * len(names), len(names), 2, width_ratios=[2, 1], sharex="col")
    _traces(figure, axes[:, 0], draws, diverging)
    if has_ranks := draws.shape[1] > 1:
        _ranks(figure, axes[:, 1], draws)
    for name, (trace, rank) in zip(names, axes, strict=True):
        trace.set_title(plain(name, 85), loc="left", fontsize=9, color=INK)
        rank.set_visible(has_ranks)
    axes[-1, 0].set_xlabel("draw")
    axes[-1, 1].set_xlabel("rank among all draws")
    return figure


def _traces(figure: Any, axes: Any, draws: Floats, diverging: Any) -> None:
    cells = _thinned(draws, _MOST_IN_A_TRACE)
    tree = xr.DataTree.from_dict({"posterior": cells})
    if diverging is not None:
        until_next = np.logical_or.reduceat(diverging.astype(bool), cells["draw"].to_numpy(), axis=1)
        tree["sample_stats"] = xr.Dataset(
            {"diverging": (_SAMPLE, until_next)}, {dim: cells[dim] for dim in _SAMPLE}
        )
    visuals = _UNLABELLED | {"trace": {"width": 0.5, "alpha": 0.7}}
    plot_trace(tree, plot_collection=_by_chain(cells, figure, axes), visuals=visuals)


def _ranks(figure: Any, axes: Any, draws: Floats) -> None:
    """Ties, which finite rows have, are broken at random: ArviZ would rank them by chain, and see a fault."""
    lines = draws.reshape(len(draws), -1)
    order = np.lexsort((np.random.default_rng(0).random(lines.shape), lines))
    cells = _thinned(order.argsort().reshape(draws.shape).astype(float), _MOST_RANKED)
    visuals = _UNLABELLED | {"ecdf_lines": {"width": 1}}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Dataset.to_array is deprecated")  # arviz-plots' own use of xarray
        plot_rank(cells, group=None, plot_collection=_by_chain(cells, figure, axes), visuals=visuals)
    for ax in axes:
        for p_value in list(ax.texts):  # it does not allow for the cell having been chosen as the worst
            p_value.remove()
        for dots in ax.collections:
            dots.set_sizes([2])


def _thinned(draws: Floats, most: int) -> xr.Dataset:
    n_cells, chains, n = draws.shape
    kept = np.arange(0, n, -(-n // most))
    coords = {"cell": np.arange(n_cells), "chain": np.arange(chains), "draw": kept}
    return xr.Dataset({"theta": (tuple(coords), draws[..., kept])}, coords)


def _by_chain(cells: xr.Dataset, figure: Any, axes: Any) -> PlotCollection:
    colours = list(islice(cycle(COLOURS), cells.sizes["chain"]))
    return _collection(
        cells, figure, axes, "cell", aes={"color": ["chain"], "overlay": ["chain"]}, color=colours
    )


def _energy(energy: Floats) -> Any:
    stats = xr.Dataset({"energy": (_SAMPLE, energy)}, {"chain": np.arange(len(energy))})
    figure, (axes,) = new_figure(10, 2.4, 1, 2, width_ratios=[1, 3])
    coords = {"column": ["bfmi", "energy"], "energy": ["marginal", "transition"]}
    panels = xr.Dataset({"Energy": (tuple(coords), np.zeros((2, 2)))}, coords)
    collection = _collection(panels, figure, axes, "column", aes={"color": ["energy"]}, color=[BLUE, ORANGE])
    tree = xr.DataTree.from_dict({"sample_stats": stats})
    visuals = {"title": {"size": 9}, "legend": {"fontsize": 9}}
    plot_energy(tree, plot_collection=collection, backend="matplotlib", visuals=visuals)
    axes[0].locator_params(axis="y", integer=True)
    axes[1].set_xlabel("energy")
    return figure


def _collection(data: Any, figure: Any, axes: Any, dim: str, **aesthetics: Any) -> PlotCollection:
    """ArviZ's handle on `axes`, which has one for each label of `dim`."""
    plots = xr.Dataset({"figure": np.array(figure, object), "plot": (dim, axes)}, {dim: data[dim]})
    return PlotCollection(data, xr.DataTree(plots), backend="matplotlib", **aesthetics)
