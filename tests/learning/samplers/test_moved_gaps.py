"""Gibbs with gaps that it keeps and moves, against the posterior in which the engine integrates them out.

Under a density p, the mean of ∂ log p / ∂θ is 0, and that of (θ − c) ∂ log p / ∂θ is −1 (Stein's identities).
"""

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet.engine.data.fillings import Filling
from dirinet.learning.samplers.diagnostics import diagnose
from dirinet.posterior.gaps import walked

pytestmark = pytest.mark.filterwarnings("ignore:The chains have not converged")
STEP = 1e-4


def fitted(child):
    """x is missing more often where y is high, and w tells about it."""
    rng = np.random.default_rng(0)
    n = 120
    data = pd.DataFrame({"b": 1.0 * rng.integers(2, size=n), "x": rng.normal(size=n)})
    data["w"] = data.x + data.b + rng.normal(size=n)
    eta = data.x - data.b
    data["y"] = rng.poisson(np.exp(eta / 2)) if child.is_numeric else 1 * (eta > rng.logistic(size=n))
    data.loc[rng.random(n) < 0.2 + 0.3 * (data.y > 0), "x"] = np.nan
    data.loc[rng.random(n) < 0.2, "b"] = np.nan
    model = dn.Network(
        "x -> w, b -> w, x -> y, b -> y", nodes={"x": dn.Gaussian(), "w": dn.Gaussian(), "y": child}
    )
    return dn.fit(model, data, method="gibbs", draws=400, tune=40, chains=2, seed=0)._fitted


def errors(fit):
    """Of both identities for each of the nodes' parameters, in Monte Carlo standard errors."""
    problem = fit.problem
    layout = problem.layout
    points = fit.solution.log_theta()
    found = []
    for at, node in enumerate(layout.nodes):
        own = layout.parameters(at)
        of_prior = np.array([node.prior.log_density(point)[1] for point in points[own].T]).T
        for place, pull in zip(range(own.start, own.stop), of_prior, strict=True):
            shift = STEP * (np.arange(layout.size) == place)[:, None]
            up, down = (problem.data.log_likelihoods(points + sign * shift) for sign in (1, -1))
            score = pull + (up - down) / (2 * STEP)
            found += [score, (points[place] - points[place].mean()) * score + 1]
    lines = np.array(found)
    sizes = diagnose(lines.reshape(len(lines), 2, -1)).ess_bulk
    return np.abs(lines.mean(axis=1)) / lines.std(axis=1) * np.sqrt(sizes)


@pytest.mark.parametrize(
    "child", [dn.Logistic(), pytest.param(dn.NegativeBinomial("x^2"), marks=pytest.mark.slow)]
)
def test_the_draws_are_from_the_posterior(child):
    fit = fitted(child)
    assert (walked(fit.problem) == fit.problem.data.pieces.have_gaps).all()
    assert errors(fit).max() < 4


def test_gaps_that_never_moved_would_show(monkeypatch):
    monkeypatch.setattr(Filling, "move", lambda *_, **__: None)
    assert errors(fitted(dn.Logistic())).max() > 6
