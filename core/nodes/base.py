"""What every kind of node gives, so that the engine, EM and the samplers need to know no more of it.

A `Node` is what a user writes, such as `Gaussian(by="sex")`. Bound to a family whose states and scales are
known, it gives a `Distribution`, which turns parameters and the values of cases into log factors.

*Parameters* are unconstrained and on a standard scale, in arrays (size, draws). *Coefficients* are the same
information as users read it, in the data's units. *Values* are one array for each member of the family, the
child last: codes or numbers, with three axes that broadcast to (settings of the gaps, cases, draws).
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints
from dirinet.core.errors import DirinetError, listing, suggestion
from dirinet.core.labels import label, several
from dirinet.core.limits import enforce
from dirinet.core.states import States

type FamilyValues = Sequence[np.ndarray]
type Statistics = Any
"""All that the likelihood needs of some weighted cases. Those of two sets of cases add with `+`."""


class Scale(NamedTuple):
    """Where a numeric variable lies. It is fixed at the first fit, and the default priors refer to it."""

    centre: float = 0.0
    spread: float = 1.0


class Axis(NamedTuple):
    """One member of a family."""

    name: str
    states: States
    """Empty for a number."""
    variable: str
    """Whose states these are. It differs from `name` at an earlier step, and where tables are tied."""
    scale: Scale = Scale()
    is_hidden: bool = False

    def standardised(self, numbers: Floats) -> Floats:
        return (numbers - self.scale.centre) / self.scale.spread

    @property
    def logged(self) -> "Axis":
        """Its logarithm, with the scale that a log-normal of this mean and sd has."""
        centre, spread = self.scale
        variance = math.log1p((spread / centre) ** 2) if centre > 0 else 1.0
        scale = Scale(math.log(centre) - variance / 2 if centre > 0 else 0.0, math.sqrt(variance))
        return self._replace(name=f"log({self.name})", scale=scale)

    def logs(self, numbers: Floats) -> Floats:
        if (numbers <= 0).any():
            raise DirinetError(
                f"{self.name!r} enters by its logarithm, but can be {np.nanmin(numbers):g}. It must be "
                "above 0; if it has a node of its own, make that LogNormal() or Gamma()."
            )
        return np.log(numbers)


class Label(NamedTuple):
    """The name of a coefficient: its term, and the states that it is for."""

    term: str
    given: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        given = ", ".join(f"{name}={state}" for name, state in self.given)
        return f"{self.term} | {given}" if given else self.term


class Residuals(NamedTuple):
    """Of a number, in standard deviations, up to a linear function of `columns` in each of the `groups`."""

    values: Floats
    columns: Floats
    groups: Ints
    weights: Floats
    """What a column of the predictor is multiplied by."""


class NodePosterior(Protocol):
    """A distribution over a node's parameters."""

    @property
    def centre(self) -> Floats:
        """(size,) a point in its middle."""

    def draws(self, rng: np.random.Generator, n: int) -> Floats:
        """(size, n)"""


class NodePrior(NodePosterior, Protocol):
    def with_strength(self, factor: float) -> "NodePrior":
        """The prior with the same centre that is worth `factor` times as many cases."""

    def log_density(self, parameters: Floats) -> tuple[float, Floats]:
        """With all its constants, and its gradient, at parameters of shape (size,)."""


@dataclass(frozen=True)
class Node(ABC):
    """How a variable depends on its parents, where that is not by a table."""

    tag: ClassVar[str]
    """Its name in files and on the command line."""
    statement: ClassVar[str]
    """The module that states it in PyMC; see `models/nodes.py`."""
    closed_forms: ClassVar[str] = ""
    """The module of its closed forms, if it has any; see `analytic/nodes.py`."""
    meaning: ClassVar[str]
    """How to read its coefficients, for a report. "{reference}" stands for the reference state."""
    is_numeric: ClassVar[bool] = False
    """Whether its variable is a number."""
    is_whole: ClassVar[bool] = False
    """Whether its numbers are whole."""
    values_needed: ClassVar[str] = "a finite number"
    in_logs: ClassVar[bool] = False
    """Whether its coefficients and closed forms are about the logarithm of its variable."""
    is_ordinal: ClassVar[bool] = False
    """Whether a parent moves all its cumulative log odds alike."""
    is_one_sided: ClassVar[bool] = False
    """Whether a parent can only add to the risk."""

    @abstractmethod
    def bind(self, name: str, axes: Sequence[Axis]) -> "Distribution": ...

    def allows(self, numbers: Floats) -> Bools:
        """Which of its variable's values are `values_needed`."""
        return np.isfinite(numbers)

    def logged(self, parents: Sequence[str]) -> list[str]:
        """The parents whose logarithm it takes."""
        return []

    def for_parents(self, parents: Sequence[str]) -> "Node":
        """This node for a family with only some of its parents, as at the first step of a sequence."""
        return self

    @property
    def unsettled(self) -> "Node":
        """This node without what a first fit takes from the data."""
        return self

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that differ from their defaults, as a model file holds them."""
        plain = type(self)()
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in given.items() if value != getattr(plain, name)}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.options.items())})"


class Distribution(ABC):
    """P(child | parents, parameters) for one family."""

    labels: list[Label]
    """Of the coefficients, of which there are as many as parameters."""
    prior: NodePrior
    no_statistics: Statistics = ()
    terms: Any = None
    """The `Terms` of its predictor, if its node has the option `terms`."""
    statement = ""
    """In place of its node's, where that kind has two distributions."""
    may_lack_terms = True
    """Whether its parents act through a predictor, which an interaction or a curve could improve."""
    group_terms: Sequence[str] = ()
    """Those of the option that give each group a slope."""

    def __init__(self, node: Node, name: str, axes: Sequence[Axis]) -> None:
        self.node = node
        self.name = name
        self.axes = tuple(axes)
        self.parents = self.axes[:-1]
        self.child = self.axes[-1]

    @cached_property
    def size(self) -> int:
        return len(self.labels)

    @property
    def has_sums(self) -> bool:
        """Whether its statistics have a fixed size. If not, its cases are kept."""
        return bool(self.node.closed_forms)

    @property
    def is_conjugate(self) -> bool:
        return self.has_sums

    def is_linear_in(self, unknown: Bools) -> bool:
        """Whether it is normal, with a `residual` that is linear in these members of its family."""
        return False

    @property
    def modelled(self) -> str:
        """What the coefficients speak of, where that is not plain."""
        return ""

    # The likelihood

    @abstractmethod
    def design(self, values: FamilyValues) -> Any:
        """Whatever can be worked out from the values alone, once, for the next two methods."""

    @abstractmethod
    def log_density(self, parameters: Floats, design: Any) -> Floats:
        """(settings, cases, draws) in the data's own units, with all constants."""

    @abstractmethod
    def statistics(self, design: Any, weights: Floats) -> Statistics:
        """For `weights` of shape (settings, cases)."""

    @abstractmethod
    def log_likelihood(self, parameters: Floats, statistics: Statistics) -> tuple[float, Floats]:
        """Σ weight · log density, and its gradient, at parameters of shape (size,)."""

    def add_log_density(self, parameters: Floats, design: Any, sums: Floats, places: Any) -> None:
        """To `sums[:, places]`, of which no place repeats. `sums` is contiguous."""
        sums[:, places] += self.log_density(parameters, design)

    def log_heights(self, points: Floats, statistics: Statistics) -> tuple[Floats, Floats]:
        """log prior + log-likelihood, and its gradients, at `points` of shape (chains, size)."""
        parts = [(*self.log_likelihood(own, statistics), *self.prior.log_density(own)) for own in points]
        likelihoods, slopes, priors, pulls = map(np.array, zip(*parts, strict=True))
        return likelihoods + priors, slopes + pulls

    def curvature(self, parameters: Floats, statistics: Statistics) -> Floats | None:
        """Minus the Hessian of `log_likelihood`, if this kind has a formula for it."""
        return None

    def rescaled(self, statistics: Statistics, axes: Sequence[Axis]) -> Statistics:
        """The statistics for the scales of other `axes`. A kind that standardises them overrides this."""
        return statistics

    # What it says of the child

    @abstractmethod
    def simulate(self, parameters: Floats, parents: FamilyValues, uniforms: Floats) -> Any:
        """Values of the child: its quantiles at these `uniforms`, which broadcast like the parents'
        values."""

    def moments(self, parameters: Floats, parents: FamilyValues) -> tuple[Floats, Floats]:
        """For a numeric child: its mean and standard deviation."""
        raise NotImplementedError

    @staticmethod
    def cdf(mean: Floats, sd: Floats, at: Any) -> Floats:
        """For a numeric child with these `moments`: P(child ≤ at)."""
        raise NotImplementedError

    def below(self, parameters: Floats, parents: FamilyValues, at: Any) -> Floats:
        """P(child ≤ at). A kind whose `moments` do not decide that overrides this."""
        return self.cdf(*self.moments(parameters, parents), at)

    # Parameters

    @abstractmethod
    def coefficients(self, parameters: Floats) -> Floats:
        """(size, draws), in the order of `labels`."""

    @abstractmethod
    def parameters(self, coefficients: Floats) -> Floats:
        """(size,) the inverse of `coefficients`. It is not finite where they are out of range."""

    @abstractmethod
    def prior_texts(self) -> list[str]:
        """Each coefficient's prior by itself, as a named distribution in the data's units."""

    def relabelling(self, variable: str, order: Ints) -> Floats | None:
        """The matrix that turns parameters into those for which state `order[i]` of `variable` is state `i`.

        None if the states play different parts in this kind of node.
        """
        return None

    def scattered(self, rng: np.random.Generator) -> Floats:
        """(size,) a start for a climb: random, but not far from the data."""
        return self.prior.centre + 0.5 * rng.standard_normal(self.size)

    def plain(self, statistics: Statistics) -> Floats | None:
        """(size,) a simpler fit, if that makes a better start for a mixture."""
        return None

    def settled(self, statistics: Statistics, numbers: Sequence[Floats]) -> Node:
        """The node with any part of its default prior that the first fit decides: from its complete cases,
        and each member's observed `numbers` if they are at hand."""
        return self.node

    def degenerate(self, parameters: Floats, statistics: Statistics) -> str:
        """Why these parameters, where the likelihood was climbed to, are no estimate. Empty if they are
        one."""
        return ""

    def notes(self, statistics: Statistics) -> list[str]:
        """Warnings about a posterior whose cases have these statistics."""
        return []

    @cached_property
    def variables(self) -> frozenset[str]:
        return frozenset(axis.variable for axis in self.axes)

    def by_coefficient(self, given: Mapping[str, Any]) -> dict[int, Any]:
        """What is `given` by label or by term. A whole label takes precedence."""
        placed = dict[int, Any]()
        for name in sorted(given, key=len):
            found = [i for i, own in enumerate(self.labels) if name in (str(own), own.term)]
            if not found:
                known = dict.fromkeys(text for own in self.labels for text in (own.term, str(own)))
                raise DirinetError(f"{name!r} is no coefficient of {self.name!r}. {suggestion(name, known)}")
            placed |= dict.fromkeys(found, given[name])
        return placed

    def afresh(self, **changes: Any) -> "Distribution":
        """This family with other options, and without the priors that were stated or any new groups."""
        if "priors" in self.node.options:
            changes["priors"] = {}
        if "groups" in self.node.options and not self.groupings:
            return self.without_groups(**changes)
        return replace(self.node, **changes).bind(self.name, self.axes)

    @property
    def groupings(self) -> list[int]:
        """The positions of the parents that are groupings."""
        named = self.node.options.get("groups") or ()
        return [at for at, axis in enumerate(self.parents) if axis.name in named]

    def without_groups(self, **changes: Any) -> "Distribution":
        terms = changes.get("terms", self.node.options.get("terms", ()))
        changes |= {"groups": (), "terms": [term for term in terms if term not in self.group_terms]}
        axes = [axis for at, axis in enumerate(self.axes) if at not in self.groupings]
        return replace(self.node, **changes).bind(self.name, axes)

    def refuse_numeric_parents(self, remedy: str) -> None:
        if numeric := [axis.name for axis in self.parents if not axis.states]:
            raise DirinetError(
                f"{self.name!r} is {type(self.node).__name__}, which takes categorical parents only, but "
                f"{listing(numeric)} is a number. {remedy}"
            )


class Settings:
    """The joint states of some categorical members of a family, numbered in C order."""

    def __init__(self, axes: Sequence[Axis], members: Sequence[int], name: str) -> None:
        self.axes = [axes[at] for at in members]
        self.members = list(members)
        self.shape = tuple(len(axis.states) for axis in self.axes)
        self.size = math.prod(self.shape)
        enforce("table_cells", 100 * self.size, f"The node {name!r}", "Give it fewer categorical parents.")

    def of(self, values: FamilyValues) -> Ints:
        setting = np.zeros((1, 1, 1), np.int64)
        for at, n_states in zip(self.members, self.shape, strict=True):
            setting = setting * n_states + values[at]
        return setting

    def occupied(self, values: FamilyValues) -> tuple[Ints, Ints]:
        """The settings that these cases have, and each case's place among them."""
        return np.unique(np.broadcast_to(self.of(values).ravel(), values[-1].size), return_inverse=True)

    def labels(self, terms: Sequence[str]) -> list[Label]:
        settings = itertools.product(*([(a.name, state) for state in a.states] for a in self.axes))
        return [Label(term, given) for given in settings for term in terms]

    def relabelling(self, variable: str, order: Ints) -> Floats:
        index = np.arange(self.size).reshape(self.shape)
        for at, axis in enumerate(self.axes):
            if axis.variable == variable:
                index = index.take(order, axis=at)
        return np.eye(self.size)[index.ravel()]


def at_settings(values: Floats, setting: Ints) -> Floats:
    """`values` (settings, draws) for each case's setting."""
    return values[setting[..., 0]] if setting.shape[-1] == 1 else values[setting, np.arange(values.shape[1])]


def checked_names(given: Any, argument: str) -> tuple[str, ...]:
    """The labels in a list, or the one that is given in its place."""
    if isinstance(given, Mapping):
        raise DirinetError(f"`{argument}` must be a list of names, not {given!r:.80}.")
    return tuple(dict.fromkeys(map(label, several(() if given is None else given))))


def checked_priors(given: Any, example: str, option: str = "priors") -> dict[str, tuple[float, ...]]:
    """Lists of finite numbers by the name of a coefficient."""
    try:
        priors = {
            str(name): tuple(np.atleast_1d(v).astype(float).tolist()) for name, v in dict(given).items()
        }
        if all(np.isfinite(values).all() for values in priors.values()):
            return priors
    except (TypeError, ValueError):
        pass
    raise DirinetError(f"`{option}` must be a dict of numbers by name, such as {example}, not {given!r:.80}.")
