"""`fit`: from a model and data to a posterior."""

from typing import Any, Unpack

from dirinet._inputs import prepare_any
from dirinet._posterior import Posterior, announced
from dirinet.core.validate import Seed, generator
from dirinet.formats.sequences import SequenceReading
from dirinet.learning.fitting import learn
from dirinet.learning.solve import checked_sampling
from dirinet.posterior.symmetry import refuse_names_without_meaning


def fit(
    model: Any,
    data: Any,
    *,
    prior: Any = None,
    method: str = "auto",
    draws: int | None = None,
    chains: int = 4,
    tune: int | None = None,
    target_accept: float | None = None,
    cores: int | None = None,
    seed: Seed = None,
    **reading: Unpack[SequenceReading],
) -> Posterior:
    """Learn the posterior over a network's tables, using every case.

    Parameters
    ----------
    model
        A `Network`, a structure such as "A -> B, A -> C", or the path of a model file or network file;
        or an `HMM`.
    data
        A path or a data frame. `weights=`, `missing=` and the other `reading` options say how to read it.
        For an `HMM`, also a list of sequences; a table takes `symbol=`, `sequence=`, `state=` and `time=`.
    prior
        `Uniform()` unless the model has priors or strengths of its own. See `Prior`.
    method
        "auto" solves each block exactly where that is cheap, and samples the rest. "exact" refuses what it
        cannot solve. The others sample everything: "gibbs" by dirinet's Gibbs kernel, "nuts" by nutpie on a
        PyTensor density, and "pymc" by `pm.sample` on the model that `to_pymc` returns, which is compiled
        first.
    draws, chains
        Draws in each chain, and chains. By default there are 1,000, and a sampler goes on until its
        diagnostics are good. An exact posterior makes as many independent draws for its answers.
    tune, target_accept, cores
        For samplers: warm-up steps, the acceptance rate that NUTS aims at, and the cores to use.
    """
    sampling = checked_sampling(method, draws, chains, tune, target_accept, cores)
    rng = generator(seed)
    prepared = prepare_any(model, data, prior, **reading)
    refuse_names_without_meaning(prepared.problem)
    return announced(learn(prepared, sampling, rng))
