"""`pm.sample` on the stated model of a finite set of hypotheses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep

from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.cases import Cases
from dirinet.core.network.model import Network
from dirinet.learning.samplers.conditionals import choose
from dirinet.learning.stated import quiet_sample
from dirinet.models.hypotheses import hypotheses_model
from dirinet.posterior.fitted import Sampling

_UNCOMPILED = {"mode": "FAST_COMPILE"}  # the graph is so small that compiling would take longer than running


class _DiscreteGibbs(BlockedStep):
    """Draws a model's only variable in proportion to the model's density at each of its values.

    PyMC's Metropolis steps would wander slowly among many hypotheses of which few are likely.
    """

    name = "discrete_gibbs"

    def __init__(self, vars: Any = None, *, model: pm.Model, size: int, **_: Any) -> None:
        self.vars = model.value_vars
        self.var_names = ("hypothesis",)
        self.rng = np.random.default_rng()
        density = model.compile_logp(**_UNCOMPILED)
        self.log_joint = np.array([density({"hypothesis": np.array(value)}) for value in range(size)])

    def step(self, point: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        return {"hypothesis": np.array(choose(self.log_joint, self.rng))}, [{}]


def sample_hypotheses(
    networks: Sequence[Network],
    prior: Floats,
    cases: Cases | None,
    rng: np.random.Generator,
    chains: int,
    draws: int,
) -> Ints:
    """(chains, draws) positions of networks drawn from the posterior."""
    model = hypotheses_model(networks, prior, cases)
    sampling = Sampling(draws=draws, chains=chains, tune=0)
    step = _DiscreteGibbs(model=model, size=len(networks))
    tree = quiet_sample(model, rng, sampling, step=step, compile_kwargs=_UNCOMPILED)
    return tree.posterior["hypothesis"].to_numpy()
