"""The prior of rows that are pooled: each is Dirichlet about a regression on its parents.

    row u ~ Dirichlet(s · μ_u), where μ_u = softmax(intercept + the effects of u's states in each term)
    log s ~ Normal(log strength, spread²)
    softmax(intercept) ~ Dirichlet(1, …, 1)
    a term's effects ~ Normal(0, τ²), where τ² ~ InverseGamma(ν/2, ν·SCALE²/2) is the term's own

A term is one parent, or several that interact. With τ integrated out its effects are Student's t, so a small
effect shrinks and a large one stays. Effects are in orthonormal contrasts, so all states are treated alike.

A pool's *state* is log s, and then its coefficients (columns, states − 1), those of the intercept first.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, log_sum_exp, starts_of
from dirinet.core.nodes.terms import contrasts

type Parents = tuple[int, ...]

FREEDOM = 4.0
SCALE = 0.8
"""In log odds between two states of the child, for two states of a parent."""


@dataclass(frozen=True, eq=False)
class Pool:
    rows: Ints
    strength: float
    spread: float
    shape: tuple[int, ...]
    """Of their table."""
    settings: Ints
    """Their places in it."""
    terms: tuple[Parents, ...] = ()
    chooses_terms: bool = True
    """Whether each fit chooses them from its cases."""

    @cached_property
    def contrasts(self) -> Floats:
        """(states, states − 1) of the child."""
        return contrasts(self.shape[-1])

    @cached_property
    def term_starts(self) -> Ints:
        """Where each term's effects start in a state, and then the state's size."""
        return 1 + (self.shape[-1] - 1) * (1 + starts_of(list(map(self.width, self.terms))))

    @property
    def size(self) -> int:
        return int(self.term_starts[-1])

    def among(self, rows: Bools) -> "Pool":
        """With only those of its rows that are marked, among all the model's."""
        kept = rows[self.rows]
        return self if kept.all() else replace(self, rows=self.rows[kept], settings=self.settings[kept])

    def width(self, term: Parents) -> int:
        return math.prod(self.shape[at] - 1 for at in term)

    def columns(self, settings: Ints, terms: Sequence[Parents] | None = None) -> Floats:
        """(settings, columns) the intercept and the pool's own terms; or other `terms` alone."""
        codes = np.unravel_index(settings, self.shape[:-1]) if terms or self.terms else ()
        found = []
        for term in ((), *self.terms) if terms is None else terms:
            columns = np.full((len(settings), 1), 0.5 if term else 1.0)
            for at in term:
                own = 2 * contrasts(self.shape[at])[codes[at]]
                columns = (columns[:, :, None] * own[:, None]).reshape(
                    len(settings), columns.shape[1] * own.shape[1]
                )
            found.append(columns)
        return np.hstack(found)

    def exponents(self, states: Floats, settings: Ints) -> Floats:
        """(settings, states of the child, draws) s · μ, for `states` of shape (size, draws)."""
        columns = self.columns(settings)
        effects = self.contrasts @ states[1:].reshape(columns.shape[1], -1, states.shape[1])
        logits = np.tensordot(columns, effects, axes=1)
        shares = np.exp(logits - logits.max(axis=1, keepdims=True))
        return (shares * (np.exp(states[0]) / shares.sum(axis=1, keepdims=True))).clip(1e-250)

    def log_means(self, states: Floats) -> Floats:
        """(states of the child, draws) log softmax(intercept)."""
        logits = self.contrasts @ states[1 : self.shape[-1]]
        return logits - log_sum_exp(logits, axis=0)

    def state(self, log_strength: Floats, log_means: Floats, effects: Floats) -> Floats:
        return np.vstack([log_strength, 2 * self.contrasts.T @ log_means, effects])

    def relabelled(self, state: Floats, axis: int, order: Ints) -> Floats:
        """The state for the table whose `axis` is put in this `order`. It is a rotation, so as likely."""
        own = contrasts(self.shape[axis])
        blocks = np.split(state[1:], self.term_starts[:-1] - 1)
        for i, term in enumerate(((), *self.terms)):
            if axis in (axes := (*term, len(self.shape) - 1)):
                block = blocks[i].reshape([self.shape[at] - 1 for at in axes]).swapaxes(axes.index(axis), -1)
                blocks[i] = (2 * block @ own[order].T @ own).swapaxes(axes.index(axis), -1).ravel()
        return np.concatenate([state[:1], *blocks])

    def log_density(self, states: Floats) -> Floats:
        """(draws,) with all its constants."""
        n = self.shape[-1]
        level = (states[0] - math.log(self.strength)) / self.spread
        total = -(level**2) / 2 - math.log(self.spread * math.sqrt(2 * math.pi))
        total += self.log_means(states).sum(axis=0) + math.lgamma(n) + math.log(n / 2 ** (n - 1)) / 2
        for effects in np.split(states, self.term_starts[:-1])[1:]:
            power = (FREEDOM + len(effects)) / 2
            total += math.lgamma(power) - math.lgamma(FREEDOM / 2)
            total -= len(effects) / 2 * math.log(math.pi * FREEDOM * SCALE**2)
            total -= power * np.log1p((effects**2).sum(axis=0) / (FREEDOM * SCALE**2))
        return total

    def draws(self, rng: np.random.Generator, n: int) -> Floats:
        """(size, n)"""
        scales = SCALE * np.sqrt(FREEDOM / rng.chisquare(FREEDOM, (len(self.terms), n)))
        scales = scales.repeat(np.diff(self.term_starts), axis=0)
        return self.state(
            rng.normal(math.log(self.strength), self.spread, n),
            np.log(rng.standard_exponential((self.shape[-1], n))),
            scales * rng.standard_normal(scales.shape),
        )


def no_closed_form(what: str) -> str:
    remedy = "Fit with prior=Uniform() (--prior uniform)."
    return f"{what} under a Hierarchical prior, which thin tables have by default. {remedy}"
