"""`meta_network` and `meta_evidence`."""

from typing import Any, Unpack

import numpy as np

from dirinet._inputs import as_network
from dirinet.analytic.meta import build_meta_network, copy_name
from dirinet.core.data.cases import GAP
from dirinet.core.data.encoded import Encoded
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.core.validate import whole_number
from dirinet.formats.tables import Reading, read_cases
from dirinet.posterior.resolution import network_prior


def meta_network(
    model: Any, n: int, *, prior: Any = None, data: Any = None, **reading: Unpack[Reading]
) -> Network:
    """The meta network of `n` cases under a finite prior, as an ordinary `Network`.

    The copies are named like "S[1]". The roots are named like "θ[S | H=T]", and their states "1", "2", ...
    are the row's candidates in order. With `data` of `n` cases it is pruned by their values, and is then
    valid only given that evidence, which `meta_evidence` gives.
    """
    network = as_network(model)
    n = whole_number(n, "n", least=0)
    network._require_tables("A meta network")
    enforce("table_cells", n * len(network.variables), "The meta network", "Use fewer cases.")
    codes = np.full((len(network.variables), n), GAP, np.int16)
    if data is not None:
        network, cases, _ = _plain_cases(data, network, **reading)
        if len(cases) != n:
            raise DirinetError(f"The meta network has {n} copies, but the data has {len(cases)} cases.")
        codes = cases.codes
    return build_meta_network(network, network_prior(network, prior)[0], codes)


def meta_evidence(model: Any, data: Any, **reading: Unpack[Reading]) -> dict[str, str]:
    """The observed values of the data as evidence for a meta network: {"H[1]": "F", ...}."""
    network, cases, _ = _plain_cases(data, as_network(model), **reading)
    return {
        copy_name(name, case): network.states(name)[code]
        for case, codes in enumerate(cases.codes.T)
        for name, code in zip(network.variables, codes, strict=True)
        if code != GAP
    }


def _plain_cases(data: Any, network: Network, **reading: Unpack[Reading]) -> Encoded:
    network._require_tables("A meta network")
    encoded = read_cases(data, network, **reading)
    if (encoded.cases.frequencies != 1).any() or encoded.cases.intervened is not None:
        raise DirinetError(
            "A meta network has one copy for each row: give data without weights or interventions."
        )
    return encoded
