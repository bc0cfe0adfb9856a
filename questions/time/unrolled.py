"""A network over time, written out up to one step, so that any question about a network can be put to it.

At that step a variable has its own name, and before it "lag(y)", "lag(y, 2)" and so on. The points are those
of the model over time: each copy of a variable reads the table or node of its step.
"""

from collections.abc import Iterator
from copy import copy as shallow_copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dirinet.core.arrays import Ints
from dirinet.core.data.cases import Cases
from dirinet.core.errors import DirinetError, LimitError
from dirinet.core.network.base import Model
from dirinet.core.network.families import STATIC, Family, Member
from dirinet.core.network.layout import Layout
from dirinet.core.network.model import Network
from dirinet.core.sequences.dynamic import Dynamic, lagged
from dirinet.core.validate import whole_number
from dirinet.engine.data.simulation import blank_cases

_MOST_STEPS = 200


class Unrolled(Network):
    def __init__(self, structure: Any, *, dynamic: Dynamic, step: int, **options: Any) -> None:
        self.dynamic = dynamic
        self.step = step
        self._origins = {name: (at, family) for name, at, family in _copies(dynamic, step)}
        super().__init__(structure, **options)

    @property
    def first_treated(self) -> int:
        """The step from which an intervention is kept up. With groups, the first values stand for a group's
        level, which no treatment changes, so they stay as they were."""
        return min(2 if self.dynamic.groups else 1, self.step)

    def variable_of(self, name: str) -> str:
        """In the model over time."""
        return self._origins[name][1].child.variable

    def family_of(self, name: str) -> str:
        return self._origins[name][1].name

    def _family_for(self, name: str) -> Family:
        """Its parents keep the names that its node knows them by. At the second step, lag(y) and first(y) are
        one variable. A twin's variable has primes, and so have those of its parents that have twins."""
        own = name if name in self._origins else name.rstrip("′")
        at, family = self._origins[own]
        copies = _parents(self.dynamic, self.step, at, family)
        twins = [copy + name.removeprefix(own) for copy in copies]
        parents = (
            Member(member.name, twin if twin in self._parents else copy)
            for member, copy, twin in zip(family.parents, copies, twins, strict=True)
        )
        return Family(name, tuple(parents), Member(name, name))

    def _kept_up[T](self, settings: dict[int, T]) -> dict[int, T]:
        """A variable that is set at the last step is set at the earlier ones too, unless they are named."""
        by_name = {self.variables[v]: value for v, value in settings.items()}
        earlier = {
            self._position(name): by_name[family.child.variable]
            for name, (at, family) in self._origins.items()
            if family.child.variable in by_name and at + 1 >= self.first_treated
        }
        return earlier | settings

    def cases(self, sequences: Cases) -> Cases:
        """One for each sequence. Steps past its end are gaps."""
        firsts = first_steps(sequences)
        lengths = np.diff(firsts, append=len(sequences))
        cases = blank_cases(self, len(firsts))
        marks = np.zeros(cases.codes.shape, bool)
        for name, (at, family) in self._origins.items():
            v = self._position(name)
            source = self.dynamic._position(family.child.variable)
            reached = np.flatnonzero(lengths > at)
            steps = firsts[reached] + at
            cases.assign(self._graph, v, reached, sequences.values(self.dynamic._graph, source)[steps])
            cases.codes[v, reached] = sequences.codes[source, steps]
            marks[v, reached] = sequences.was_set[source, steps]
        return replace(
            cases, weights=sequences.frequencies[firsts], intervened=marks if marks.any() else None
        )

    @cached_property
    def _layout(self) -> Layout:
        layout = shallow_copy(self.dynamic._layout)
        families = {name: self.family_of(self._owner.get(name, name)) for name in self.variables}
        layout.tied = {
            name: (self.dynamic._owner.get(family, family), self._axes(name))
            for name, family in families.items()
        }
        return layout

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"dynamic": self.dynamic, "step": self.step}


def network_at(model: Model, step: Any) -> Network:
    """The network that a question is about. Steps count from 1, and only a model over time takes one."""
    if isinstance(model, Network):
        if step is not None:
            raise DirinetError("`step` is for a model over time, and this is a network. Leave it out.")
        return model
    assert isinstance(model, Dynamic)
    if step is None:
        raise DirinetError(
            "This is a model over time, so say which step the question is about, as in step=3 (--step 3). "
            "For what follows the end of the data, see `forecast`."
        )
    if (step := whole_number(step, "step")) > _MOST_STEPS:
        raise LimitError(f"A question reaches step {_MOST_STEPS} at most. For later ones, see `forecast`.")
    copies = list(_copies(model, step))
    variables = {name: family.child.variable for name, _, family in copies}
    structure = {name: list(dict.fromkeys(_parents(model, step, at, family))) for name, at, family in copies}

    def by_copy(values: Any) -> dict[str, Any]:
        return {name: values[variable] for name, variable in variables.items() if variable in values}

    return Unrolled(
        structure,
        dynamic=model,
        step=step,
        states=by_copy(model._states),
        bins=by_copy(model._bins),
        scales=by_copy(model._scales),
        hidden=by_copy(dict.fromkeys(model.hidden)),
        nodes={name: model._nodes[family.name] for name, _, family in copies if family.name in model._nodes},
        covariates=(),
        groups=model.groups,
    )


def first_steps(cases: Cases) -> Ints:
    """Of the sequences that have any. Cases without time are each their own."""
    return cases.bounds[:-1][np.diff(cases.bounds) > 0]


def _copies(model: Dynamic, step: int) -> Iterator[tuple[str, int, Family]]:
    """Each one's name, its step from 0, and the family that serves it."""
    families = list(model._family.values())
    at_step = model._graph.at_step
    for v, variable in enumerate(model.variables):
        is_static = variable in model.static
        for at in range(1 if is_static else step):
            name = variable if is_static else lagged(variable, step - 1 - at).name
            yield name, at, families[at_step[min(at, len(at_step) - 1), v]]


def _parents(model: Dynamic, step: int, at: int, family: Family) -> list[str]:
    """Of the copy at that step."""
    return [
        p.variable
        if p.variable in model.static
        else lagged(p.variable, step - 1 if p.lag == STATIC else step - 1 - at + p.lag).name
        for p in family.parents
    ]
