"""Reading one network's tables in another's layout, by the names of variables and states."""

from collections.abc import Iterable, Sequence

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import find, position
from dirinet.core.network.base import Model
from dirinet.core.network.checks import checked_coefficients
from dirinet.core.network.layout import Table
from dirinet.core.network.model import Network
from dirinet.engine.factors import joint_marginal


def family_joint(source: Network, table: Table, role: str) -> Floats:
    """P(parents, child) in `source`, in the shape of `table`. `role` names the source in errors."""
    variables = [position(axis.name, source.variables, f"a variable of {role}") for axis in table.axes]
    return _in_state_order(
        joint_marginal(source, source._theta, variables),
        [source.states(axis.name) for axis in table.axes],
        table,
        role,
    )


def family_conditional(source: Network, table: Table, role: str, *, fill_undefined: bool = False) -> Floats:
    """P(child | parents) in `source`, in the shape of `table`.

    A row that `source` cannot reach is an error, or with `fill_undefined` uniform: no possible case uses it.
    """
    *parents, child = (
        source.variables[position(axis.name, source.variables, f"a variable of {role}")]
        for axis in table.axes
    )
    if set(parents) == set(source.parents(child)):
        source._require_tables(f"Using {role}", of=[child])
        return _same_family(source, child, table, role)
    joint = family_joint(source, table, role)
    totals = joint.sum(axis=-1, keepdims=True)
    if not (totals.all() or fill_undefined):
        raise DirinetError(
            f"{child!r} has other parents in {role} than in the model, and some settings of "
            f"{listing(parents)} are impossible there, so their rows are undefined. Use the same parents."
        )
    return np.divide(joint, totals, out=np.full(joint.shape, 1 / joint.shape[-1]), where=totals > 0)


def theta_in(source: Model, target: Model, role: str) -> Floats:
    """The tables of `source` as a flat vector of `target`, followed by the parameters of any nodes."""
    if not source.tables:
        raise DirinetError(f"There are no tables in {role}. Give a network that has them.")
    layout = target._layout
    if isinstance(source, Network) and isinstance(target, Network) and not (source.nodes or target.nodes):
        return np.concatenate([family_conditional(source, t, role).ravel() for t in layout.tables])
    if set(source.tables) != set(target._family) or set(source.nodes) != set(target.nodes):
        raise DirinetError(
            f"The tables of {role} are {listing(source.tables)}, not {listing(target._family)}."
        )
    flat = [_same_family(source, table.name, table, role).ravel() for table in layout.tables]
    for node in layout.nodes:
        named = dict(zip(map(str, source._bound(node.name).labels), source.tables[node.name], strict=True))
        flat.append(node.parameters(checked_coefficients(node, named)))
    return np.concatenate(flat)


def _same_family(source: Model, name: str, table: Table, role: str) -> Floats:
    axes = source._axes(name)
    what = f"in {table.name!r} of {role}"
    order = [position(axis.name, [own.name for own in axes], what) for axis in table.axes]
    if len(order) != len(axes):
        raise DirinetError(f"{table.name!r} has other parents in {role} than in the model.")
    return _in_state_order(
        source.tables[name].transpose(order), [axes[at].states for at in order], table, role
    )


def with_states_of[M: Model](network: M, source: Model, only: Iterable[str] | None = None) -> M:
    """`network`, with the states and bins of `source` for each variable that declares no states."""
    names = {
        name: source.variables[found]
        for name in (network.variables if only is None else only)
        if name not in network.declared_states
        and name not in network.numeric
        and (found := find(name, source.variables)) is not None
    }
    if not names:
        return network
    states = {
        name: source._states_of(theirs) for name, theirs in names.items() if theirs not in source.numeric
    }
    bins = {name: source.bins[theirs] for name, theirs in names.items() if theirs in source.bins}
    return network.replace(states={**network.declared_states, **states}, bins={**bins, **network.bins})


def _in_state_order(values: Floats, states: Sequence[tuple[str, ...]], table: Table, role: str) -> Floats:
    for at, (axis, theirs) in enumerate(zip(table.axes, states, strict=True)):
        order = [find(state, theirs) for state in axis.states]
        if len(order) != len(theirs) or set(order) != set(range(len(theirs))):
            raise DirinetError(
                f"{axis.name!r} has the states {listing(theirs)} in {role}, "
                f"but {listing(axis.states)} in the model. They must be the same."
            )
        values = values.take(np.array(order), axis=at)
    return values
