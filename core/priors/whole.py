"""Priors for a whole network, as users write them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network
from dirinet.core.network.row_priors import (
    Dirichlet,
    Hierarchical,
    KnownRows,
    checked_overrides,
    for_each_row,
    probabilities,
)
from dirinet.core.validate import positive


@dataclass(frozen=True)
class Uniform:
    """Every exponent is 1: all rows of probabilities are equally likely."""

    def __str__(self) -> str:
        return "Uniform"


@dataclass(frozen=True)
class Jeffreys:
    """Every exponent is ½."""

    def __str__(self) -> str:
        return "Jeffreys"


@dataclass(frozen=True)
class BDeu:
    """Each table is worth `ess` cases, spread evenly: every exponent is ess / (rows × states)."""

    ess: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "ess", positive(self.ess, "BDeu's ess"))

    def __str__(self) -> str:
        return f"BDeu({self.ess:g})"


@dataclass(frozen=True)
class _FromNetwork:
    network: Network
    ess: float

    def __post_init__(self) -> None:
        name = type(self).__name__
        if not (isinstance(self.network, Network) and self.network.tables):
            raise DirinetError(
                f"{name} needs a Network that has tables, such as `read_network` gives, "
                f"not {self.network!r:.80}."
            )
        object.__setattr__(self, "ess", positive(self.ess, f"{name}'s ess"))

    def __str__(self) -> str:
        return f"{type(self).__name__}({self.ess:g})"


class BDe(_FromNetwork):
    """As if `ess` cases had been drawn from `network`: the exponents are ess · P₀(x,u).

    Where P₀(u) = 0 the row is fixed at P₀(x|u). The prior network may have other arcs than the model.
    """


class Expert(_FromNetwork, KnownRows):
    """Each row of `network` is worth `ess` cases: the exponents are ess · P₀(x|u).

    It serves for a whole network, or for one variable. There, that variable's own probabilities may take the
    place of the network: `Prior(Uniform(), {"S": Expert([[0.9, 0.1], [0.2, 0.8]], 20)})`.
    """

    def __post_init__(self) -> None:
        if isinstance(self.network, str) or not isinstance(self.network, Iterable):
            super().__post_init__()
            return
        rows = for_each_row(self.network, lambda row: probabilities(row, "Expert's probabilities"))
        object.__setattr__(self, "network", rows)
        object.__setattr__(self, "ess", positive(self.ess, "Expert's ess"))


type WholePrior = Uniform | Jeffreys | BDeu | BDe | Expert | Dirichlet | Hierarchical


@dataclass(frozen=True)
class Prior:
    """A whole-network prior, with tables or rows overridden by name.

    `Prior(BDeu(1), {"S": Dirichlet(2), "S | H=T": Fixed([0.1, 0.9])})`. Where keys overlap, the one that
    names more parents wins, and then the later one. With no `default`, the other tables have `fit`'s.
    """

    default: Any = None
    overrides: Mapping[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        base = as_prior(self.default) if isinstance(self.default, Prior) else None
        default = base.default if base else self.default
        is_even = isinstance(default, Dirichlet) and isinstance(default.alpha, float)
        is_network = isinstance(default, BDe | Expert) and isinstance(default.network, Network)
        if not (
            is_even or is_network or isinstance(default, Uniform | Jeffreys | BDeu | Hierarchical | None)
        ):
            raise DirinetError(
                "A prior for a whole network is Uniform(), Jeffreys(), BDeu(ess), BDe(network, ess), "
                f"Expert(network, ess), Hierarchical() or Dirichlet(one number), not {default!r:.80}. "
                'Give priors for tables as Prior(Uniform(), {"S": Dirichlet([1, 3])}).'
            )
        object.__setattr__(self, "default", default)
        overrides = {**(base.overrides if base else {}), **checked_overrides(self.overrides)}
        object.__setattr__(self, "overrides", overrides)

    def __str__(self) -> str:
        name = f"Dirichlet({self.default.alpha:g})" if isinstance(self.default, Dirichlet) else self.default
        name = name or Uniform()
        return f"{name}, with some tables or rows set by name" if self.overrides else str(name)


def as_prior(prior: Any) -> Prior:
    """Any `prior=` argument as a `Prior`."""
    return prior if isinstance(prior, Prior) else Prior(prior)
