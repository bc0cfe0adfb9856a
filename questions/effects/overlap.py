"""How alike the arms are. Where a kind of case is found in one arm only, an effect is an extrapolation.

A case is poorly covered if its odds of treatment are over 19 times those of the whole sample, or under a 19th
(the preference score of Walker and others, 2013), so that a rare treatment is not itself taken for poor
overlap. For a dose, it is if either dose lies over four standard deviations from the one that its covariates
predict.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints
from dirinet.core.data.cases import GAP, Cases
from dirinet.questions.effects.sample import Sample
from dirinet.questions.effects.weighting import Weighting

BANDS = np.linspace(0, 1, 11)
_FAR = math.log(19)
_FAR_DOSE = 4.0
_TOO_MANY = 0.1
_FEWEST_SHOWN = 3
"""The mean of fewer cases would give their own values away."""


class Overlap(NamedTuple):
    counts: Floats
    """(2, `BANDS` − 1) the treated and the controls, by their chance of treatment."""
    poorly_covered: float
    """The share of the population that has next to nobody like it in an arm that it needs."""
    warnings: tuple[str, ...]


class Balance(NamedTuple):
    """A number, or one state of a category. Differences are in standard deviations, pooled over the arms."""

    covariate: str
    state: str
    treated: float
    control: float
    missing: float
    before: float
    after: float


def arm_frequencies(sample: Sample) -> Floats:
    """(2, rows) of the study's cases in the subgroup."""
    first = sample.first
    return (first.arms == np.arange(2)[:, None]) * first.in_study * sample.cases.frequencies


def overlap_of(sample: Sample, weighting: Weighting | None) -> Overlap:
    """There is no weighting if an arm has no case."""
    contrast = sample.contrast
    first = sample.first
    frequencies = arm_frequencies(sample)
    sizes = frequencies.sum(axis=1)
    warnings = tuple(_beyond_the_data(sample))
    if weighting is None:
        counts = np.zeros((2, len(BANDS) - 1))
        counts[[0, 1], [-1, 0]] = sizes
        if sample.is_target.all():
            return Overlap(counts, math.nan, ())
        absent = f"No case has {contrast.arm_text(int(sizes.argmin()))}, so the effect is pure extrapolation."
        return Overlap(counts, 1.0, warnings or (absent,))
    rows = np.flatnonzero(first.in_study + first.in_population)
    leaning = np.subtract(*weighting.treatment.log_ratios(first, rows)[:2, :, 0])
    lacks = {"all": np.abs(leaning), "treated": leaning, "control": -leaning}[contrast.population] > _FAR
    if contrast.is_dose:
        lacks = _far_from_doses(weighting, rows)
    weights = (first.in_population * sample.cases.frequencies)[rows]
    if (share := np.average(lacks, weights=weights)) > _TOO_MANY:
        warnings += (
            f"The arms barely overlap: for {share:.0%} of the population, the covariates all but decide "
            f"{contrast.names([contrast.treatment])[0]}. There the effect is an extrapolation, which the "
            "interval does not fully allow for. Ask for a subgroup that both arms reach.",
        )
    if weighting.target:
        is_foreign = -np.subtract(*weighting.target.log_ratios(first, rows)[..., 0]) > _FAR
        lacks |= is_foreign
        if (share := np.average(is_foreign, weights=weights)) > _TOO_MANY:
            warnings += (
                f"For {share:.0%} of the target population, the study has next to nobody like them. There "
                "the effect is an extrapolation, which the interval does not fully allow for.",
            )
    chances = np.exp(-np.logaddexp(0, -leaning - math.log(sizes[0] / sizes[1])))
    counts = np.array([np.histogram(chances, BANDS, weights=own[rows])[0] for own in frequencies])
    return Overlap(counts, float(np.average(lacks, weights=weights)), warnings)


def balance_of(sample: Sample, weights: Floats | None) -> list[Balance]:
    """Of the observed values, before and after the `weights` (2, rows). Of two states, the last says all."""
    frequencies = arm_frequencies(sample)
    lines = []
    for name, state, values in covariate_columns(sample, sample.cases):
        is_seen = ~np.isnan(values)
        seen = values[is_seen]
        if len(np.unique(seen[frequencies[:, is_seen].any(axis=0)])) < 2:
            continue
        with np.errstate(invalid="ignore", divide="ignore"):
            shares = _shares(frequencies[:, is_seen])
            means = shares @ seen
            sd = np.sqrt((shares * (seen - means[:, None]) ** 2).sum() / 2)
            weighted = np.full(2, np.nan) if weights is None else _shares(weights[:, is_seen]) @ seen
            before, after = (np.subtract(*own) / sd for own in (means, weighted))
        if ((frequencies[:, is_seen] > 0) @ sample.individuals[is_seen]).min() < _FEWEST_SHOWN:
            means[:] = before = after = np.nan
        missing = float(frequencies[:, ~is_seen].sum())
        lines.append(
            Balance(name, state, float(means[0]), float(means[1]), missing, float(before), float(after))
        )
    return lines


def covariate_columns(sample: Sample, cases: Cases) -> Iterator[tuple[str, str, Floats]]:
    """Each number, and each state as 0 or 1, with NaN at a gap."""
    network = sample.contrast.network
    for v, name in zip(sample.covariates, sample.contrast.names(sample.covariates), strict=True):
        if any(name == own.axis.name for own in sample.groupings):
            continue
        values = np.where(cases.codes[v] == GAP, np.nan, cases.values(network._graph, v))
        states = network.declared_states.get(name, ())
        if not states:
            yield name, "", values
        for code in range(len(states) == 2, len(states)):
            yield name, states[code], np.where(np.isnan(values), np.nan, values == code)


def _shares(weights: Floats) -> Floats:
    return weights / weights.sum(axis=1, keepdims=True)


def _far_from_doses(weighting: Weighting, rows: Ints) -> Bools:
    sample = weighting.sample
    contrast = sample.contrast
    cases = sample.first.cases
    columns = np.array(
        [np.ones(len(cases)), *(values for _, _, values in covariate_columns(sample, cases))]
    ).T[rows]
    doses = cases.values(contrast.network._graph, contrast.treatment)[rows]
    weights = arm_frequencies(sample).sum(axis=0)[rows]
    roots = np.sqrt(weights)
    columns = np.nan_to_num(columns)
    predicted = columns @ np.linalg.lstsq(columns * roots[:, None], np.nan_to_num(doses) * roots)[0]
    sd = np.sqrt(np.average(np.nan_to_num(doses - predicted) ** 2, weights=weights))
    return np.abs(predicted[:, None] - contrast.doses).max(axis=1) > _FAR_DOSE * sd


def _beyond_the_data(sample: Sample) -> Iterator[str]:
    contrast = sample.contrast
    cases = sample.cases
    asked = {v: [point] for v, point in sample.points.items()}
    for v, values in (asked | ({contrast.treatment: contrast.doses} if contrast.is_dose else {})).items():
        seen = cases.values(contrast.network._graph, v)[(cases.codes[v] != GAP) & ~sample.is_target]
        if len(seen) and not seen.min() <= min(values) <= max(values) <= seen.max():
            yield (
                f"The cases have {contrast.names([v])[0]} from {seen.min():g} to {seen.max():g} only, so the "
                "effect is an extrapolation."
            )
