"""GeNIe's noisy-MAX nodes, as tables or as `NoisyOR`.

The child's states run from strongest to absent. `parameters` has a row for each state of each parent, in the
order that `strengths` lists them or else in their own, and then the leak, which the other rows
leave out.
"""

from collections.abc import Mapping
from typing import cast

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.errors import DirinetError, LimitError
from dirinet.core.network.model import Network
from dirinet.core.nodes.noisy_or import NoisyOR, NoisyORDistribution
from dirinet.core.validate import probability_rows
from dirinet.formats.networks.canonical import noisy_max
from dirinet.formats.networks.draft import Draft
from dirinet.formats.networks.export import number_rows
from dirinet.formats.networks.source import numbers_in
from dirinet.formats.networks.xml_tree import Element


def as_table(draft: Draft, name: str, element: Element) -> Floats:
    try:
        draft.shape(name)
    except LimitError as error:
        remedy = "Keep it as a node: read_network(path, keep_noisy=True), or `dirinet convert --keep-noisy`."
        raise LimitError(f"{error} {remedy}") from None
    effects, _, leak = _effects(draft, name, element)
    return noisy_max(effects, leak)[..., ::-1]


def fill_as_node(draft: Draft, name: str, element: Element) -> None:
    """A table, with a notice, if some parent has an effect in every state."""
    effects, orders, leak = _effects(draft, name, element)
    idle = [[s for s in order if not own[s, 1:].any()] for own, order in zip(effects, orders, strict=True)]
    if not all(idle) or len(leak) < 2:
        draft.amend(name, "In {}, a parent has no state without an effect, so the node became a table.")
        draft.fill(name, as_table(draft, name, element))
        return
    absent = {
        parent: draft.states[parent][own[-1]] for parent, own in zip(draft.parents[name], idle, strict=True)
    }
    causes = [np.delete(rows, own[-1], axis=0) for rows, own in zip(effects, idle, strict=True)]
    draft.nodes[name] = NoisyOR(absent | {name: draft.states[name][-1]})
    draft.tables[name] = np.vstack([leak, *causes])[:, 1:].ravel()


def _effects(draft: Draft, name: str, element: Element) -> tuple[list[Floats], list[Ints], Floats]:
    """Each parent's rows by state, its states from the strongest, and the leak. Rows start at absent."""
    sizes = [len(draft.states[parent]) for parent in draft.parents[name]]
    n_states = len(draft.states[name])
    what = f"The noisy-max {name!r}"
    rows = numbers_in(
        element.one("parameters").text, (sum(sizes) + 1) * n_states, f"{what}, in <parameters>,"
    )
    rows = probability_rows(rows.reshape(-1, n_states), lambda row: f"number {row + 1} of {name!r}")[:, ::-1]
    listed = " ".join(strengths.text for strengths in element.all("strengths"))
    listed = listed.strip() or " ".join(str(state) for size in sizes for state in range(size))
    strengths = numbers_in(listed, sum(sizes), f"{what}, in <strengths>,")
    effects = []
    orders = []
    start = 0
    for parent, size in zip(draft.parents[name], sizes, strict=True):
        order = strengths[start : start + size]
        if sorted(order) != list(range(size)):
            raise DirinetError(f"{what} must list each state of {parent!r} once in <strengths>, from 0.")
        effects.append(rows[start + np.argsort(order)])
        orders.append(order.astype(int))
        start += size
    return effects, orders, rows[-1]


def state_order(network: Network, name: str) -> Ints:
    """A variable's states in the order that a file needs them."""
    if name not in network.nodes:
        return np.arange(len(network.states(name)))
    return cast(NoisyORDistribution, network._bound(name)).graded[::-1]


def elements(network: Network, name: str, orders: Mapping[str, Ints]) -> list[str]:
    """<strengths> and <parameters>, for variables whose states are written in these `orders`."""
    node = cast(NoisyORDistribution, network._bound(name))
    leak, *causes = network.tables[name].reshape(node.shape)
    of_cause = dict(zip(node.causes, causes, strict=True))
    strengths = []
    rows = []
    for at, parent in enumerate(network.parents(name)):
        states = orders[parent].tolist()
        for state in sorted(states, key=node.absent[at].__eq__):
            strengths.append(states.index(state))
            rows.append(of_cause.get((at, state), np.zeros_like(leak)))
    present = np.array([*rows, leak])[:, ::-1]
    whole = np.column_stack([present, np.maximum(1 - present.sum(axis=1), 0)])
    return [
        f"<strengths>{' '.join(map(str, strengths))}</strengths>",
        f"<parameters>{' '.join(number_rows(whole))}</parameters>",
    ]
