"""The sections that only the report on a model over time has."""

from dataclasses import replace
from typing import Any

import numpy as np

from dirinet._sequences.answers import SequenceQuestions
from dirinet.core.arrays import evenly
from dirinet.core.errors import LimitError, Note
from dirinet.core.sequences.model import HMM
from dirinet.posterior.fitted import Fitted
from dirinet.questions.time.averaging import Tables, likeliest_paths, long_run_shares, state_beliefs
from dirinet.questions.time.examples import emitted_numbers
from dirinet.reports.hmm import (
    MOST_SEQUENCES,
    sequences_picture,
    sequences_section,
    states_headline,
    states_section,
)
from dirinet.reports.page import Part, Section

_DRAWS_PLOTTED = 1000
_MOST_CHAINS = 3


def sections_over_time(
    fitted: Fitted, data: Any, cases: bool, reading: dict[str, Any]
) -> tuple[list[Part], list[Section]]:
    """With any headline. `cases` plots the states of some sequences: those of `data`, or the fitted ones."""
    if not fitted.model.hidden:
        return [], []
    asked = SequenceQuestions.of_posterior(fitted, 0.95)
    lead = list[Part]()
    sections = []
    if isinstance(model := asked.model, HMM):
        shares = long_run_shares(asked.tables(len(model.states) ** 2))
        numbers = emitted_numbers(model, fitted.solution.mean_point)
        sections.append(states_section(model, fitted.solution, numbers, *shares))
        lead.append(states_headline(fitted.solution, shares[0]))
    chains = [model._position(name) for name in model.hidden if name not in model.static]
    if not (chains and cases):
        return lead, sections
    if data is None and fitted.cases is None:
        reason = (
            "The posterior does not hold its sequences. Give them to the report as `data=`, or with `--data`."
        )
        return lead, [*sections, sequences_section([Note(reason, "info")])]
    asked = asked.about(data, **reading)
    return lead, [
        *sections,
        sequences_section([_plotted(fitted, asked, chain) for chain in chains[:_MOST_CHAINS]]),
    ]


def _plotted(fitted: Fitted, asked: SequenceQuestions, chain: int) -> Part:
    model = asked.model
    sequences = asked._sequences
    if not len(sequences):
        return Note("There are no steps to draw.", "info")
    filled = np.flatnonzero(sequences.lengths)
    some = sequences.select(evenly(filled, MOST_SEQUENCES))
    try:
        tables = asked.tables(len(some) * int(model._graph.n_states[chain]))
        if len(tables.log_theta) > _DRAWS_PLOTTED:
            tables = replace(asked, draws=_DRAWS_PLOTTED).tables(0)
        smoothed = state_beliefs(tables, some, [chain], smooth=True)
    except LimitError:
        return Note(
            "The sequences are too long to draw with intervals. Give shorter ones as `data=`.", "info"
        )
    mean = Tables(model, fitted.solution.mean_point[None].copy())
    path = likeliest_paths(mean, some)[0] if isinstance(model, HMM) else None
    return sequences_picture(model, chain, some, smoothed, path, len(filled))
