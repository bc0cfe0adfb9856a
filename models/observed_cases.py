"""The cases as an observed PyMC variable, whose log-likelihood is by case and complete, or else refused.

`pm.compute_log_likelihood` wants a value for each case. A sampler wants only their sum, which the reduced
data gives at a cost that does not grow with the number of cases. `ByCase` holds both, and a rewrite gives the
sampler the second.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba import njit, objmode
from pymc.pytensorf import floatX
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.link.numba.dispatch.basic import numba_funcify
from pytensor.raise_op import Assert
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize

from dirinet.core.arrays import Floats, Ints, starts_of
from dirinet.core.data.cases import GAP, MOST_CASES_KEPT, Cases
from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network
from dirinet.core.network.variable_names import CASE, CASES
from dirinet.engine.data.case_inference import CaseLikelihoods
from dirinet.engine.data.simulation import simulated_like
from dirinet.models.nodes import points_of
from dirinet.posterior.fitted import Prepared


def can_be_observed(prepared: Prepared) -> bool:
    """Whether the data is a list of single cases. ArviZ knows no weights, so rows have to be repeated."""
    if not isinstance(prepared.model, Network) or prepared.cases is None or prepared.model.groups:
        return False
    weights = prepared.cases.frequencies
    shows_something = weights[informative_units(prepared.cases)].any()
    return bool(shows_something and weights.sum() <= MOST_CASES_KEPT and not (weights % 1).any())


def informative_units(cases: Cases) -> Ints:
    """The cases or sequences that show something. The others' likelihood is 1, on which `az.loo` fails."""
    shown = cases.codes != GAP
    if cases.intervened is not None:
        shown &= ~cases.intervened
    return np.flatnonzero(np.diff(starts_of(shown.any(axis=0))[cases.bounds]))


def observe_cases(prepared: Prepared, theta: Any, total: Callable[[Any], Any]) -> None:
    """Add `cases` (case, variable): each value's position among its states, or −1 for a gap.

    A number stands as itself, or as −∞ for a gap, since PyMC would impute a NaN. `total(θ)` is the
    log-likelihood of them all.
    """
    assert prepared.cases is not None
    network = prepared.network
    cases = prepared.cases.one_by_one()
    numbers = informative_units(cases)
    cases = cases.take(numbers)
    layout = network._layout
    observed = _as_matrix(network, cases)
    likelihoods = CaseLikelihoods(network, cases)

    def logp(value: Any, theta: Any, _: Any) -> Any:
        if not np.array_equal(getattr(value, "data", ()), observed.astype(value.dtype)):
            raise DirinetError(
                "This model's likelihood is of its own cases. For others, call `to_pymc` again."
            )
        theta = theta.ravel()
        return ByCase(lambda theta: likelihoods(points_of(layout, theta)), len(cases))(theta, total(theta))

    def random(theta: Floats, _: Any, rng: np.random.Generator, size: Any) -> Any:
        return _as_matrix(
            network, simulated_like(network, points_of(layout, theta.ravel().astype(float)), cases, rng)
        )

    pm.modelcontext(None).add_coords({CASE: numbers, "variable": network.variables})
    pm.CustomDist(
        CASES,
        theta,
        network._graph.n_states,
        logp=logp,
        random=random,
        signature="(cells),(variables)->(variables)",
        dtype=observed.dtype.name,
        observed=observed,
        dims=(CASE, "variable"),
    )


def _as_matrix(network: Network, cases: Cases) -> np.ndarray:
    if cases.numbers is None:
        return cases.codes.T
    values = cases.codes.astype(float)
    is_number = network._graph.n_states == 0
    values[is_number] = np.where(cases.codes[is_number] == GAP, -np.inf, cases.numbers)
    return floatX(values.T)


def observe_in_sum(name: str, total: Any, n_cases: float) -> None:
    """Add a log-likelihood that is known only as a `total`. The variable's value is the number of cases.

    A potential would give the same density, but `pm.compute_log_likelihood` would pass over it in silence.
    """

    def refuse(_: Floats) -> Floats:
        raise DirinetError(
            f"{name!r} has no log-likelihood by case, only a sum. The compact model of a network has one, if "
            f"the weights are whole and the cases at most {MOST_CASES_KEPT:,}. `compare` does leave-one-out "
            "with any weights."
        )

    pm.CustomDist(
        name,
        total,
        logp=lambda _, total: ByCase(refuse, 1)(pt.atleast_1d(total), total.sum()),
        random=lambda _, rng, size: np.full(size or (), n_cases),
        observed=np.float64(n_cases),
    )


class ByCase(Op):
    """(θ, total) → log P(case | θ) for each case. `total` must be the sum of those."""

    def __init__(self, likelihoods: Callable[[Floats], Floats], n_cases: int) -> None:
        self.likelihoods = likelihoods
        self.n_cases = n_cases

    def make_node(self, theta: Any, total: Any) -> Apply:
        return Apply(self, [theta.astype("float64"), total.astype("float64")], [pt.dvector()])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0] = self.likelihoods(inputs[0])

    def infer_shape(self, *context: Any) -> list[Any]:
        return [(self.n_cases,)]

    def do_constant_folding(self, fgraph: Any, node: Apply) -> bool:
        return False

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False], [True]]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        (weights,) = cotangents
        alike = Assert(
            "Only the sum of the cases' log-likelihoods has a gradient. For weights, use `weights=`."
        )
        return [DisconnectedType()(), alike(weights[0], pt.eq(weights, weights[0]).all())]


@register_canonicalize
@node_rewriter([Sum])
def _sum_of_cases_is_their_total(fgraph: Any, node: Apply) -> list[Any] | None:
    source = node.inputs[0].owner
    return [source.inputs[1]] if source is not None and isinstance(source.op, ByCase) else None


@numba_funcify.register(ByCase)
def _numba_body(op: ByCase, **_: Any) -> Any:
    in_python = op.likelihoods

    @njit
    def by_case(theta: Floats, total: Floats) -> Floats:
        with objmode(values="float64[:]"):
            values = in_python(theta)
        return values

    return by_case
