"""A posterior from draws that the user made, of a stated model that may since have been changed.

Only the draws are known to be right. The prior and the data are kept as `to_pymc` had them, to describe the
draws; nothing may be worked out again from them.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from dirinet.core.arrays import Bools, Floats
from dirinet.core.errors import DirinetError, listing
from dirinet.core.network.layout import Layout
from dirinet.core.priors.rows import Kind, RowDistributions
from dirinet.core.validate import ROW_SUM_TOLERANCE
from dirinet.learning import stated
from dirinet.learning.exact import solution_of
from dirinet.learning.fitting import described
from dirinet.learning.pymc_route import judged
from dirinet.learning.solve import IMPORTED
from dirinet.models.nodes import points_of
from dirinet.posterior.fitted import Fitted, Sampling

_NOTE = (
    "These draws were made outside dirinet. The prior and the counts that are shown are those that `to_pymc` "
    "stated, without any later change to the model."
)
_LABELS_LEFT = (
    "The model was changed, which may have given the states of {} a meaning, so their labels are as drawn. "
    "If they are still interchangeable, use `align=True`."
)


def imported_fit(tree: Any, model: Any, align: bool | None, rng: np.random.Generator) -> Fitted:
    """With `align` None, hidden labels are aligned only if the model's density has the terms that it had."""
    prepared, terms = stated.origin_of(model)
    posterior = _posterior_group(tree)
    layout = prepared.problem.layout
    theta = stated.theta_draws(posterior, model, layout)
    cells = theta[: layout.n_cells]
    points = _checked_points(layout, theta)
    (chains, draws) = theta.shape[1:]
    prior = _prior_that_allows(prepared.problem.prior, cells.reshape(len(cells), chains * draws))
    is_changed = stated.density_terms(model) != terms
    hidden = prepared.problem.hidden if align or (align is None and not is_changed) else ()
    problem = replace(prepared.problem, prior=prior, hidden=hidden)
    if not len(problem.unknowns):
        raise DirinetError("No table varies among these draws, so they hold no posterior. Use a `Network`.")
    block = judged(
        problem, points, stated.shared_draws(posterior, problem), stated.sampler_stats(tree), IMPORTED
    )[0]
    block = replace(block, reason="Drawn outside dirinet, and read by `from_arviz`")
    solution = solution_of(problem, [block], int(rng.integers(2**63)), chains, draws)
    name = f"{prepared.prior_name}, then changed in PyMC" if is_changed else prepared.prior_name
    fitted = described(
        prepared._replace(problem=problem, prior_name=name), solution, Sampling(IMPORTED, draws, chains)
    )
    notes = [_NOTE]
    if align is None and is_changed and prepared.problem.hidden:
        notes.append(_LABELS_LEFT.format(listing(prepared.problem.hidden)))
    return replace(fitted, notes=(*notes, *fitted.notes))


def _posterior_group(tree: Any) -> Any:
    if "posterior" not in getattr(tree, "children", ()):
        raise DirinetError(
            f"`tree` must be what `pm.sample` returns, with a group 'posterior'; not a {type(tree).__name__} "
            "without one."
        )
    posterior = tree["posterior"]
    if not (posterior.sizes.get("chain") and posterior.sizes.get("draw")):
        raise DirinetError("The posterior needs the dimensions 'chain' and 'draw', and at least one draw.")
    return posterior


def _checked_points(layout: Layout, theta: Floats) -> Floats:
    _refuse_improper_rows(layout, theta[: layout.n_cells])
    with np.errstate(invalid="ignore"):
        points = points_of(layout, theta)
    for i, node in enumerate(layout.nodes):
        if len(bad := np.argwhere(~np.isfinite(points[layout.parameters(i)]).all(axis=0))):
            chain, draw = bad[0].tolist()
            raise DirinetError(
                f"In draw {draw} of chain {chain}, the coefficients of {node.name!r} are "
                f"{theta[layout.parameters(i), chain, draw].tolist()!r:.80}, which a "
                f"{type(node.node).__name__} node cannot have. Keep standard deviations and rates above 0, "
                "cuts in order, and strengths from 0 to 1."
            )
    return points


def _refuse_improper_rows(layout: Layout, theta: Floats) -> None:
    starts = layout.row_starts[:-1]
    proper = np.abs(np.add.reduceat(theta, starts) - 1) <= ROW_SUM_TOLERANCE
    proper &= np.minimum.reduceat(theta, starts) >= 0
    if not proper.all():
        row, chain, draw = np.argwhere(~proper)[0].tolist()
        values = theta[layout.row_starts[row] : layout.row_starts[row + 1], chain, draw]
        raise DirinetError(
            f"In draw {draw} of chain {chain}, the row {layout.describe_row(row)!r} is "
            f"{values.tolist()!r:.80}. Probabilities must not be negative or missing, and must sum to 1 "
            "along a table's last axis."
        )


def _prior_that_allows(prior: RowDistributions, theta: Floats) -> RowDistributions:
    """The stated prior, put right where the draws (cells, draws) show that it was changed.

    A row that never varies was fixed. One that takes values which the prior rules out is shown as uniform.
    """
    ruled_out = _ruled_out(prior, theta)
    constant = (prior.sums(np.ptp(theta, axis=1)) == 0) & (theta.shape[1] > 1)
    fixed = constant & (ruled_out | (prior.kind != Kind.FINITE))
    changed = fixed | ruled_out
    kept = prior.with_fixed(changed)
    cells = prior.row_of_cell
    return replace(
        kept,
        kind=np.where(changed & ~fixed, Kind.DIRICHLET, kept.kind),
        alpha=np.where((changed & ~fixed)[cells], 1.0, kept.alpha),
        fixed=np.where(changed[cells], theta[:, 0] * fixed[cells], kept.fixed),
    )


def _ruled_out(prior: RowDistributions, theta: Floats) -> Bools:
    """(rows,) whether some draw is impossible under the prior."""
    known = prior.alpha == 0
    rows = prior.sums((known & ~np.isclose(theta, prior.fixed[:, None]).all(axis=1)).astype(float)) > 0
    for row, finite in prior.finite.items():
        drawn = np.unique(theta[prior.cells(row)], axis=1).T
        rows[row] = not np.isclose(drawn[:, None], finite.candidates).all(axis=2).any(axis=1).all()
    return rows
