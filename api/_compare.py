"""`compare`: rival models of the same data, ranked by marginal likelihood and by leave-one-out prediction."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack, cast

import numpy as np

from dirinet._inputs import as_model, prepare, read_model_cases
from dirinet._progress import shows_progress
from dirinet._structure.inputs import prepare_under_bge
from dirinet.analytic.bge import BGe
from dirinet.checks.fit.loo import LeaveOneOut, leave_groups_out, leave_one_out
from dirinet.core.arrays import Floats, log, log_sum_exp
from dirinet.core.atomic import PathLike
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError, Note, issue, listing, warnings_in
from dirinet.core.labels import position
from dirinet.core.network.base import Model
from dirinet.core.network.model import Network
from dirinet.core.progress import report_progress
from dirinet.core.sequences.data import Sequences
from dirinet.core.sequences.dynamic import Dynamic
from dirinet.core.text import counted
from dirinet.core.validate import Seed, generator, non_negative, whole_number
from dirinet.formats.sequences import SequenceReading
from dirinet.learning.covariates import links_for, relinked
from dirinet.learning.evidence import log_evidence
from dirinet.learning.fitting import learn
from dirinet.learning.groups import covariates_of
from dirinet.learning.pooling import with_pools
from dirinet.learning.solve import checked_sampling
from dirinet.posterior.fitted import Evidence, Fitted, Prepared
from dirinet.posterior.resolution import unused_tables
from dirinet.reports.page import Grid, Headline, Part, Section, opening, remarks, write_page
from dirinet.reports.posterior.overview import data_section
from dirinet.reports.result import Result
from dirinet.reports.structure import graphs_section
from dirinet.reports.words import percent

if TYPE_CHECKING:
    import pandas as pd

_BY_EVIDENCE = (
    "By marginal likelihood, which depends on the priors however much data there is. A log Bayes factor is "
    "against the best; a probability assumes that one of these models is right. BIC ignores the priors, "
    "and lower is better."
)
_BY_PREDICTION = (
    "By leave-one-out prediction: the sum of log P(case, sequence or group | all the others). A difference "
    "from the best that is under twice its error may not hold in other data."
)
_OF_EVIDENCE = {
    "prior": "prior",
    "parameters": "parameters",
    "log_marginal_likelihood": "log P(data)",
    "error": "error",
    "log_bayes_factor": "log Bayes factor",
    "probability": "probability",
    "bic": "BIC",
    "method": "method",
}
_OF_PREDICTION = {
    "loo": "log prediction",
    "loo_difference": "difference",
    "loo_difference_error": "its error",
    "loo_method": "method",
}
_FORMATS = dict.fromkeys(
    ["log P(data)", "error", "log Bayes factor", "BIC", "log prediction", "difference", "its error"], ",.2f"
)


class _Entry(NamedTuple):
    fitted: Fitted
    evidence: Evidence
    bic: float
    """NaN where the likelihood has no maximum."""
    loo: LeaveOneOut | None
    loo_method: str


@shows_progress
def compare(
    models: Mapping[str, Any] | Iterable[Any],
    data: Any,
    *,
    prior: Any = None,
    model_prior: Mapping[str, float] | Iterable[float] | None = None,
    loo: bool = True,
    leave_out: str | None = None,
    draws: int | None = None,
    chains: int = 4,
    seed: Seed = None,
    **reading: Unpack[SequenceReading],
) -> "Comparison":
    """Rank models of the same observed variables. They may differ in all else, priors included.

    Parameters
    ----------
    models
        A dict of models by name, or a list: all networks, or all models over time.
    prior
        A prior on the tables, as in `fit`: one for all, or a dict by the models' names. Under `BGe()`
        the marginal likelihoods are the "bge" scores, so equivalent graphs tie.
    model_prior
        The models' prior weights, by name or in order. By default they are equal.
    loo
        Whether to rank by leave-one-out prediction too. Over time, a whole sequence is left out.
    leave_out
        For models with `groups`, the grouping whose groups are left out whole. By default it is the first.
    draws, chains
        As in `fit`, for models whose posterior has no closed form.
    """
    named = _with_shared_groups(_named(models))
    groups = next(iter(named.values())).groups
    if leave_out is not None and not groups:
        raise DirinetError(
            f"To leave out whole groups, give every model `groups=[{leave_out!r}]` (--groups)."
        )
    at = 0 if leave_out is None else position(leave_out, groups, "one of the models' `groups`")
    rng = generator(seed)
    sampling = checked_sampling(
        "auto", None if draws is None else whole_number(draws, "draws", least=50), chains
    )
    priors = _by_name(prior, list(named), "prior") if isinstance(prior, Mapping) else [prior] * len(named)
    log_weights = _log_weights(model_prior, list(named))
    prepared: dict[str, Prepared] = {}
    for (name, model), own in zip(named.items(), priors, strict=True):
        one = (
            prepare_under_bge(model, data, own, reading)
            if isinstance(own, BGe)
            else prepare(model, data, own, **reading)
        )
        issue(unused_tables(one.model, None if isinstance(own, BGe) else own))
        if one.cases is None:  # too many to be kept by default
            one = one._replace(cases=read_model_cases(one.model, data, **reading)[1])
        prepared[name] = one
    _check_same_data(prepared)
    prepared = _with_shared_links(prepared)
    entries = {}
    for done, (name, one) in enumerate(prepared.items()):
        report_progress("Comparing models", done, len(prepared))
        fitted = learn(with_pools(one), sampling, rng)
        issue(fitted.notes)
        can_leave_out = (
            not isinstance(cases := _cases(one), Sequences) or cases.frequencies[cases.is_first].sum() > 1
        )
        predicted: tuple[LeaveOneOut | None, str] = (None, "")
        if loo and groups:
            predicted = leave_groups_out(fitted.whole, groups[at]), f"PSIS, by {groups[at]}"
        elif loo and can_leave_out:
            predicted = leave_one_out(fitted, cases)
        entries[name] = _Entry(fitted, _evidence(fitted, rng), _bic(fitted), *predicted)
    comparison = Comparison(entries, log_weights)
    issue(comparison._own_notes())
    return comparison


def _named(models: Any) -> dict[str, Model]:
    if (
        isinstance(models, str | os.PathLike)
        or not isinstance(models, Iterable)
        or hasattr(models, "columns")
    ):
        raise DirinetError("The first argument of `compare` is a list of models, or a dict of them by name.")
    if isinstance(models, Mapping):
        pairs = [(str(name), model) for name, model in models.items()]
    else:
        pairs = [(str(m if isinstance(m, str | os.PathLike) else as_model(m)), m) for m in models]
    names = [name for name, _ in pairs]
    if len(names) < 2:
        raise DirinetError(f"A comparison needs at least two models, not {len(names)}. For one, use `score`.")
    unique = [name if names.count(name) == 1 else f"{name} ({i + 1})" for i, name in enumerate(names)]
    named = {name: as_model(model) for name, (_, model) in zip(unique, pairs, strict=True)}
    if len({isinstance(model, Dynamic) for model in named.values()}) > 1:
        raise DirinetError(
            "A network reads cases and a model over time reads sequences, so they cannot be compared. Write "
            "the network as a Dynamic with no lags."
        )
    return named


def _with_shared_groups(models: dict[str, Model]) -> dict[str, Model]:
    """With groups a covariate counts for less, so a variable must be one in all the models or in none."""
    (first, model), *others = models.items()
    for name, other in others:
        if other.groups != model.groups:
            raise DirinetError(
                f"The models {first!r} and {name!r} must have the same `groups`, or they would count the "
                "cases differently. To test whether groups matter, give one model's node `groups=[]`."
            )
    if not (model.groups and isinstance(model, Network)):
        return models
    shared = [
        name
        for name in dict.fromkeys(name for own in models.values() for name in covariates_of(own))
        if all(
            name in own.variables and own._named_covariates != () and not own._causes[name]
            for own in cast(dict[str, Network], models).values()
        )
    ]
    return {name: own._with_groupings({}).replace(covariates=shared) for name, own in models.items()}


def _by_name(given: Mapping[str, Any], names: list[str], argument: str) -> list[Any]:
    placed = {
        position(key, names, f"the name of a model, in `{argument}`"): value for key, value in given.items()
    }
    if absent := [name for i, name in enumerate(names) if i not in placed]:
        raise DirinetError(f"`{argument}` has nothing for the model {listing(absent)}. Name every model.")
    return [placed[i] for i in range(len(names))]


def _log_weights(given: Any, names: list[str]) -> Floats:
    listed = _by_name(given, names, "model_prior") if isinstance(given, Mapping) else given
    weights = non_negative([1] * len(names) if given is None else listed, "The weights in model_prior")
    if weights.shape != (len(names),) or not weights.any():
        raise DirinetError(f"model_prior needs {len(names)} weights, not all 0; got {given!r:.80}.")
    return log(weights)


def _cases(one: Prepared | Fitted) -> Cases:
    assert one.cases is not None
    return one.cases


def _check_same_data(prepared: dict[str, Prepared]) -> None:
    """Probabilities of different things do not compare: more variables or finer bins always cost more."""
    views = {
        name: {
            variable: (
                one.model.bins.get(variable),
                variable in one.model.numeric,
                isinstance(one.model, Dynamic) and variable in one.model.static,
                int((line == GAP).sum()),
            )
            for variable, line in zip(one.model.variables, _cases(one).codes, strict=True)
            if (line != GAP).any()
        }
        for name, one in prepared.items()
    }
    (first, expected), *others = views.items()
    for name, view in others:
        if odd := sorted(expected.keys() ^ view.keys()):
            raise DirinetError(
                f"The models {first!r} and {name!r} must have the same observed variables, but only one has "
                f'{listing(odd)}. Add it to the other without arcs, as in "A -> B, {odd[0]}".'
            )
        if odd := [variable for variable in view if view[variable] != expected[variable]]:
            raise DirinetError(
                f"The models {first!r} and {name!r} read {listing(odd)} differently, with other bins or "
                "other gaps, or as a number or as static in only one, so their probabilities are of "
                "different data. Declare it alike in both."
            )


def _with_shared_links(prepared: dict[str, Prepared]) -> dict[str, Prepared]:
    """Complete covariates leave each graph as written. Where they have gaps, all get the same links."""
    networks = [one.model for one in prepared.values() if isinstance(one.model, Network)]
    written = {name: relinked(one, {}) for name, one in prepared.items()}
    if not networks or any(network._named_covariates == () for network in networks):
        return written
    shared = [
        name
        for name in dict.fromkeys(name for network in networks for name in network.covariates)
        if all(
            name in n.variables and not n._causes[name] and name not in (*n.hidden, *sum(n.tied, ()))
            for n in networks
        )
    ]
    first = next(iter(written.values()))
    if not first.summary.gaps.keys() & set(shared):
        return written
    named = {name: one._replace(model=one.model.replace(covariates=shared)) for name, one in written.items()}
    first = next(iter(named.values()))
    links = links_for(first, _cases(first))
    return {name: relinked(one, links) for name, one in named.items()} if links else written


def _evidence(fitted: Fitted, rng: np.random.Generator) -> Evidence:
    try:
        return log_evidence(fitted, "auto", rng)
    except DirinetError:  # bridge sampling refuses finite and pooled rows; the result names its method
        if not fitted.model.nodes:
            raise
        return log_evidence(fitted, "cheeseman-stutz", rng)


def _bic(fitted: Fitted) -> float:
    try:
        return -2 * log_evidence(fitted, "bic", generator(0)).value
    except DirinetError:  # a regression is separated, or a variance collapses
        return math.nan


class Comparison(Result):
    """What `compare` returns."""

    def __init__(self, entries: dict[str, _Entry], log_weights: Floats) -> None:
        log_joint = log_weights + [entry.evidence.value for entry in entries.values()]
        order = np.argsort(-log_joint, kind="stable")
        self._entries = dict(list(entries.items())[i] for i in order)
        self._probabilities = np.exp(log_joint - log_sum_exp(log_joint))[order]

    @property
    def table(self) -> "pd.DataFrame":
        """One row for each model, the most probable first. A `method` says whether its figures are exact."""
        import pandas as pd

        return pd.DataFrame(self._records()).set_index("model")

    @property
    def best(self) -> str:
        """The name of the most probable model."""
        return next(iter(self._entries))

    @property
    def converged(self) -> bool:
        """Whether every sampler that was needed converged."""
        return all(
            not (drawn := e.fitted.solution.sampled) or drawn.converged for e in self._entries.values()
        )

    @property
    def data_summary(self) -> DataSummary:
        return self._entries[self.best].fitted.summary

    @property
    def notes(self) -> tuple[str, ...]:
        """Assumptions and warnings that belong with the result."""
        return (
            *dict.fromkeys(note for e in self._entries.values() for note in e.fitted.notes),
            *self._own_notes(),
        )

    def report(self, path: PathLike) -> None:
        """Write one HTML file with the rankings and each model's graph."""
        graphs = graphs_section({name: entry.fitted.model for name, entry in self._entries.items()})
        chance = percent(float(self._probabilities[0]))
        headline = Headline(
            f"Of {counted(len(self._entries), 'model')}, “{self.best}” is the most probable, at {chance}.",
            detail="That assumes that one of them is right, and it depends on the priors.",
        )
        first = opening([headline, *warnings_in(self.notes)])
        data = data_section(self.data_summary, self.notes)
        write_page(path, self._title, [first, *self._rankings(), graphs, data])

    def _records(self) -> list[dict[str, Any]]:
        top = max(entry.evidence.value for entry in self._entries.values())
        loos = [entry.loo for entry in self._entries.values() if entry.loo]
        records = []
        for (name, entry), probability in zip(self._entries.items(), self._probabilities, strict=True):
            record = {
                "model": name,
                "parameters": entry.fitted.problem.free_parameters,
                "prior": entry.fitted.prior_name,
                "log_marginal_likelihood": entry.evidence.value,
                "error": entry.evidence.error,
                "method": entry.evidence.method,
                "log_bayes_factor": entry.evidence.value - top,
                "bayes_factor": math.exp(entry.evidence.value - top),
                "probability": float(probability),
                "bic": entry.bic,
            }
            if entry.loo:
                behind = entry.loo - max(loos, key=lambda loo: loo.total)
                record |= {
                    "loo": entry.loo.total,
                    "loo_error": entry.loo.error,
                    "loo_method": entry.loo_method,
                }
                record |= {"loo_difference": behind.total, "loo_difference_error": behind.error}
                record["loo_unreliable_cases"] = entry.loo.unreliable
            records.append(record)
        return records

    def _own_notes(self) -> Iterator[str]:
        entries = self._entries
        models = [entry.fitted.model for entry in entries.values()]
        if mixed := [
            name for name in models[0].numeric if len({m._node_of[name].is_whole for m in models}) > 1
        ]:
            yield (
                f"{listing(mixed)} has a probability in some models and a density in others. They compare "
                "only where its standard deviation is about 1 or more."
            )
        if any(math.isnan(entry.evidence.error) for entry in entries.values()):
            yield (
                "Some marginal likelihoods are approximations of unknown error. Where a ranking is close, go "
                "by leave-one-out or BIC too."
            )
        unit = "group" if models[0].groups else "sequence" if isinstance(models[0], Dynamic) else "case"
        for name, entry in entries.items():
            if entry.evidence.caveat:
                yield Note(f"The marginal likelihood of {name!r} is in doubt: {entry.evidence.caveat}.")
            if entry.loo and entry.loo.unreliable:
                yield Note(
                    f"Leave-one-out for {name!r} is unreliable in {counted(entry.loo.unreliable, unit)} "
                    "(Pareto k is too high), and is probably too favourable. Go by the marginal likelihood."
                )

    def _rankings(self) -> list[Section]:
        def ranking(records: list[dict[str, Any]], headers: dict[str, str]) -> list[Part]:
            rows = [[record[key] for key in ("model", *headers)] for record in records]
            return [Grid(["model", *headers.values()], rows, formats=_FORMATS)]

        records = self._records()
        sections = [Section("Marginal likelihood", _BY_EVIDENCE, ranking(records, _OF_EVIDENCE))]
        if "loo" in records[0]:
            records.sort(key=lambda record: -record["loo"])
            sections.append(Section("Prediction", _BY_PREDICTION, ranking(records, _OF_PREDICTION)))
        return sections

    @property
    def _title(self) -> str:
        return "Comparison of models"

    def _parts(self) -> list[Part]:
        rankings = (part for section in self._rankings() for part in (section.how_to_read, *section.parts))
        return [f"Data: {self.data_summary}.", *rankings, *remarks(self.notes)]

    def _as_dict(self) -> dict[str, Any]:
        facts = {"best": self.best, "models": self._records(), "converged": self.converged}
        return facts | {"notes": self.notes, "data": vars(self.data_summary)}
