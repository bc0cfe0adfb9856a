"""A finite set of whole networks as a PyMC model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.step_methods.compound import BlockedStep

from dirinet.core.arrays import Floats, Ints, log
from dirinet.core.data.cases import Cases
from dirinet.core.data.reduction import reduce_cases
from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network
from dirinet.core.posterior.fitted import Sampling
from dirinet.models.samplers.conditionals import choose
from dirinet.models.stated import quiet_sample

_UNCOMPILED = {"mode": "FAST_COMPILE"}  # the graph is so small that compiling would take longer than running


class _DiscreteGibbs(BlockedStep):
    """Draws a model's only variable in proportion to the model's density at each of its values.

    PyMC's Metropolis steps would wander slowly among many hypotheses of which few are likely.
    """

    name = "discrete_gibbs"

    def __init__(self, vars: Any = None, *, model: pm.Model, size: int, **_: Any) -> None:
        self.vars, self.var_names = model.value_vars, ("hypothesis",)
        self.rng, density = np.random.default_rng(), model.compile_logp(**_UNCOMPILED)
        self.log_joint = np.array([density({"hypothesis": np.array(value)}) for value in range(size)])

    def step(self, point: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        return {"hypothesis": np.array(choose(self.log_joint, self.rng))}, [{}]


def hypotheses_model(networks: Sequence[Network], prior: Floats, cases: Cases | None) -> pm.Model:
    """P(h) · P(d | h). The networks must list the same variables and states in the same order."""
    log_likelihoods = np.array([_log_likelihood(network, cases) for network in networks])
    if np.isneginf(joint := log(prior) + log_likelihoods).all():
        raise DirinetError("Every hypothesis gives the data probability 0, so there is nothing to sample.")
    with pm.Model(model=None) as model:
        hypothesis = pm.Categorical("hypothesis", p=prior, initval=np.array(joint.argmax()))
        pm.Potential("cases", pt.as_tensor(log_likelihoods)[hypothesis])
    return model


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
    sampling, step = (
        Sampling(draws=draws, chains=chains, tune=0),
        _DiscreteGibbs(model=model, size=len(networks)),
    )
    tree = quiet_sample(model, rng, sampling, step=step, compile_kwargs=_UNCOMPILED)
    return tree.posterior["hypothesis"].to_numpy()


def _log_likelihood(network: Network, cases: Cases | None) -> float:
    return 0.0 if cases is None else reduce_cases(network, cases).expected_counts(log(network._theta))[0]
