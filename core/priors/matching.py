"""Reading one network's tables in another's layout, by the names of variables and states."""

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.engine.factors import joint_marginal
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import find, position
from dirinet.core.network.layout import Table
from dirinet.core.network.model import Network


def family_joint(source: Network, table: Table, role: str) -> Floats:
    """P(parents, child) in `source`, in the shape of `table`. `role` names the source in errors."""
    variables = [position(axis.name, source.variables, f"a variable of {role}") for axis in table.axes]
    return _in_state_order(joint_marginal(source, source._theta, variables), source, table, role)


def family_conditional(source: Network, table: Table, role: str, *, fill_undefined: bool = False) -> Floats:
    """P(child | parents) in `source`, in the shape of `table`.

    A row that `source` cannot reach is an error, or with `fill_undefined` uniform: no possible case uses it.
    """
    *parents, child = (
        source.variables[position(axis.name, source.variables, f"a variable of {role}")]
        for axis in table.axes
    )
    if set(parents) == set(source.parents(child)):
        axes = [*map(source.parents(child).index, parents), len(parents)]
        return _in_state_order(source.tables[child].transpose(axes), source, table, role)
    joint = family_joint(source, table, role)
    totals = joint.sum(axis=-1, keepdims=True)
    if not (totals.all() or fill_undefined):
        raise DirinetError(
            f"{child!r} has other parents in {role} than in the model, and some settings of "
            f"{listing(parents)} are impossible there, so their rows are undefined. Use the same parents."
        )
    return np.divide(joint, totals, out=np.full(joint.shape, 1 / joint.shape[-1]), where=totals > 0)


def theta_in(source: Network, target: Network, role: str) -> Floats:
    """The tables of `source` as a flat vector of `target`."""
    if not source.tables:
        raise DirinetError(f"There are no tables in {role}. Give a network that has them.")
    return np.concatenate([family_conditional(source, t, role).ravel() for t in target._layout.tables])


def with_states_of(network: Network, source: Network) -> Network:
    """`network`, with the states and bins of `source` for each variable that declares no states."""
    names = {
        name: source.variables[found]
        for name in network.variables
        if name not in network.declared_states and (found := find(name, source.variables)) is not None
    }
    if not names:
        return network
    states = {name: source.states(theirs) for name, theirs in names.items()}
    bins = {name: source.bins[theirs] for name, theirs in names.items() if theirs in source.bins}
    return network.replace(states={**network.declared_states, **states}, bins={**bins, **network.bins})


def _in_state_order(values: Floats, source: Network, table: Table, role: str) -> Floats:
    for at, axis in enumerate(table.axes):
        theirs = source.states(axis.name)
        order = [position(state, theirs, f"a state of {axis.name!r} in {role}") for state in axis.states]
        if sorted(order) != list(range(len(theirs))):
            raise DirinetError(
                f"{axis.name!r} has the states {listing(theirs)} in {role}, "
                f"but {listing(axis.states)} in the model. They must be the same."
            )
        values = values.take(order, axis=at)
    return values
