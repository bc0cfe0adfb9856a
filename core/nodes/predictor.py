"""The one predictor, which every regression shares: a sum of terms, and of blocks with learned scales.

For y on "age", "s(age)" and the grouping "clinic", it is

    η = intercept + slope · age + Σ_j bend_j · column_j(age) + effect[clinic]

The first two are `Terms`. The bends are one `Block` and the clinics' effects another. A grouping that is not
among the family's parents stands for a *new* group: its block has a scale and no effects, and adds a normal
variable to η. The groups' levels of some parents may be a block too (`learning/levels.py`). A category
with k states has k − 1 *lines* of all this, and any other response has one.

Its *columns* are one array: the terms', those of the blocks, the log of any exposure, and the groups' codes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.errors import DirinetError
from dirinet.core.labels import find, position
from dirinet.core.nodes.base import Axis, FamilyValues, Node, Scale, checked_names, checked_priors
from dirinet.core.nodes.smooths import Smooth, knots_for
from dirinet.core.nodes.terms import Terms, contrasts, inside, logged_in, parse_term, terms_within

_NORMAL_QUARTILES = 1.349
_HEAVY_TAILS = 1.5
"""A number whose sd is this many times what its quartiles suggest is scaled by them."""
_NEAR_ZERO = 2.0
"""A number whose centre is within this many spreads of 0 has its groups' slopes turn about 0."""


@dataclass(frozen=True, repr=False)
class Additive(Node):
    """A node with a predictor.

    Parameters
    ----------
    terms
        What to add to the main effects: interactions "a:b", powers "a^2", smooth curves "s(a)", a slope for
        each group "a:clinic", or "auto" for those that the data supports. "log(a)" takes the place of a.
    priors
        (mean, sd) in the data's units, by the name of a coefficient. The others are weak on the data's scale.
    groups
        The groupings that have effects on it. By default they are the model's.
    within
        Whether the groups' effects may go with their levels of the parents, so that slopes rest on
        differences within groups. By default they may over time, with "auto", and where the data shows it.
    knots, scales
        By parent: those of its curve, and the (centre, spread) that its prior refers to if its tails are
        heavy. The first fit fixes them.
    levels
        By grouping and parent, those levels. Each fit finds them anew.
    """

    terms: Any = ()
    priors: Any = field(default_factory=dict, kw_only=True)
    groups: Any = field(default=None, kw_only=True)
    within: bool | None = field(default=None, kw_only=True)
    knots: Any = field(default_factory=dict, kw_only=True)
    scales: Any = field(default_factory=dict, kw_only=True)
    levels: Any = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", checked_names(self.terms, "terms"))
        if self.groups is not None:
            object.__setattr__(self, "groups", checked_names(self.groups, "groups"))
        if self.within not in (None, True, False):
            raise DirinetError(f"`within` must be True or False, not {self.within!r:.60}.")
        for option, example in (("priors", "(0, 0.1)"), ("knots", "[20, 40, 60]"), ("scales", "(40, 12)")):
            object.__setattr__(
                self, option, checked_priors(getattr(self, option), f'{{"age": {example}}}', option)
            )
        levels = {
            g: checked_priors(own, '{"age": [-1, 1]}', "levels") for g, own in dict(self.levels).items()
        }
        object.__setattr__(self, "levels", levels)
        if any(len(own) < 3 or np.diff(own).min() <= 0 for own in self.knots.values()):
            raise DirinetError("A curve's `knots` must be three or more increasing numbers.")
        if any(len(own) != 2 or own[1] <= 0 for own in self.scales.values()):
            raise DirinetError("Each of a node's `scales` is (centre, spread), with a spread above 0.")

    def logged(self, parents: Sequence[str]) -> list[str]:
        return logged_in(self.terms, parents)

    def has_blocks(self, parents: Sequence[str]) -> bool:
        return bool(self.groups) or any(inside("s", term) for term in self.terms if term not in parents)

    @property
    def unsettled(self) -> Node:
        return replace(self, knots={}, scales={}, levels={})

    def for_parents(self, parents: Sequence[str]) -> Node:
        return type(self)(terms=terms_within(self.terms, parents))


class Block(NamedTuple):
    """Effects that share a learned scale. They have the shape (lines, columns, groups)."""

    label: str
    rows: slice
    """Its columns."""
    grouping: str = ""
    groups: Sequence[str] = ("",)
    """Empty for a new group. A curve has one."""
    unit: float = 1.0
    """Of its columns, in the data's units."""

    @property
    def n_columns(self) -> int:
        return self.rows.stop - self.rows.start


class Predictor:
    def __init__(self, node: Additive, name: str, axes: Sequence[Axis], exposure: str | None = None) -> None:
        names = [axis.name for axis in axes[:-1]]
        groupings = node.groups or ()
        self.exposure = None if exposure is None else position(exposure, names, f"a parent of {name!r}")
        self.coded = {grouping: names.index(grouping) for grouping in groupings if grouping in names}
        members = [at for at in range(len(names)) if at != self.exposure and names[at] not in groupings]
        self.axes = [axis._replace(scale=Scale(*node.scales.get(axis.name, axis.scale))) for axis in axes]

        def member(text: str, term: str) -> int:
            what = f"a parent that has a term in {name!r}, so it cannot be in {term!r}"
            return members[position(text, [names[at] for at in members], what)]

        plain = list[str]()
        self.curves = dict[int, Smooth]()
        self.slopes = dict[str, tuple[int, str]]()
        for term in node.terms:
            factors = parse_term(term, names)
            grouped = [groupings[at] for text, _ in factors if (at := find(text, groupings)) is not None]
            if term not in names and len(factors) == 1 and (curved := inside("s", term)):
                if axes[at := member(curved, term)].states:
                    raise DirinetError(
                        f"{curved!r} is categorical, so {name!r} cannot have the curve {term!r}."
                    )
                self.curves[at] = Smooth(
                    np.array(node.knots.get(names[at]) or knots_for(np.zeros(0), axes[at].scale))
                )
            elif not grouped:
                plain.append(term)
            elif len(factors) == 2 and len(grouped) == 1 and factors[0][1] == factors[1][1] == 1:
                (other,) = (text for text, _ in factors if find(text, groupings) is None)
                self.slopes[term] = member(other, term), grouped[0]
            else:
                raise DirinetError(f'A slope for each group is written as "age:{grouped[0]}", not {term!r}.')
        self.terms = Terms(name, self.axes, members, plain)

        def groups_of(grouping: str) -> Sequence[str]:
            return axes[self.coded[grouping]].states if grouping in self.coded else ()

        self.blocks = list[Block]()
        row = self.terms.size
        for at, curve in self.curves.items():
            self.blocks.append(Block(f"s({names[at]})", slice(row, row := row + curve.size)))
        for at, grouping in self.slopes.values():
            rows = slice(row, row := row + max(len(axes[at].states) - 1, not axes[at].states))
            unit = 1.0 if axes[at].states else self.axes[at].scale.spread
            self.blocks.append(Block(f"{names[at]}:{grouping}", rows, grouping, groups_of(grouping), unit))
        self.blocks[len(self.curves) : len(self.curves)] = (
            Block(g, slice(0, 1), g, groups_of(g)) for g in groupings
        )
        self.levels = {
            g: np.concatenate([*own.values()]).reshape(-1, len(groups_of(g)))
            for g, own in node.levels.items()
            if g in self.coded
        }
        for g, own in self.levels.items():
            self.blocks.append(Block(f"levels({g})", slice(row, row := row + len(own))))
        self.offset_row = row
        self.code_rows = {
            grouping: at for at, grouping in enumerate(self.coded, row + (exposure is not None))
        }
        self.new = [at for at, block in enumerate(self.blocks) if not block.groups]

    def columns(self, values: FamilyValues) -> Floats:
        """(columns, settings, cases, draws)"""
        parts = [
            self.terms.columns(values),
            *(curve.columns(values[at]) for at, curve in self.curves.items()),
        ]
        for at, _ in self.slopes.values():
            if states := self.axes[at].states:
                parts.append(contrasts(len(states)).T[:, values[at]])
            else:
                centre, spread = self.pivot(at)
                parts.append((values[at][None] - centre) / spread)
        parts += [own[:, values[self.coded[g]]] for g, own in self.levels.items()]
        if self.exposure is not None:
            parts.append(self.axes[self.exposure].logs(values[self.exposure])[None])
        parts += [values[at][None] for at in self.coded.values()]
        if len(parts) == 1:
            return parts[0]
        shape = np.broadcast_shapes(*(part.shape[1:] for part in parts))
        return np.concatenate([np.broadcast_to(part, (len(part), *shape)) for part in parts], dtype=float)

    def pivot(self, member: int) -> Scale:
        """Of a number whose slope differs by group."""
        centre, spread = self.axes[member].scale
        return Scale(centre * (abs(centre) > _NEAR_ZERO * spread), spread)

    def codes(self, block: Block, columns: Floats) -> Ints:
        return columns[self.code_rows[block.grouping]].astype(np.intp)

    def settled(self, node: Additive, numbers: Sequence[Floats]) -> Node:
        knots = {self.axes[at].name: knots_for(numbers[at], self.axes[at].scale) for at in self.curves}
        scales = {}
        for at in {at for term in self.terms.terms for at, _ in term} - self.terms.logged.keys():
            quartiles = np.quantile(numbers[at], [0.25, 0.5, 0.75]) if len(numbers[at]) else np.zeros(3)
            if scale := heavy_tailed_scale(quartiles, self.axes[at].scale.spread):
                scales[self.axes[at].name] = scale
        return replace(node, knots=knots | node.knots, scales=scales | node.scales)


def heavy_tailed_scale(quartiles: Floats, sd: float) -> tuple[float, float] | None:
    """A centre and a spread from the quartiles, if the tails are heavy."""
    low, median, high = quartiles.tolist()
    spread = (high - low) / _NORMAL_QUARTILES
    return (median, spread) if 0 < _HEAVY_TAILS * spread < sd else None
