"""`fit`: from a model and data to a posterior."""

from typing import Any, Unpack

from dirinet._inputs import as_network, prepare_any
from dirinet._posterior import Posterior, announced
from dirinet._progress import shows_progress
from dirinet.core.errors import DirinetError, listing
from dirinet.core.network.model import Network
from dirinet.core.validate import Seed, generator
from dirinet.formats.sequences import SequenceReading
from dirinet.learning.fitting import learn
from dirinet.learning.solve import checked_sampling
from dirinet.posterior.symmetry import refuse_names_without_meaning


@shows_progress
def fit(
    model: Any,
    data: Any = None,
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
        With no data, the posterior is what the experts say: the model's strengths and priors, or `prior`.
    prior
        By default, the model's own priors or strengths; and for other tables `Hierarchical()` if they are
        thin, or else `Uniform()`. With `method="exact"` the default is `Uniform()`. See `Prior`.
    method
        "auto" solves each block exactly where that is cheap, and samples the rest. "exact" refuses what it
        cannot solve. The others sample everything: "gibbs" by dirinet's Gibbs kernel, "nuts" by nutpie on a
        PyTensor density, and "pymc" by `pm.sample` on the model that `to_pymc` returns, which is compiled
        first.
    draws, chains
        Draws in each chain, and chains. By default there are about 1,000, and a sampler goes on until its
        diagnostics are good. An exact posterior makes as many independent draws for its answers.
    tune, target_accept, cores
        For samplers: warm-up steps, the acceptance rate that NUTS aims at, and the cores to use.
    """
    sampling = checked_sampling(method, draws, chains, tune, target_accept, cores)
    rng = generator(seed)
    if data is None:
        model = as_network(model)
        data = _no_cases(model, prior)
    prepared = prepare_any(model, data, prior, pools=method != "exact", **reading)
    refuse_names_without_meaning(prepared.problem)
    return announced(learn(prepared, sampling, rng))


def _no_cases(network: Network, prior: Any) -> Any:
    """An empty table, if the priors can stand in for data."""
    import pandas as pd

    stated = {*network.strengths, *network.decisions, *(key.table for key in network.priors)}
    stated |= {name for name, node in network.nodes.items() if "priors" in node.options}
    if prior is not None:
        stated |= set(network.variables) - set(network.nodes)
    if unknown := [name for name in network.variables if network._owner.get(name, name) not in stated]:
        raise DirinetError(
            f"There is no data, and no prior for {listing(unknown)}. Give the data; or say how many cases "
            "each row of the network's tables is worth, as in prior=Expert(network, 10) or `--prior "
            "expert:10`, and give any regression its `priors`."
        )
    return pd.DataFrame(columns=[name for name in network.variables if name not in network.hidden])
