"""A posterior's report: the questions and their analyses, around the sections that describe the fit."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Unpack

import numpy as np

from dirinet import _trust
from dirinet._answer import HEAVY_TAIL, Answer, are_paired, sensitivities
from dirinet._decisions import PosteriorDiagnosis
from dirinet._policy import Policy
from dirinet._sequences.report import sections_over_time
from dirinet.checks.effect import DOUBLY_ROBUST
from dirinet.checks.fit.bearing import Bearing, Bearings
from dirinet.checks.fit.findings import NothingToCheck
from dirinet.checks.fit.pairs import pair_work
from dirinet.core.atomic import PathLike, replacing
from dirinet.core.errors import DirinetError, DirinetWarning, LimitError, Note, is_warning, warnings_in
from dirinet.core.network.model import Network
from dirinet.core.network.question_text import answer_text
from dirinet.core.sequences.data import SequenceSummary
from dirinet.core.sequences.model import HMM
from dirinet.core.text import counted
from dirinet.core.validate import Seed, generator
from dirinet.formats.sequences import SequenceReading
from dirinet.learning.solve import IMPORTED
from dirinet.posterior.fitted import Fitted
from dirinet.questions.agreement import is_refused
from dirinet.questions.answers import questions_in
from dirinet.questions.diagnosis.policies import BestPolicy
from dirinet.questions.mixed.questions import as_asked
from dirinet.reports import effect_page
from dirinet.reports.page import Headline, Panel, Part, Section, opening, page_bytes, with_notes
from dirinet.reports.posterior import (
    coefficient_sections,
    diagnostics_section,
    model_sections,
    priors_section,
    table_sections,
)
from dirinet.reports.posterior.overview import summary_of
from dirinet.reports.posterior.tables import row_link
from dirinet.reports.trust.explanation import Explanation
from dirinet.reports.trust.fit_check import FitCheck
from dirinet.reports.trust.sensitivity import Sensitivity
from dirinet.reports.words import joined, phrases_of

_MOST_PAIR_WORK = 1_000_000
_OPEN_PANELS = 3
_MOST_FAILURES = 3
_EXPLORER_DRAWS = 200
_EXPLORER_CELLS = 2_500
_LINKED_ROWS = 3
_LINKED_SHARE = 0.1
_SENSITIVITY_GUIDE = (
    "Each answer is worked out again under other usual priors, and under the fitted one made weaker, "
    "stronger and centred on each variable's base rate: where the lines agree, the data has decided it. "
    "“Distance” from the fitted prior's answer runs from 0 (the same) to 1."
)
_EXPLANATION_GUIDE = (
    "A row is one variable's probabilities under one setting of its parents. More cases for the rows with "
    "the largest shares would narrow the answer's interval most, if the data can identify it."
)
_FIT_GUIDE = (
    "The intervals assume that the graph is right. These checks compare the cases with what the model "
    "predicts, and each warns about a true model about 1 time in 100, or less."
)


class _Asked(NamedTuple):
    """One question on the page, with what has been found out about it."""

    title: str
    answer: Answer
    policy: Policy | None = None
    sensitivity: Sensitivity | None = None
    sources: Explanation | Note | None = None

    @property
    def name(self) -> str:
        effect = self.answer._effect
        phrases = (
            effect_page.phrases_of_effect(effect._analysis) if effect else phrases_of(self.answer._expression)
        )
        return self.title or (phrases.title if phrases else (self.policy or self.answer)._title)

    @property
    def is_corrected(self) -> bool:
        """Then it rests on the cases, and hardly on the prior or on any one row."""
        return bool(self.answer._effect and self.answer._effect.method == DOUBLY_ROBUST)


def write_report(
    fitted: Fitted,
    path: PathLike,
    *,
    questions: Any = (),
    title: str | None = None,
    data: Any = None,
    check_fit: bool = True,
    sensitivity: bool = True,
    cases: bool = False,
    seed: Seed = None,
    lead: Sequence[Part] = (),
    before: Sequence[Section] = (),
    after: Sequence[Section] = (),
    **reading: Unpack[SequenceReading],
) -> None:
    """See `Posterior.report`. `lead` joins the answers, `before` follows them, and `after` ends the page."""
    over_time = not isinstance(fitted.model, Network)
    rng = generator(fitted.solution.entropy if seed is None else seed)
    _trust.refuse_reading_without_data(data, reading)
    if data is not None and not check_fit and not over_time:
        raise DirinetError(
            "`data` is for checking the fit, which `check_fit=False` leaves out. Give one of them."
        )
    with replacing(path) as scratch:
        scratch.touch()  # a path that cannot be written fails before the long work
        asked, failure = _with_policies(fitted, _titled(fitted, questions))
        if any(one.answer._is_about_one_group for one in asked):
            raise DirinetError(
                "A report is made to be sent, so it holds nothing about one group, which may be one person. "
                "Ask that question of the posterior."
            )
        checked = _checked_fit(fitted, data, rng, **reading) if check_fit else None
        sensitivity = sensitivity and fitted.sampling.method != IMPORTED and not fitted.problem.digest
        asked = _analysed(asked, sensitivity, rng)
        effects = [one.answer._effect for one in asked if one.answer._effect]
        is_of_effects = 0 < len(effects) == len(asked)
        states = list[Section]()
        if over_time and not is_refused(fitted):
            summary, states = sections_over_time(fitted, data, cases, dict(reading))
            lead = [*summary, *lead]
        is_whole = any(isinstance(part, Headline) for part in lead)
        bearings = None if is_whole or over_time else _bearings(fitted, asked)
        sections = [
            _opening(fitted, asked, [*lead, *failure], checked, bearings),
            *before,
            *(one.policy._section() for one in asked if one.policy),
            *_effect_sections(asked),
            *states,
            *model_sections(fitted),
            *_estimates(fitted, is_of_effects=is_of_effects),
            priors_section(fitted.solution),
            *_analyses(asked, checked, cases, bearings),
            diagnostics_section(fitted.solution),
            *after,
        ]
        usual, subtitle = _titles(fitted)
        if is_of_effects:
            contrast = effects[0]._analysis.contrast
            treatment, *outcomes = contrast.names([contrast.treatment, *contrast.outcome.variables])
            usual = "Treatment effects" if effects[1:] else f"The effect of {treatment} on {joined(outcomes)}"
        scratch.write_bytes(page_bytes(str(title or usual), sections, subtitle))


def _estimates(fitted: Fitted, *, is_of_effects: bool) -> list[Section]:
    if is_refused(fitted):
        return [Section("Tables", "They are left out, since the chains have not converged.", [])]
    return [
        *(_explorer(fitted) if isinstance(fitted.model, Network) and not is_of_effects else []),
        *coefficient_sections(fitted.solution, fitted.model.covariates, is_brief=is_of_effects),
        *table_sections(fitted.solution, fitted.model.covariates, is_brief=is_of_effects),
    ]


def _titles(fitted: Fitted) -> tuple[str, str]:
    model = fitted.model
    summary = fitted.summary
    n = round(fitted.summary.cases, 1)
    title = "Bayesian network report"
    size = counted(len(model.variables), "variable")
    read = counted(n, "case")
    if isinstance(summary, SequenceSummary):
        title = "Dynamic network report"
        read = f"{counted(n, 'step')} in {counted(summary.sequences, 'sequence')}"
    if isinstance(model, HMM):
        title = "Hidden Markov model report"
        size = counted(len(model.states), "hidden state")
    return title, f"{size}, learned from {read}."


def answers_to(fitted: Fitted, questions: Any) -> dict[str, Answer]:
    """The answers by title. Text is a question, or "P(...) / P(...)" or "P(...) - P(...)"."""
    return {
        f"{title or whole._title}{name and ': '}{name}": answer
        for title, whole in _titled(fitted, questions)
        for name, answer in whole._main_answers.items()
    }


def _titled(fitted: Fitted, questions: Any) -> list[tuple[str, Any]]:
    """Answers, effects and policies, with any titles that they were given."""
    if isinstance(questions, str | Answer) or not isinstance(questions, Iterable):
        questions = () if questions is None else [questions]
    titled = questions.items() if isinstance(questions, Mapping) else (("", q) for q in questions)
    with warnings.catch_warnings(action="ignore", category=DirinetWarning):  # the page shows the notes
        return [(str(title), _answer(fitted, question)) for title, question in titled]


def _with_policies(fitted: Fitted, titled: list[tuple[str, Any]]) -> tuple[list[_Asked], list[Note]]:
    """An influence diagram gets its best policy if none was asked about, or else a note that says why not."""
    source = PosteriorDiagnosis(fitted)
    first = ((title, next(iter(whole._main_answers.values()))) for title, whole in titled)
    answers = dict.fromkeys((title, a._effect._most_doubted if a._effect else a) for title, a in first)
    asked = [
        _Asked(title, a, Policy(source, a._expression, a) if isinstance(a._expression, BestPolicy) else None)
        for title, a in answers
    ]
    is_diagram = isinstance(fitted.model, Network) and fitted.model.utilities
    if not is_diagram or any(one.policy for one in asked) or is_refused(fitted):
        return asked, []
    try:
        with warnings.catch_warnings(action="ignore", category=DirinetWarning):
            policy = source.policy()
        return [*asked, _Asked("", policy.expected_utility, policy)], []
    except DirinetError as error:
        return asked, [Note(f"No best policy was found. {error}")]


def _analysed(asked: list[_Asked], sensitivity: bool, rng: np.random.Generator) -> list[_Asked]:
    moved = dict[Answer, Sensitivity]()
    answers = [one.answer for one in asked if sensitivity and not one.is_corrected]
    for source in dict.fromkeys(answer._source for answer in answers):
        own = [answer for answer in answers if answer._source is source]
        moved.update(zip(own, sensitivities(own, None, 0.95, rng), strict=True))
    return [
        one._replace(sensitivity=moved.get(one.answer), sources=None if one.is_corrected else _sources(one))
        for one in asked
    ]


def _sources(asked: _Asked) -> Explanation | Note:
    try:
        return asked.answer.explain()
    except DirinetError as error:
        return Note(str(error), "info")


def _effect_sections(asked: Sequence[_Asked]) -> list[Section]:
    """One effect has sections of its own. Several are folded away in one."""
    pages = [(one.name, one.answer._effect._sections()) for one in asked if one.answer._effect]
    if len(pages) < 2:
        return pages[0][1] if pages else []
    panels = [
        Panel(name, [Panel(own.title, [own.how_to_read, *own.parts]) for own in sections], is_open=False)
        for name, sections in pages
    ]
    return [Section("Each effect", "Its arms, balance, overlap, unmeasured confounding and methods.", panels)]


def _answer(fitted: Fitted, question: Any) -> Any:
    if hasattr(question, "_main_answers"):
        for own in question._main_answers.values():
            if not are_paired(own._effect._fitted if own._effect else own._source, fitted):
                raise DirinetError(f"{own._label} is an answer of another posterior. Ask it of this one.")
        return question
    if not isinstance(question, str):
        raise DirinetError(
            f'A question is an answer from `query`, or text like "B=b | A=a", not {question!r:.80}.'
        )
    if not isinstance(fitted.model, Network):
        raise DirinetError("Questions are for networks. A report over time shows the states; leave them out.")
    return answer_text(PosteriorDiagnosis(fitted)._probability, question)


def _explorer(fitted: Fitted) -> list[Section]:
    """Embedded if it is small, and otherwise a pointer to it."""
    if fitted.solution.layout.n_cells <= _EXPLORER_CELLS:
        with suppress(LimitError):
            return [PosteriorDiagnosis(fitted).explore(draws=_EXPLORER_DRAWS)._section()]
    how = "This network's is too large for the report. Try `dirinet explore`, or `Posterior.explore`."
    return [Section("Explorer", "A page in which a click enters a finding and every belief moves.", [how])]


def _checked_fit(
    fitted: Fitted, data: Any, rng: np.random.Generator, **reading: Unpack[SequenceReading]
) -> FitCheck | str:
    """The checks, or why there are none. Cases that the user gives are always checked."""
    if data is not None:
        return _trust.check_fit(fitted, data, seed=rng, **reading)
    if fitted.sampling.method == IMPORTED:
        return "Imported draws can be checked only against new cases. Give some as `data=`, or with `--data`."
    if fitted.cases is None:
        lack = fitted.lack_of_cases or "The posterior does not hold its cases."
        return f"{lack} Give them to the report as `data=`, or with `--data`."
    if pair_work(fitted.model, fitted.summary.cases) > _MOST_PAIR_WORK:
        return (
            "That takes long for so large a network. To do it, give the cases as `data=`, or with `--data`."
        )
    try:
        return _trust.check_fit(fitted, seed=rng)
    except (NothingToCheck, LimitError) as error:
        return str(error)


def _opening(
    fitted: Fitted,
    asked: Sequence[_Asked],
    lead: list[Part],
    checked: FitCheck | str | None,
    bearings: Bearings,
) -> Section:
    """Each answer, with all that threatens it."""
    parts = [part for one in asked for part in _with_threats(fitted, one)] + lead
    if not any(isinstance(part, Headline) for part in parts):
        parts.insert(0, summary_of(fitted))
    if bearings is None and not fitted.converged:
        result = "the tables are left out" if is_refused(fitted) else "sampled figures may be wrong"
        parts.append(Note(f"The chains have not converged, so {result}. See “Diagnostics”.", "bad"))
    if bearings is None:
        parts += [note for note in warnings_in(fitted.notes) if note not in parts]
    if isinstance(checked, FitCheck):
        failures = checked._failures(bearings)
        parts += [Note(f"A check of the model's fit fails. {text}") for text in failures[:_MOST_FAILURES]]
        if failures[_MOST_FAILURES:]:
            parts.append(Note("More failures are under “Model fit”."))
    return opening(parts, "Answers" if asked[1:] else "Answer" if asked else "Summary")


def _with_threats(fitted: Fitted, asked: _Asked) -> list[Part]:
    answer = asked.answer
    notes = answer.notes
    if effect := answer._effect:
        headline = effect_page.headline(effect._analysis, effect._summaries(), asked.title)
        notes = tuple(note for note in notes if is_warning(note) or note not in effect._analysis.notes)
    else:
        headline = (asked.policy or answer)._headline(asked.title)
    sources = asked.sources
    if isinstance(sources, Explanation) and answer._source is fitted and not is_refused(fitted):
        rows = sources._rows[sources._shares >= _LINKED_SHARE][:_LINKED_ROWS].tolist()
        headline = headline._replace(links=[row_link(fitted.solution.layout, row) for row in rows])
    threats = warnings_in(notes) or warnings_in([asked.sensitivity._verdict()] if asked.sensitivity else [])
    others = [note for note in notes if not is_warning(note) and not note.startswith(HEAVY_TAIL)]
    return with_notes(
        headline, [*(Note(note.replace(answer._label, "this answer")) for note in threats), *others]
    )


def _bearings(fitted: Fitted, asked: Sequence[_Asked]) -> Bearings:
    gaps = {*fitted.summary.gaps, *fitted.model.hidden}
    found = []
    for one in asked:
        if effect := one.answer._effect:
            contrast = effect._analysis.contrast
            known = [*map(contrast.network._position, effect.adjusted_for), *contrast.treatments]
            network = contrast.arms[0].network
            outcome = contrast.outcome.variables
            found.append(
                Bearing(network, outcome, known, known, contrast.treatments, gaps, not one.is_corrected)
            )
            continue
        for question in questions_in(one.answer._asked):
            if (parts := as_asked(question)) is None:
                return None
            found.append(Bearing.of(question.event, parts[1], gaps))
    return found or None


def _analyses(
    asked: Sequence[_Asked], checked: FitCheck | str | None, cases: bool, bearings: Bearings
) -> list[Section]:
    is_open = len(asked) <= _OPEN_PANELS
    moved = [Panel(one.name, one.sensitivity._parts(), is_open=is_open) for one in asked if one.sensitivity]
    explained = [
        Panel(one.name, [own] if isinstance(own, Note) else own._parts(linked=True), is_open=is_open)
        for one in asked
        if (own := one.sources)
    ]
    fit: Sequence[Part] = [Note(f"The fit was not checked. {checked}", "info")] if checked else []
    if isinstance(checked, FitCheck):
        fit = checked._parts(cases, with_values=True, bearings=bearings)
    sections = [
        Section("Prior sensitivity", _SENSITIVITY_GUIDE, moved),
        Section("Sources of uncertainty", _EXPLANATION_GUIDE, explained),
        Section("Model fit", _FIT_GUIDE, fit),
    ]
    return [section for section in sections if section.parts]
