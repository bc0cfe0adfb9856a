"""A sampler's draws against a reference posterior, quantity by quantity."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dirinet.analytic.nodes import closed_forms_of
from dirinet.checks.computation import quantities as q
from dirinet.checks.computation.discrepancy import exact_sample, mean_errors, shape_errors, summarise
from dirinet.checks.computation.uniforms import through_marginal, through_ranks
from dirinet.core.arrays import Bools, Floats, log, log_sum_exp
from dirinet.core.progress import report_progress
from dirinet.engine.queries import Query
from dirinet.learning.exact import solution_of
from dirinet.posterior.blocks import Sample
from dirinet.posterior.solution import Solution

_BINS = 20


class Measures(NamedTuple):
    """One line for each quantity, along the first axis of every field."""

    names: np.ndarray
    kinds: np.ndarray
    is_exact: Bools
    """Whether the reference is the exact posterior, not another sampler."""
    mean: Floats
    sd: Floats
    reference_mean: Floats
    reference_sd: Floats
    mcse: Floats
    """The standard error of the difference between the two means."""
    errors: Floats
    """(quantities, aspects) in standard errors. That of the mean is NaN where no closed form gives it."""
    ess: Floats
    """The least effective size, in the draws or in those of the reference."""
    rhat: Floats
    histogram: Floats
    """(quantities, bins) the density of the draws' places in the reference, which should be flat at 1."""

    def take(self, chosen: np.ndarray) -> "Measures":
        return Measures(*(field[chosen] for field in self))


def joined(parts: list[Measures]) -> Measures:
    return Measures(*map(np.concatenate, zip(*parts, strict=True)))


class Reference:
    """A posterior to compare draws with: exact, except in any block that a sampler drew."""

    def __init__(self, solution: Solution, rng: np.random.Generator) -> None:
        blocks = [block.exact or block if isinstance(block, Sample) else block for block in solution.blocks]
        self.problem = solution.problem
        self.rng = rng
        self.solution = solution_of(
            self.problem, blocks, int(rng.integers(2**63)), solution.chains, solution.draws
        )
        """With its exact blocks as they were before any alignment."""
        self._orbits = q.orbits_of(self.problem)
        self._log_theta = q.with_labels_shuffled(self.problem, self.solution.log_theta(), rng)
        self._questions = q.questions_for(
            self.problem, self.problem.layout.theta_of(self._log_theta[:, 0]), rng
        )

    def compare(self, draws: Sample) -> Measures:
        """Measure `draws`, which hold all the unknowns."""
        chains = draws.log_theta.shape[1]
        log_theta = self.problem.points(draws.cells, draws.log_theta)
        log_theta = q.with_labels_shuffled(self.problem, log_theta, self.rng)
        theirs = self.solution.sampled.shared if self.solution.sampled else {}
        shared = [name for name in theirs if name in draws.shared]
        batches = zip(
            self._quantities(log_theta, {name: draws.shared[name] for name in shared}),
            self._quantities(self._log_theta, {name: theirs[name] for name in shared}),
            strict=True,
        )
        parts: list[Measures] = []
        for sampled, typical in batches:
            report_progress("Comparing", sum(len(part.names) for part in parts), len(draws.cells))
            parts += self._measure(sampled, typical, chains)
        return joined(parts)

    def _quantities(self, log_theta: Floats, shared: dict[str, Floats]) -> Iterator[q.Quantities]:
        yield from q.cell_quantities(self.problem, self._orbits, log_theta)
        yield from q.coefficient_quantities(self.problem, log_theta)
        if self._questions:
            yield q.prediction_quantities(self._questions, log_theta)
        yield q.likelihood_quantities(self.problem, log_theta)
        if shared:
            values = np.array([draws.ravel() for draws in shared.values()])
            yield q.Quantities(q.SHARED, list(shared), values, values)

    def _measure(self, sampled: q.Quantities, typical: q.Quantities, chains: int) -> Iterator[Measures]:
        if sampled.cells is None:
            exact = np.full(len(sampled.names), self.solution.sampled is None)
        else:
            exact = ~self.solution.from_draws[sampled.cells]
        closed = exact & (sampled.kind == q.CELL)
        if closed.any():
            yield self._by_marginals(_lines(sampled, closed), _lines(typical, closed), chains)
        if not closed.all():
            yield self._by_ranks(_lines(sampled, ~closed), _lines(typical, ~closed), chains, exact[~closed])

    def _by_marginals(self, sampled: q.Quantities, typical: q.Quantities, chains: int) -> Measures:
        assert sampled.cells is not None
        uniforms = np.empty(sampled.scores.shape)
        for i, marginal in enumerate(map(self.solution.marginal, sampled.cells.tolist())):
            assert marginal is not None
            uniforms[i] = through_marginal(marginal, sampled.scores[i], typical.scores[i], self.rng)
        sample = summarise(_by_chain(uniforms, chains), _by_chain(sampled.scores, chains))
        mean = self.solution.mean[sampled.cells]
        sd = np.sqrt(self.solution.variance[sampled.cells])
        deviations = sampled.values - mean[:, None]
        of_mean = mean_errors(deviations.mean(axis=1), sd, np.abs(deviations).max(axis=1), sample.ess)
        errors = np.vstack([of_mean, shape_errors(sample, exact_sample(len(mean)))]).T
        described = _described(sampled, np.ones(len(mean), bool))
        mcse = sd / np.sqrt(sample.ess)
        return Measures(*described, mean, sd, mcse, errors, sample.ess, sample.rhat, _histogram(uniforms))

    def _by_ranks(self, sampled: q.Quantities, typical: q.Quantities, chains: int, exact: Bools) -> Measures:
        pooled = through_ranks(np.hstack([sampled.scores, typical.scores]), self.rng)
        ours, theirs = np.split(pooled, [sampled.scores.shape[1]], axis=1)
        sample = summarise(_by_chain(ours, chains), _by_chain(sampled.scores, chains))
        other = summarise(*(_by_chain(lines, self.solution.chains) for lines in (theirs, typical.scores)))
        described = _described(sampled, exact)
        mean, sd = described[3:]
        other_mean, other_sd = _moments(typical.values)
        mcse = np.sqrt(sd**2 / sample.ess + other_sd**2 / other.ess)
        of_mean = np.full(len(sd), np.nan)
        if sampled.kind == q.PREDICTION:
            predictive = np.array([self._predictive(question) for question in self._questions])
            known = ~np.isnan(predictive)
            spread = np.maximum(sd, other_sd)
            # The variance is only estimated, so allow for rare values anywhere from 0 to 1.
            of_mean = mean_errors(mean - predictive, spread, np.ones(len(sd)), sample.ess)
            other_mean = np.where(known, predictive, other_mean)
            mcse = np.where(known, spread / np.sqrt(sample.ess), mcse)
        elif (summaries := self._closed_form(sampled)) is not None:
            other_mean, other_sd = summaries[:2]
            reach = np.abs(sampled.values - other_mean[:, None]).max(axis=1)
            mcse = other_sd / np.sqrt(sample.ess)
            of_mean = mean_errors(
                (mean - other_mean) / other_sd, np.ones(len(sd)), reach / other_sd, sample.ess
            )
        errors = np.vstack([of_mean, shape_errors(sample, other)]).T
        ess = np.minimum(sample.ess, other.ess)
        rhat = np.maximum(sample.rhat, other.rhat)
        return Measures(*described, other_mean, other_sd, mcse, errors, ess, rhat, _histogram(ours))

    def _closed_form(self, batch: q.Quantities) -> Floats | None:
        """The exact summaries of a node's coefficients, if it has them."""
        if batch.kind != q.COEFFICIENT or batch.cells is None:
            return None
        layout = self.problem.layout
        exact = self.solution.nodes
        if (at := layout.nodes_among(batch.cells)[0]) not in exact:
            return None
        return closed_forms_of(layout.nodes[at]).summaries(
            layout.nodes[at], exact[at].posterior, (0.025, 0.975)
        )

    def _predictive(self, question: Query) -> float:
        """E[P_θ(event)] in closed form, or NaN if that is out of reach."""
        terms = self.solution.term_means(question.cells, label_free=True)
        if terms is None or not terms.is_exact:
            return np.nan
        return float(np.exp(log_sum_exp(question.log_parts(terms[1])[0] + log(terms[0]))))


def _lines(batch: q.Quantities, chosen: Bools) -> q.Quantities:
    names = [name for name, kept in zip(batch.names, chosen, strict=True) if kept]
    cells = None if batch.cells is None else batch.cells[chosen]
    return q.Quantities(batch.kind, names, batch.values[chosen], batch.scores[chosen], cells)


def _described(batch: q.Quantities, exact: Bools) -> tuple[np.ndarray, np.ndarray, Bools, Floats, Floats]:
    kinds = np.full(len(batch.names), batch.kind, object)
    return np.array(batch.names, object), kinds, exact, *_moments(batch.values)


def _moments(values: Floats) -> tuple[Floats, Floats]:
    with np.errstate(invalid="ignore"):  # a faulty sampler may give the data a likelihood of 0
        return values.mean(axis=1), values.std(axis=1)


def _by_chain(lines: Floats, chains: int) -> Floats:
    return lines.reshape(len(lines), chains, -1)


def _histogram(uniforms: Floats) -> Floats:
    bins = np.clip(np.nan_to_num(uniforms) * _BINS, 0, _BINS - 1).astype(int)
    return np.array([np.bincount(line, minlength=_BINS) for line in bins]) * _BINS / uniforms.shape[1]
