"""A posterior's report: the questions and their analyses, around the sections that describe the fit."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Unpack

import numpy as np

from dirinet import _trust
from dirinet._answer import Answer, are_paired, ask, sensitivities
from dirinet._decisions import PosteriorDiagnosis
from dirinet._effect import Effect
from dirinet._policy import Policy
from dirinet._sequences.report import sections_over_time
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
from dirinet.questions.answers import quantiles_of
from dirinet.questions.diagnosis.policies import BestPolicy
from dirinet.questions.question import NONLINEAR
from dirinet.reports import effects
from dirinet.reports.page import Headline, Panel, Part, Section, number_text, page_bytes, remarks
from dirinet.reports.posterior import (
    coefficient_sections,
    diagnostics_section,
    model_sections,
    table_sections,
)
from dirinet.reports.trust.fit_check import FitCheck
from dirinet.reports.trust.sensitivity import Sensitivity

_MOST_PAIR_WORK = 1_000_000
_OPEN_PANELS = 3
_EXPLORER_DRAWS = 200
_EXPLORER_CELLS = 2_500
_ANSWERS_GUIDE = (
    "Each answer is the posterior median, with an equal-tailed interval that holds the true value with "
    "probability 95%, if the model is right. “Predictive” is the forecast for the next case."
)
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
    before: Sequence[Section] = (),
    after: Sequence[Section] = (),
    **reading: Unpack[SequenceReading],
) -> None:
    """`before` and `after` are sections for the start and the end. See `Posterior.report` for the rest."""
    if (over_time := not isinstance(fitted.model, Network)) and questions:
        raise DirinetError("Questions are for networks. A report over time shows the states; leave them out.")
    rng = generator(fitted.solution.entropy if seed is None else seed)
    _trust.refuse_reading_without_data(data, reading)
    if data is not None and not check_fit and not over_time:
        raise DirinetError(
            "`data` is for checking the fit, which `check_fit=False` leaves out. Give one of them."
        )
    with replacing(path) as scratch:
        scratch.touch()  # a path that cannot be written fails before the long work
        answers, policies = _with_policies(fitted, answers_to(fitted, questions))
        if any(answer._is_about_one_group for answer in answers.values()):
            raise DirinetError(
                "A report is made to be sent, so it holds nothing about one group, which may be one person. "
                "Ask that question of the posterior."
            )
        checked = _checked_fit(fitted, data, rng, **reading) if check_fit else None
        sensitivity = sensitivity and fitted.sampling.method != IMPORTED and not fitted.problem.digest
        moved = sensitivities(list(answers.values()), None, 0.95, rng) if answers and sensitivity else []
        sections = [
            *_opening(fitted, answers, moved, checked),
            *before,
            *policies,
            *_effect_sections(answers),
            *model_sections(fitted),
            *([] if is_refused(fitted) else _estimates(fitted, data, cases, dict(reading))),
            *_analyses(answers, moved, checked, cases),
            diagnostics_section(fitted.solution),
            *after,
        ]
        usual, subtitle = _titles(fitted)
        scratch.write_bytes(page_bytes(str(title or usual), sections, subtitle))


def _estimates(fitted: Fitted, data: Any, cases: bool, reading: dict[str, Any]) -> list[Section]:
    is_network = isinstance(fitted.model, Network)
    first = _explorer(fitted) if is_network else sections_over_time(fitted, data, cases, reading)
    return [*first, *coefficient_sections(fitted.solution), *table_sections(fitted.solution)]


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
    return (
        title,
        f"{size}, learned from {read}. Prior: {fitted.prior_name}. The posterior is {fitted.exactness}.",
    )


def answers_to(fitted: Fitted, questions: Any) -> dict[str, Answer]:
    """The answers by title. Text is a question, or "P(...) / P(...)" or "P(...) - P(...)"."""
    if isinstance(questions, str | Answer) or not isinstance(questions, Iterable):
        questions = () if questions is None else [questions]
    titled = questions.items() if isinstance(questions, Mapping) else ((None, q) for q in questions)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DirinetWarning)  # the page shows each answer's notes
        answers = [
            (title, _answer(fitted, one)) for name, asked in titled for title, one in _in_parts(name, asked)
        ]
    return {str(title or answer._label): answer for title, answer in answers}


def _in_parts(title: Any, question: Any) -> list[tuple[Any, Any]]:
    """An effect is its difference and its ratio, and a policy is its expected utility."""
    if isinstance(question, Policy):
        return [(title or f"{question._title}: expected utility", question.expected_utility)]
    if not isinstance(question, Effect):
        return [(title, question)]
    title = title or question._title
    return [
        (f"{title}: {name}", answer)
        for name, answer in question._answers.items()
        if answer in question._contrasts
    ]


def _with_policies(fitted: Fitted, answers: dict[str, Answer]) -> tuple[dict[str, Answer], list[Section]]:
    """A section for each policy that was asked about. Without one, an influence diagram gets its best."""
    source = PosteriorDiagnosis(fitted)
    asked = [
        Policy(source, a._expression, a) for a in answers.values() if isinstance(a._expression, BestPolicy)
    ]
    if asked or is_refused(fitted) or not (isinstance(fitted.model, Network) and fitted.model.utilities):
        return answers, [policy._section() for policy in asked]
    try:
        with warnings.catch_warnings(action="ignore", category=DirinetWarning):
            policy = source.policy()
        return answers_to(fitted, [policy]) | answers, [policy._section()]
    except DirinetError as error:
        return answers, [Section("Best policy", "None was found.", [Note(str(error))])]


def _effect_sections(answers: Mapping[str, Answer]) -> list[Section]:
    found = dict.fromkeys(answer._effect for answer in answers.values() if answer._effect)
    panels = [Panel(effect._title, effect._parts()) for effect in found]
    return [Section("Treatment effect", effects.GUIDE, panels)] if panels else []


def _answer(fitted: Fitted, question: Any) -> Answer:
    if isinstance(question, Answer):
        if not are_paired(question._effect._fitted if question._effect else question._source, fitted):
            raise DirinetError(f"{question._label} is an answer of another posterior. Ask it of this one.")
        return question
    if not isinstance(question, str):
        raise DirinetError(
            f'A question is an answer from `query`, or text like "B=b | A=a", not {question!r:.80}.'
        )
    answer: Answer = answer_text(partial(ask, fitted), question)
    return answer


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
    answers: Mapping[str, Answer],
    moved: Sequence[Sensitivity],
    checked: FitCheck | str | None,
) -> list[Section]:
    """The answers, with every warning that a reader who goes no further should see."""
    parts: list[Part] = []
    if not fitted.converged:
        result = "the tables are left out" if is_refused(fitted) else "sampled figures may be wrong"
        parts.append(Note(f"The chains have not converged, so {result}. See Diagnostics.", "bad"))
    for i, (title, answer) in enumerate(answers.items()):
        said = parts if answer._effect else []  # an effect's answers have the same notes
        notes = [note for note in answer.notes if note not in said]
        parts += [_headline(title, answer), *warnings_in(notes)]
        if moved and not warnings_in(answer.notes):
            parts += warnings_in([moved[i]._verdict()])
        parts += remarks(note for note in notes if not is_warning(note))
    if isinstance(checked, FitCheck):
        parts += [Note(f"A check under “Model fit” fails. {text}") for text in checked._failures()[:1]]
    if answers:
        return [Section("Answers", _ANSWERS_GUIDE, parts)]
    return [Section("Warnings", "Read these before you rely on the figures below.", parts)] if parts else []


def _headline(title: str, answer: Answer) -> Headline:
    values = answer._values
    median, lower, upper = map(number_text, quantiles_of(values.draws, 0.5, 0.025, 0.975))
    detail = f"95% interval {lower} to {upper}"
    if values.form != NONLINEAR:
        detail += f"; predictive {'' if values.is_exact else 'about '}{number_text(values.predictive)}"
    return Headline(title, median, detail, "" if title == answer._label else answer._label)


def _analyses(
    answers: Mapping[str, Answer], moved: Sequence[Sensitivity], checked: FitCheck | str | None, cases: bool
) -> list[Section]:
    sections = []
    is_open = len(answers) <= _OPEN_PANELS
    if moved:
        panels = [
            Panel(title, found._parts(), is_open=is_open) for title, found in zip(answers, moved, strict=True)
        ]
        sections.append(Section("Prior sensitivity", _SENSITIVITY_GUIDE, panels))
    if answers:
        panels = [Panel(title, _explained(answer), is_open=is_open) for title, answer in answers.items()]
        sections.append(Section("Sources of uncertainty", _EXPLANATION_GUIDE, panels))
    if checked is not None:
        parts = (
            [Note(f"The fit was not checked. {checked}", "info")]
            if isinstance(checked, str)
            else checked._parts(cases, with_values=True)
        )
        sections.append(Section("Model fit", _FIT_GUIDE, parts))
    return sections


def _explained(answer: Answer) -> list[Part]:
    try:
        return answer.explain()._parts(linked=True)
    except DirinetError as error:
        return [Note(str(error), "info")]
