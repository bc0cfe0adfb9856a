"""What a stored posterior holds: the model, the prior, counts and sums, and each block's solution.

Whatever is about individual cases goes in a file beside it; see `cases_file`.

The names of the keys here are a stored format. A change needs a new `stored.FORMAT` and a migration.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.atomic import PathLike
from dirinet.core.data.cases import Cases
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError
from dirinet.core.network.base import Model
from dirinet.core.network.model import Network
from dirinet.core.nodes.logistic import OfLogOdds
from dirinet.core.priors.pools import Pool
from dirinet.core.priors.rows import FiniteRow, RowDistributions
from dirinet.core.sequences.data import Sequences, SequenceSummary
from dirinet.engine.data.pieces import Pieces, Withheld
from dirinet.engine.data.reduction import Reduction
from dirinet.engine.data.remote import STAYED
from dirinet.formats import format_1, format_2
from dirinet.formats.arviz_tree import posterior_groups
from dirinet.formats.cases_file import read_cases_of, token_of, write_pair
from dirinet.formats.networks import model_file
from dirinet.formats.stored import read_stored, write_stored
from dirinet.formats.tables.options import WEIGHTS_FORGOTTEN
from dirinet.posterior.blocks import Block, Mixture, Pooled, Sample
from dirinet.posterior.fitted import Fitted, Sampling
from dirinet.posterior.problem import Digest, Groups, Problem
from dirinet.posterior.solution import Solution

type Document = dict[str, Any]

_VALUES_FOR_ARVIZ = {"exact": 1_000_000, "sampled": 20_000_000}
"""The group for ArviZ has fewer draws where it would pass this size. dirinet itself never reads it."""


def save_fitted(path: PathLike, fitted: Fitted, identification: Sequence[Any]) -> None:
    solution = fitted.solution
    problem = fitted.problem
    cases = None if problem.digest else _individuals(fitted)
    token = problem.digest.token if problem.digest else token_of(cases) if cases else None
    document = _document(fitted) | {"token": token, "digest": None}
    if fitted.observing:
        document["observing"] = [_block_document(block) for block in fitted.observing.solution.blocks]
    if problem.digest or len(problem.data.pieces):
        known = fitted.digest(token, identification)._asdict()
        del known["token"]
        document["digest"] = known | {"groups": [problem.groups.rows, problem.groups.nodes]}
    write_pair(
        path, token, cases, partial(write_stored, path, posterior_groups(_shortened(solution)), document)
    )


def _document(fitted: Fitted) -> Document:
    solution = fitted.solution
    problem = fitted.problem
    summary = fitted.summary
    return {
        "model": model_file.to_document(fitted.model),
        "prior": _rows_document(problem.prior),
        "open_tables": problem.open_tables,
        "prior_name": fitted.prior_name,
        "counts": problem.data.counts,
        "n_cases": problem.data.n_cases,
        "statistics": problem.data.statistics,
        "blocks": [_block_document(block) for block in solution.blocks],
        "entropy": solution.entropy,
        "chains": solution.chains,
        "draws": solution.draws,
        "sampling": fitted.sampling._asdict(),
        "summary": vars(summary) | {"gaps": dict(summary.gaps), "sources": ()},
        "notes": fitted.notes,
    }


def _individuals(fitted: Fitted) -> Document | None:
    """The pieces; and the rows of a network with nodes or covariates, which an effect is averaged over.

    With groups it is the whole fit that has their effects, from which the other follows.
    """
    if fitted.within:
        return {"within": _document(fitted.within) | (_individuals(fitted.within) or {})}
    model = fitted.model
    pieces = fitted.problem.data.pieces
    rows = None
    has_rows = isinstance(model, Network) and (model.nodes or model.covariates)
    if (cases := fitted.cases) is not None and (has_rows or model.groups):
        rows = {name: getattr(cases, name) for name in ("codes", "numbers", "weights", "intervened")}
        if isinstance(cases, Sequences):
            rows |= {"starts": cases.starts, "names": cases.names.tolist(), "times": cases.times.tolist()}
    return (
        {"uses": [pieces.starts, pieces.tokens, pieces.weights], "cases": rows}
        if rows or len(pieces)
        else None
    )


class ClosedForms(NamedTuple):
    """What works out again the summaries that a file does not hold."""

    solution_of: Callable[[Problem, Iterable[Block], int, int, int], Solution]
    mixture_of: Callable[[Ints, RowDistributions, Floats, float, str], Mixture]
    for_groups: Callable[[Fitted], Fitted]


def load_fitted(path: PathLike, closed_forms: ClosedForms) -> Fitted:
    document = read_stored(path)
    if document.get("is_cases"):
        raise DirinetError(
            f"{os.fspath(path)!r} holds the cases of a posterior. Open the posterior beside it."
        )
    found = read_cases_of(path, document["token"]) if document.get("token") else {}
    if document.get("digest") and not document["token"]:
        found = STAYED
    if isinstance(found, str):
        fitted = _fitted(document, closed_forms, found)
        if "observing" not in document:
            return fitted
        twin = _fitted(document | {"blocks": document["observing"]}, closed_forms, found)
        return replace(fitted, observing=replace(twin, only_observes=True))
    if "within" in found:
        return closed_forms.for_groups(
            _fitted(found["within"] | {"format": document["format"]}, closed_forms)
        )
    return _fitted(document | {key: found[key] for key in ("uses", "cases") if key in found}, closed_forms)


def _fitted(document: Document, closed_forms: ClosedForms, lack: str = "") -> Fitted:
    """`lack` says why its cases are not at hand."""
    model = _model(document)
    if document["format"] < 4:
        model = _with_fixed_slopes(model)
    digest = None
    if lack and (known := document["digest"]):
        rows, nodes = known["groups"]
        digest = Digest(document["token"], **known | {"groups": Groups(rows, np.zeros(0, int), nodes)})
    pieces = Withheld(model, lack) if digest else _pieces(document, model)
    statistics = tuple(own if len(own) else () for own in document.get("statistics", ()))
    data = Reduction(document["counts"], pieces, document["n_cases"], statistics)
    problem = Problem(model._layout, _rows(document["prior"]), data, model.hidden, digest=digest)
    problem = replace(problem, open_tables=tuple(document.get("open_tables", ())))
    blocks = [_block(block, closed_forms) for block in document["blocks"]]
    solution = closed_forms.solution_of(
        problem, blocks, document["entropy"], document["chains"], document["draws"]
    )
    summary = _summary(DataSummary if isinstance(model, Network) else SequenceSummary, **document["summary"])
    sampling = Sampling(**document["sampling"])
    cases = _cases(document.get("cases"))
    return Fitted(
        model, solution, document["prior_name"], summary, sampling, cases, tuple(document["notes"]), lack
    )


def _model(document: Document) -> Model:
    if document["format"] > 2:
        return model_file.from_document(document["model"])
    if document["format"] == 2:
        return format_2.with_poisson_priors(
            model_file.from_document(format_2.with_fitted_priors(document["model"]))
        )
    read = format_1.markov_model if document["kind"] == "hmm" else model_file.from_document
    return read(document["model"]).replace(reading=WEIGHTS_FORGOTTEN)


def _with_fixed_slopes(model: Model) -> Model:
    """Before format 4, the slopes' prior had no learned scale."""
    nodes = {
        name: replace(node, slope_sd=2.5) for name, node in model.nodes.items() if isinstance(node, OfLogOdds)
    }
    return model.replace(nodes={**model.nodes, **nodes}) if nodes else model


def _pieces(document: Document, model: Model) -> Pieces:
    if document["format"] > 1:
        if not document.get("uses"):
            return Pieces.none(model)
        starts, tokens, weights = document["uses"]
    else:
        migrate = format_1.network_tokens if isinstance(model, Network) else format_1.hmm_tokens
        starts, tokens, weights = document["pieces"]
        starts, tokens = migrate(model, starts, tokens)
    return Pieces(starts, tokens, weights, model)


def _cases(document: Document | None) -> Cases | None:
    if document is None:
        return None
    document = document | {"codes": document["codes"].astype(np.int16)}
    if "starts" not in document:
        return Cases(**document)
    document |= {key: np.array(document[key]) for key in ("names", "times")}
    return Sequences(**document)


def _shortened(solution: Solution) -> Solution:
    most = _VALUES_FOR_ARVIZ["sampled" if solution.sampled and len(solution.sampled.cells) else "exact"]
    n = max(1, most // (solution.layout.size * solution.chains))
    if n >= solution.draws:
        return solution

    def first_draws(block: Sample) -> Sample:
        return replace(
            block,
            log_theta=block.log_theta[..., :n],
            stats={name: values[:, :n] for name, values in block.stats.items()},
            shared={name: values[:, :n] for name, values in block.shared.items()},
        )

    blocks = (
        replace(b, chains=first_draws(b.chains)) if isinstance(b, Pooled) else b for b in solution.blocks
    )
    return replace(solution, blocks=tuple(blocks)).with_draws(first_draws, draws=n)


def _rows_document(rows: RowDistributions) -> Document:
    return {
        "starts": rows.starts,
        "kind": rows.kind,
        "alpha": rows.alpha,
        "fixed": rows.fixed,
        "finite": [[row, finite.candidates, finite.log_weights] for row, finite in rows.finite.items()],
        "pools": [[getattr(pool, field.name) for field in fields(pool)] for pool in rows.pools],
    }


def _rows(document: Document) -> RowDistributions:
    finite = {row: FiniteRow(candidates, log_weights) for row, candidates, log_weights in document["finite"]}
    pools = tuple(_pool(document["starts"], *pool) for pool in document["pools"])
    return RowDistributions(
        document["starts"], document["kind"], document["alpha"], document["fixed"], finite, pools
    )


def _pool(starts: Ints, rows: Ints, strength: float, spread: float, *regression: Any) -> Pool:
    """Before format 4, a pool had an intercept alone."""
    shape, settings, terms, chooses_terms = regression or (
        (len(rows), int(starts[rows[0] + 1] - starts[rows[0]])),
        np.arange(len(rows)),
        (),
        False,
    )
    return Pool(rows, strength, spread, tuple(shape), settings, tuple(map(tuple, terms)), chooses_terms)


def _block_document(block: Block) -> Document:
    if isinstance(block, Pooled):
        return _block_document(block.chains)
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
        "misses_a_mode": block.misses_a_mode,
        "exact": block.exact and _block_document(block.exact),
    }


def _block(document: Document, closed_forms: ClosedForms) -> Block:
    if "terms" in document:
        return _mixture(document, closed_forms)
    return Sample(
        document["cells"],
        document["log_theta"],
        document["method"],
        document["reason"],
        document["converged"],
        tuple(document["notes"]),
        document["stats"],
        document["shared"],
        document["exact"] and _mixture(document["exact"], closed_forms),
        document.get(
            "misses_a_mode", any("the posterior has different modes" in n for n in document["notes"])
        ),
    )


def _mixture(document: Document, closed_forms: ClosedForms) -> Mixture:
    terms = _rows(document["terms"])
    return closed_forms.mixture_of(
        document["cells"], terms, document["weights"], document["log_evidence"], document["method"]
    )


def _summary(kind: type[DataSummary], **fields: Any) -> DataSummary:
    lists = {"sources", "unused_columns", "never_negative"} & fields.keys()
    own: dict[str, Any] = fields | {name: tuple(fields[name]) for name in lists}
    return kind(**own)
