"""The meta network: learning written as inference (Darwiche, section 18.3).

It has one copy of the network for each case, and one root for each row, whose states are the row's
candidates. A root is a parent of its variable in every copy, and the data is evidence on the copies.
"""

import itertools
import math

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.cases import GAP
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.core.priors.rows import Kind, RowDistributions


def copy_name(variable: str, case: int) -> str:
    """For example "S[1]", for the first case."""
    return f"{variable}[{case + 1}]"


def build_meta_network(network: Network, prior: RowDistributions, codes: Ints) -> Network:
    """The meta network with a copy for each column of `codes` (variables, cases), pruned by those values.

    An arc out of an observed variable is cut, and with it the arcs from the rows that its value rules out.
    With nothing but gaps, nothing is pruned.
    """
    layout = network._layout
    if len(continuous := np.flatnonzero(np.isin(prior.kind, (Kind.DIRICHLET, Kind.POOLED)))):
        raise DirinetError(
            f"A meta network needs a finite prior, but {layout.describe_row(int(continuous[0]))!r} has "
            "a continuous one. Give every row Candidates or Fixed probabilities."
        )
    roots = [f"θ[{layout.describe_row(row)}]" for row in range(layout.n_rows)]
    candidates = [
        prior.finite[row].candidates if row in prior.finite else prior.fixed[None, prior.cells(row)]
        for row in range(layout.n_rows)
    ]
    parents: dict[str, list[str]] = {root: [] for root in roots}
    states: dict[str, int | tuple[str, ...]] = {
        root: len(c) for root, c in zip(roots, candidates, strict=True)
    }
    tables = {
        root: np.exp(prior.finite[row].log_weights) if row in prior.finite else np.ones(1)
        for row, root in enumerate(roots)
    }
    cells = 0
    for case, table in itertools.product(range(codes.shape[1]), map(layout.table, network.variables)):
        known = [codes[network._position(axis.name), case] for axis in table.parents]
        index = tuple(slice(None) if code == GAP else code for code in known)
        rows = table.rows.start + np.arange(table.n_rows).reshape(table.shape[:-1])[index]
        open_parents = [axis.name for axis, code in zip(table.parents, known, strict=True) if code == GAP]
        cells += rows.size * len(table.states) * math.prod(len(candidates[row]) for row in rows.flat)
        enforce(
            "table_cells", cells, "The meta network", "Use fewer cases or candidates, or prune it by data."
        )
        name = copy_name(table.name, case)
        parents[name] = [copy_name(p, case) for p in open_parents] + [roots[row] for row in rows.flat]
        states[name] = table.states
        tables[name] = _selecting([candidates[row] for row in rows.flat])
    return Network(parents, states, tables=tables)


def _selecting(candidates: list[Floats]) -> Floats:
    """(settings of parents, states) a copy's table: its own parents choose the root that gives its row."""
    choices = np.indices([len(rows) for rows in candidates]).reshape(len(candidates), -1)
    return np.concatenate([rows[chosen] for rows, chosen in zip(candidates, choices, strict=True)])
