"""A finite set of whole networks as a PyMC model."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.arrays import Floats, log
from dirinet.core.data.cases import Cases
from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network
from dirinet.engine.data.reduction import reduce_cases


def hypotheses_model(networks: Sequence[Network], prior: Floats, cases: Cases | None) -> pm.Model:
    """P(h) · P(d | h). The networks must list the same variables and states in the same order."""
    log_likelihoods = np.array([_log_likelihood(network, cases) for network in networks])
    if np.isneginf(joint := log(prior) + log_likelihoods).all():
        raise DirinetError("Every hypothesis gives the data probability 0, so there is nothing to sample.")
    with pm.Model(model=None) as model:
        hypothesis = pm.Categorical("hypothesis", p=prior, initval=np.array(joint.argmax()))
        pm.Potential("cases", pt.as_tensor(log_likelihoods)[hypothesis])
    return model


def _log_likelihood(network: Network, cases: Cases | None) -> float:
    return 0.0 if cases is None else reduce_cases(network, cases).expected_counts(log(network._theta))[0]
