"""Groups whose effects go with their levels of a parent: clinics that treat more have sicker patients.

Effects that were taken as independent of the parents would pass that on to the parent's slope. So an effect
is a regression on the group's *level* of the parent, plus a normal part (Mundlak, 1978), and the slope then
rests on differences within groups.

A level is the group's mean. Over time, a parent may be one that the child feeds back into, and its mean then
holds the child's own noise. Its level is then its effect, as its own family's cases show it. With normal
variables, that is how two families with correlated effects factorise, given the other's slopes. Those are
held at their mode, and are found by going round the families.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import compress
from typing import Any, cast

import numpy as np

from dirinet.core.arrays import Floats, starts_of
from dirinet.core.data.cases import GAP, Cases, complete_values, family_places
from dirinet.core.data.survey_weights import design_effect
from dirinet.core.network.base import Model
from dirinet.core.network.graphs import reached
from dirinet.core.network.model import Network
from dirinet.core.nodes.newton import Laplace, laplace
from dirinet.core.nodes.predicted import Predicted
from dirinet.core.nodes.terms import contrasts
from dirinet.engine.data.groups import SLIGHT, share_within
from dirinet.learning.choice import settled

type Levels = dict[tuple[str, str], Floats]
"""By grouping and parent: (columns, groups)."""

_MATTERS = 0.5
"""How far a parent's levels must move some slope, in its sd, for a node that does not ask for them."""
_SHOWN, _CLEAR = 0.05, 0.001
"""The p-value that they need too; and that at which they are needed anyway, to predict new groups."""
_HARDLY = 0.05
"""With less of its variance within groups, a parent counts as constant, or its slope would rest on little."""
_ROUNDS = 6
_NEGLIGIBLE = 1e-6


def with_levels[M: Model](model: M, cases: Cases) -> M:
    """For a model whose groupings are variables."""
    families = {name: _Family(model, cases, name) for name in model.nodes if model._groups_of(name)}
    levels = {name: family.apart(family.means) for name, family in families.items()}
    for name, family in families.items():
        if family.node.node.within is None and isinstance(model, Network):
            levels[name] = family.needed(levels[name])
    loops = {name: own for name, family in families.items() if (own := family.means.keys() & family.fed_back)}
    for _ in range(_ROUNDS):
        for name, keys in loops.items():
            found = families[name].means | {
                (grouping, parent): families[parent].effects(grouping, levels[parent])
                if grouping in model._groups_of(parent)
                else np.zeros((0, 0))
                for grouping, parent in keys
            }
            levels[name] = families[name].apart(found)
    nodes = {name: families[name].node_with(own) for name, own in levels.items() if own}
    return model.replace(nodes={**model.nodes, **nodes}) if nodes else model


class _Family:
    def __init__(self, model: Model, cases: Cases, name: str) -> None:
        self.model = model
        self.node = cast(Predicted, model._bound(name))
        family = list(model._family).index(name)
        complete, self.values = complete_values(model._graph, family, cases)
        self.weights = cases.frequencies[complete]
        self.means: Levels = {}
        self.constants = dict[str, list[Floats]]()
        """By grouping: the columns of the parents that do not vary within its groups."""
        places = family_places(model._graph, family, cases)
        for grouping in self.node.predictor.coded:
            size = len(model._states_of(grouping))
            self.constants[grouping] = [np.ones((1, size))]
            for parent, groups, columns, weights in self._parents(cases, places, grouping):
                totals = np.array([np.bincount(groups, weights * own, size) for own in columns])
                with np.errstate(invalid="ignore"):
                    means = totals.reshape(-1, size) / np.bincount(groups, weights, size)
                if not len(groups) or (share_within(columns, groups, weights) < _HARDLY).all():
                    self.constants[grouping].append(np.nan_to_num(means))
                elif (
                    parent != self.node.child.variable
                    and self.node.node.within is not False
                    and any(design_effect(own, weights, groups) > SLIGHT for own in columns)
                ):
                    self.means.setdefault((grouping, parent), means)
        followers = _followers(model, self.node.child.variable)
        self.fed_back = {key for key in self.means if key[1] in followers}
        self._start: Floats | None = None

    def _parents(self, cases: Cases, places: list[Any], grouping: str) -> Iterator[tuple[str, Any, Any, Any]]:
        """Each that has a slope; and where it is seen, the groups, its columns and the weights."""
        model = self.model
        terms = self.node.terms
        groups = cases.codes[model._position(grouping)][places[self.node.predictor.coded[grouping]]]
        for ((at, _),) in (term for term in terms.terms if len(term) == 1 and term[0][1] == 1):
            axis = terms.axes[at]
            v = model._position(axis.variable)
            seen = cases.codes[v][places[at]] != GAP
            own = cases.values(model._graph, v)[places[at]][seen]
            if axis.states:
                columns = contrasts(len(axis.states)).T[:, own]
            else:
                columns = axis.standardised(np.log(own) if at in terms.logged else own)[None]
            yield axis.variable, groups[seen], columns, cases.frequencies[places[-1]][seen]

    def apart(self, levels: Levels) -> Levels:
        """Standardised, and with what the constant parents explain taken out, so that their coefficients keep
        their meaning. A group that never shows the parent gets 0."""
        found: Levels = {}
        for (grouping, parent), own in levels.items():
            seen = np.isfinite(own).all(axis=0)
            if not (own.size and seen.any()):
                continue
            constants = np.vstack(self.constants[grouping])[:, seen].T
            left = np.zeros(own.shape)
            left[:, seen] = own[:, seen] - (constants @ np.linalg.lstsq(constants, own[:, seen].T)[0]).T
            if (varies := left.std(axis=1) > _NEGLIGIBLE).any():
                found[grouping, parent] = left[varies] / left[varies].std(axis=1, keepdims=True)
        return found

    def node_with(self, levels: Levels) -> Any:
        nested = dict[str, dict[str, Floats]]()
        for (grouping, parent), own in levels.items():
            nested.setdefault(grouping, {})[parent] = own.ravel()
        return replace(self.node.node, levels=nested)

    def _fit(self, levels: Levels) -> tuple[Predicted, Laplace]:
        """To the complete cases. The levels' scales stay at 1, so that their slopes are hardly shrunk."""
        bound = self.node_with(levels).bind(self.node.name, self.node.axes)
        node = cast(Predicted, settled(bound, self.values))
        statistics = node.statistics(node.design(self.values), self.weights[None])
        moves = np.arange(len(node.prior.blocks)) < len(self.node.prior.blocks)
        start = node.prior.centre
        start[node.prior.scales][~moves] = 0
        is_warm = self._start is not None and len(self._start) == len(start)
        fit = laplace(node, statistics, cast(Floats, self._start) if is_warm else start, moves_scales=moves)
        self._start = fit.centre
        return node, fit

    def needed(self, levels: Levels) -> Levels:
        """Those that the cases show to go with the effects (Hausman, 1978)."""
        from scipy.special import chdtrc

        if not (levels and len(self.weights)):
            return {}
        node, fit = self._fit(levels)
        slopes = fit.root.of_head[:, np.flatnonzero(~node.is_intercept)]
        places = np.hstack([np.r_[own].reshape(node.shape[0], -1) for own in node.level_places.values()])

        def is_needed(own: Any) -> bool:
            root = fit.root.of_head[:, own.ravel()]
            found = fit.centre[own.ravel()]
            pull = np.linalg.solve(root.T @ root, found)
            shifts = slopes.T @ root @ pull / np.linalg.norm(slopes, axis=0)
            return chdtrc(len(found), found @ pull) < (_SHOWN if np.abs(shifts).max() > _MATTERS else _CLEAR)

        each = np.split(places, starts_of(list(map(len, levels.values())))[1:-1], axis=1)
        return dict(compress(levels.items(), map(is_needed, each)))

    def effects(self, grouping: str, levels: Levels) -> Floats:
        """(lines, groups) as this family's cases alone show them, with nothing borrowed from its `levels`."""
        node, fit = self._fit(levels)
        places = node.prior.blocks[[block.label for block in node.predictor.blocks].index(grouping)]
        found = fit.centre[places].reshape(node.shape[0], -1)
        if grouping not in node.level_places:
            return found
        of_cases = 1 - fit.shares[np.r_[places] - node.prior.scales.stop].reshape(found.shape)
        slopes = fit.centre[node.level_places[grouping]].reshape(len(found), -1)
        return found + of_cases * (slopes @ node.predictor.levels[grouping])


def folded(
    model: Model, cases: Cases, node: Predicted, draws: Floats, known: Collection[str], only_observes: bool
) -> Floats:
    """A node's `draws`, with what the levels explain moved into its other parameters.

    For a grouping that is `known`, that is part of each group's effect. A new group's levels are unknown.
    They are a regression on those of the node's terms that tell of them, L = B x + e, whose B and Var e have
    the usual posterior from the fitted groups. With slopes γ on the levels, the terms gain γ B, and the
    effects' variance γ Var(e) γ′. What is constant within groups always tells of them. The other terms do
    where a question `only_observes`, and are no decisions or their results.
    """
    shape = draws.shape
    draws = draws.reshape(len(draws), -1).copy()
    complete, values = complete_values(model._graph, list(model._family).index(node.name), cases)
    weights = cases.frequencies[complete]
    columns = node.terms.columns(values)[:, 0, :, 0]
    decided = set[str]().union(*(_followers(model, name) for name in model.decisions))
    is_decided = [any(node.axes[at].variable in decided for at, _ in own) for own in node.terms._columns]
    rng = np.random.RandomState(node.size)  # its stream is frozen, so a stored fit always opens alike
    for grouping, places in node.level_places.items():
        levels = node.predictor.levels[grouping]
        slopes = draws[places].reshape(node.shape[0], len(levels), -1)
        block = [own.label for own in node.predictor.blocks].index(grouping)
        if grouping in known:
            explained = np.einsum("lkd,kg->lgd", slopes, levels)
            draws[node.prior.blocks[block]] += explained.reshape(-1, draws.shape[1])
        groups = values[node.predictor.coded[grouping]].ravel()
        is_constant = share_within(columns, groups, weights) < _HARDLY
        tells = is_constant | (only_observes & ~np.array(is_decided))
        roots = np.sqrt(weights / np.bincount(groups, weights)[groups])
        x = columns[tells] * roots
        inverse = np.linalg.pinv(x)
        left = levels[:, groups] * roots
        fit = left @ inverse
        left -= fit @ x
        freedom = max(len(np.unique(groups)) - np.linalg.matrix_rank(columns[is_constant]), 1)
        errors = np.einsum("jk,lkd->ljd", np.linalg.qr(left.T, "r"), slopes)
        errors /= np.sqrt(rng.chisquare(freedom, draws.shape[1]))
        variance = np.einsum("lm,ljd,mjd->d", node.prior.between_lines, errors, errors) / len(errors)
        scale = node.prior.scales.start + block
        draws[scale] = np.log(np.exp(2 * draws[scale]) + variance) / 2
        if grouping not in known:
            root = np.linalg.qr(inverse, "r")
            noise = root.T @ rng.standard_normal((errors.shape[1], len(root), draws.shape[1]))
            shifts = np.zeros((len(slopes), len(columns), draws.shape[1]))
            shifts[:, tells] = np.einsum("lkd,kt->ltd", slopes, fit) + np.einsum(
                "ljd,jtd->ltd", errors, noise
            )
            node.add_to_terms(draws, shifts)
    return draws.reshape(shape)


def _followers(model: Model, name: str) -> set[str]:
    """The variables that this one leads to, at any lag."""
    arcs = [(p.variable, child) for child, family in model._last_families.items() for p in family.parents]
    return reached([name], lambda own: (child for parent, child in arcs if parent == own))
