"""The verdict on the prior's influence, from an answer under several priors."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from dirinet.checks.doubts import Doubts
from dirinet.checks.identification import Identified
from dirinet.checks.prior.other_priors import distance
from dirinet.checks.prior.pull import no_effect
from dirinet.core.arrays import Floats
from dirinet.core.errors import listing
from dirinet.core.validate import interval_tails
from dirinet.questions.answers import SHARE_THAT_DECIDES, Expression, quantiles_of
from dirinet.questions.question import Values

_SOME, _MUCH, _OVERWHELMING = 0.2, 0.4, 0.7
"""Kolmogorov distances: those of normal curves about ½, 1 and 2 standard deviations apart."""
_MATERIAL_SHIFT, _MATERIAL_WIDENING = 1.25, 2.0
"""The least ratios of two medians, and of two intervals' widths, that could change a conclusion."""
_ENOUGH_DRAWS = 1_000


class UnderPrior(NamedTuple):
    """The answer under one prior."""

    prior: str
    predictive: float
    median: float
    lower: float
    upper: float
    distance: float
    """From the answer under the fitted prior."""


class Influence(NamedTuple):
    lines: list[UnderPrior]
    """The fitted prior's first."""
    prob: float
    verdict: str
    furthest: tuple[UnderPrior, UnderPrior]
    """The two lines that differ most."""
    reason: str
    """Why the prior decides the answer however well the lines agree, if it does."""
    notes: tuple[str, ...]


def influence_of(
    expression: Expression, results: Sequence[tuple[str, Values, bool]], prob: float, doubts: Doubts
) -> Influence:
    """`results` has each prior's name, its answer, and whether its chains mixed; the fitted prior first."""
    draws: list[Floats] = [values.draws for _, values, _ in results]
    lines = [
        UnderPrior(
            name,
            v.predictive,
            *quantiles_of(v.draws, 0.5, *interval_tails(prob)),
            distance(v.draws, draws[0]),
        )  # type: ignore[call-arg]
        for name, v, _ in results
    ]
    null = no_effect(expression)
    pairs = []
    for i, j in itertools.combinations(range(len(lines)), 2):
        apart = distance(draws[i], draws[j])
        pairs.append(
            (apart >= (_MUCH if _is_material(lines[i], lines[j], null) else _OVERWHELMING), apart, i, j)
        )
    is_decisive, apart, i, j = max(pairs, key=lambda pair: pair[:2], default=(False, 0.0, 0, 0))
    reason = ""
    if (share := results[0][1].prior_share) >= SHARE_THAT_DECIDES:
        reason = f"{share:.0%} of it rests on rows with no data"
    elif doubts.identified is not Identified.YES:
        reason = "the data alone cannot identify it"
    verdict = (
        "decisive" if is_decisive or reason else "some" if apart >= _SOME or doubts.is_pulled else "little"
    )
    notes = []
    if poor := [name for name, _, converged in results if not converged]:
        notes.append(f"The sampler did not converge under {listing(poor)}, so those lines are rough.")
    if (fewest := min(map(len, draws))) < _ENOUGH_DRAWS:
        notes.append(f"With only {fewest:,} draws, Monte Carlo error adds to the distances.")
    return Influence(lines, prob, verdict, (lines[i], lines[j]), reason, tuple(notes))


def _is_material(first: UnderPrior, second: UnderPrior, null: float | None) -> bool:
    """Narrow intervals can be a standard deviation apart and still say the same, so size counts too."""
    if null is not None and (first.lower <= null <= first.upper) != (second.lower <= null <= second.upper):
        return True
    sizes = [
        (first.median, second.median, _MATERIAL_SHIFT),
        (first.upper - first.lower, second.upper - second.lower, _MATERIAL_WIDENING),
    ]
    if min(first.lower, second.lower) >= 0 and max(first.upper, second.upper) <= 1:
        sizes.append((1 - first.median, 1 - second.median, _MATERIAL_SHIFT))
    return any(a * b < 0 or max(abs(a), abs(b)) > ratio * min(abs(a), abs(b)) for a, b, ratio in sizes)
