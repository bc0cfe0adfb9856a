"""The report on the posterior of a hidden Markov model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dirinet._sequences.answers import SequenceQuestions
from dirinet.core.atomic import PathLike, replacing
from dirinet.core.errors import DirinetError, LimitError
from dirinet.core.posterior.fitted import Fitted
from dirinet.core.sequences.averaging import long_run_shares, state_beliefs
from dirinet.core.sequences.data import SequenceSummary
from dirinet.core.sequences.model import STATE
from dirinet.core.text import counted
from dirinet.reports.hmm import MOST_SEQUENCES, sequences_section, states_section
from dirinet.reports.page import Notice, Section, page_bytes
from dirinet.reports.posterior import data_section, solution_sections

_DRAWS_PLOTTED = 1000


def write_report(
    fitted: Fitted,
    path: PathLike,
    questions: Any,
    title: str | None,
    data: Any,
    before: Sequence[Section],
    after: Sequence[Section],
    **reading: Any,
) -> None:
    """`data` is the sequences whose states to plot, in place of the fitted ones."""
    if questions:
        raise DirinetError(
            "Questions are for networks. The report on an HMM shows its states; leave them out."
        )
    with replacing(path) as scratch:
        scratch.touch()  # a path that cannot be written fails before the long work
        asked, summary = SequenceQuestions.of_posterior(fitted, 0.95), fitted.summary
        assert isinstance(summary, SequenceSummary)
        warning = Notice(
            "The chains have not converged, so sampled figures may be wrong. See Diagnostics.", "bad"
        )
        warnings = Section("Warnings", "Read these before you rely on the figures below.", [warning])
        states, sequences = (
            counted(len(fitted.problem.layout.states[STATE]), "hidden state"),
            counted(summary.sequences, "sequence"),
        )
        facts = {
            "Sequences": f"{summary.sequences:,}; each case is one step",
            "Model": f"{states}, {counted(fitted.problem.prior.free_parameters, 'free parameter')}",
        }
        sections = [
            *before,
            *([warnings] if not fitted.converged else []),
            data_section(summary, fitted.prior_name, fitted.notes, facts),
            states_section(
                fitted.solution, *long_run_shares(asked.tables(len(fitted.problem.layout.states[STATE]) ** 2))
            ),
            _over_time(fitted, asked, data, reading),
            *solution_sections(fitted.solution),
            *after,
        ]
        subtitle = (
            f"{states}, learned from {counted(round(summary.cases, 1), 'step')} in {sequences}. Prior: "
            f"{fitted.prior_name}. The posterior is {fitted.exactness}."
        )
        scratch.write_bytes(page_bytes(str(title or "Hidden Markov model report"), sections, subtitle))


def _over_time(fitted: Fitted, asked: SequenceQuestions, data: Any, reading: dict[str, Any]) -> Section:
    def absent(reason: str) -> Section:
        return Section(
            "States over time", "The hidden states of the first sequences.", [Notice(reason, "info")]
        )

    if data is None and fitted.cases is None and not reading:
        return absent(
            "The posterior does not hold its sequences. Give them to the report as `data=`, or with `--data`."
        )
    asked = asked.about(data, **reading)
    assert asked.sequences is not None
    if not len(filled := np.flatnonzero(asked.sequences.lengths)):
        return absent("There are no steps to draw.")
    first = asked.sequences.select(filled[:MOST_SEQUENCES])
    tables = asked.tables(len(first) * len(fitted.problem.layout.states[STATE]))
    if len(tables.log_theta) > _DRAWS_PLOTTED:
        tables = replace(asked, draws=_DRAWS_PLOTTED).tables(0)
    try:
        smoothed = state_beliefs(tables, first, [0], smooth=True)
    except LimitError:
        return absent(
            "The first sequences are too long to draw with intervals. Give shorter ones as `data=`."
        )
    return sequences_section(fitted.solution.layout, first, smoothed, len(filled))
