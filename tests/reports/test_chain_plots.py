"""The trace, rank and energy plots that arviz-plots draws for the report."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

from dirinet.reports.posterior import chain_plots


def marked(draws):
    """For each cell, how many points its rank plot marks as suspicious."""
    figure = chain_plots._traces_and_ranks(["$a", "b"], draws, None)
    dots = [[np.ma.filled(c.get_offsets(), np.nan) for c in ax.collections] for ax in figure.axes[1::2]]
    return [sum(int(np.isfinite(xy).all(axis=1).sum()) for xy in panel) for panel in dots]


def test_a_shifted_chain_is_marked_and_ties_are_not():
    draws = np.random.default_rng(0).random((2, 4, 200))
    draws[0] = draws[0].round()
    draws[1, 2] += 0.3
    tied, shifted = marked(draws)
    assert tied == 0 < shifted


@pytest.mark.filterwarnings("error::FutureWarning")
def test_only_nuts_has_an_energy_plot_and_no_figure_stays_open():
    rng, before = np.random.default_rng(0), plt.get_fignums()
    draws, stats = (
        rng.random((1, 2, 50)),
        {"energy": rng.normal(size=(2, 50)), "diverging": rng.random((2, 50)) < 0.1},
    )
    assert len(chain_plots.chain_pictures(["a"], draws, stats)) == 2
    assert len(chain_plots.chain_pictures(["a"], draws[:, :1], {})) == 1
    assert plt.get_fignums() == before
