"""What a stored posterior holds: the model, the prior, the reduced data, each block's solution, and
for some models the cases.

The names of the keys here are a stored format. A change needs a new `stored.FORMAT` and a migration.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.atomic import PathLike
from dirinet.core.data.cases import Cases
from dirinet.core.data.pieces import Pieces
from dirinet.core.data.reduction import Reduction
from dirinet.core.data.summary import DataSummary
from dirinet.core.network.base import Model
from dirinet.core.network.model import Network
from dirinet.core.posterior.blocks import Block, Draws, Mixture
from dirinet.core.posterior.fitted import Fitted, Sampling
from dirinet.core.posterior.problem import Problem
from dirinet.core.posterior.solution import Solution
from dirinet.core.priors.rows import FiniteRow, Pool, RowDistributions
from dirinet.core.sequences.data import SequenceSummary
from dirinet.formats import format_1
from dirinet.formats.arviz_tree import posterior_groups
from dirinet.formats.networks import model_file
from dirinet.formats.stored import read_stored, write_stored
from dirinet.formats.tables.options import WEIGHTS_FORGOTTEN

type Document = dict[str, Any]

_VALUES_FOR_ARVIZ = {"exact": 1_000_000, "sampled": 20_000_000}
"""The group for ArviZ has fewer draws where it would pass this size. dirinet itself never reads it."""


def save_fitted(path: PathLike, fitted: Fitted) -> None:
    solution, data, summary = fitted.solution, fitted.problem.data, fitted.summary
    document = {
        "model": model_file.to_document(fitted.model),
        "prior": _rows_document(fitted.problem.prior),
        "prior_name": fitted.prior_name,
        "counts": data.counts,
        "n_cases": data.n_cases,
        "statistics": data.statistics,
        "uses": [data.pieces.starts, data.pieces.tokens, data.pieces.weights],
        "blocks": [_block_document(block) for block in solution.blocks],
        "entropy": solution.entropy,
        "chains": solution.chains,
        "draws": solution.draws,
        "sampling": fitted.sampling._asdict(),
        "summary": vars(summary) | {"gaps": dict(summary.gaps)},
        "notes": fitted.notes,
        "cases": _cases_document(fitted),
    }
    write_stored(path, posterior_groups(_shortened(solution)), document)


class ClosedForms(NamedTuple):
    """What works out again the summaries that a file does not hold."""

    solution_of: Callable[[Problem, Iterable[Block], int, int, int], Solution]
    mixture_of: Callable[[Ints, RowDistributions, Floats, float, str], Mixture]


def load_fitted(path: PathLike, closed_forms: ClosedForms) -> Fitted:
    document = read_stored(path)
    model = _model(document)
    statistics = tuple(own if len(own) else () for own in document.get("statistics", ()))
    data = Reduction(document["counts"], _pieces(document, model), document["n_cases"], statistics)
    problem = Problem(model._layout, _rows(document["prior"]), data, model.hidden)
    blocks = [_block(block, closed_forms) for block in document["blocks"]]
    solution = closed_forms.solution_of(
        problem, blocks, document["entropy"], document["chains"], document["draws"]
    )
    summary = _summary(DataSummary if isinstance(model, Network) else SequenceSummary, **document["summary"])
    sampling, cases = Sampling(**document["sampling"]), _cases(document.get("cases"))
    return Fitted(model, solution, document["prior_name"], summary, sampling, cases, tuple(document["notes"]))


def _model(document: Document) -> Model:
    if document["format"] > 1:
        return model_file.from_document(document["model"])
    read = format_1.markov_model if document["kind"] == "hmm" else model_file.from_document
    return read(document["model"]).replace(reading=WEIGHTS_FORGOTTEN)


def _pieces(document: Document, model: Model) -> Pieces:
    if document["format"] > 1:
        starts, tokens, weights = document["uses"]
    else:
        migrate = format_1.network_tokens if isinstance(model, Network) else format_1.hmm_tokens
        starts, tokens, weights = document["pieces"]
        starts, tokens = migrate(model, starts, tokens)
    return Pieces(starts, tokens, weights, model)


def _cases_document(fitted: Fitted) -> Document | None:
    """Only a network with nodes keeps its cases, whose covariates an effect is averaged over."""
    if (cases := fitted.cases) is None or not (isinstance(fitted.model, Network) and fitted.model.nodes):
        return None
    return {name: getattr(cases, name) for name in ("codes", "numbers", "weights", "intervened")}


def _cases(document: Document | None) -> Cases | None:
    return None if document is None else Cases(**document | {"codes": document["codes"].astype(np.int16)})


def _shortened(solution: Solution) -> Solution:
    most = _VALUES_FOR_ARVIZ["sampled" if solution.sampled else "exact"]
    n = max(1, most // (solution.layout.size * solution.chains))
    if n >= solution.draws:
        return solution

    def first_draws(block: Draws) -> Draws:
        return replace(
            block,
            log_theta=block.log_theta[..., :n],
            stats={name: values[:, :n] for name, values in block.stats.items()},
            shared={name: values[:, :n] for name, values in block.shared.items()},
        )

    return solution.with_draws(first_draws, draws=n)


def _rows_document(rows: RowDistributions) -> Document:
    return {
        "starts": rows.starts,
        "kind": rows.kind,
        "alpha": rows.alpha,
        "fixed": rows.fixed,
        "finite": [[row, finite.candidates, finite.log_weights] for row, finite in rows.finite.items()],
        "pools": [[pool.rows, pool.strength, pool.spread] for pool in rows.pools],
    }


def _rows(document: Document) -> RowDistributions:
    finite = {row: FiniteRow(candidates, log_weights) for row, candidates, log_weights in document["finite"]}
    pools = tuple(Pool(*pool) for pool in document["pools"])
    return RowDistributions(
        document["starts"], document["kind"], document["alpha"], document["fixed"], finite, pools
    )


def _block_document(block: Block) -> Document:
    common = {"cells": block.cells, "method": block.method}
    if isinstance(block, Mixture):
        terms = _rows_document(block.terms)
        return common | {"terms": terms, "weights": block.weights, "log_evidence": block.log_evidence}
    return common | {
        "log_theta": block.log_theta,
        "reason": block.reason,
        "converged": block.converged,
        "notes": block.notes,
        "stats": dict(block.stats),
        "shared": dict(block.shared),
        "exact": block.exact and _block_document(block.exact),
    }


def _block(document: Document, closed_forms: ClosedForms) -> Block:
    if "terms" in document:
        return _mixture(document, closed_forms)
    return Draws(
        document["cells"],
        document["log_theta"],
        document["method"],
        document["reason"],
        document["converged"],
        tuple(document["notes"]),
        document["stats"],
        document["shared"],
        document["exact"] and _mixture(document["exact"], closed_forms),
    )


def _mixture(document: Document, closed_forms: ClosedForms) -> Mixture:
    terms = _rows(document["terms"])
    return closed_forms.mixture_of(
        document["cells"], terms, document["weights"], document["log_evidence"], document["method"]
    )


def _summary(
    kind: type[DataSummary], sources: list[str], unused_columns: list[str], **rest: Any
) -> DataSummary:
    return kind(sources=tuple(sources), unused_columns=tuple(unused_columns), **rest)
