"""The immutable description of a Bayesian network."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError
from dirinet.core.labels import ByName, label, several
from dirinet.core.network.base import Model, ModelMethod
from dirinet.core.network.diagram import Parts, check_decisions, checked_utility
from dirinet.core.network.families import Families, Family, Member
from dirinet.core.network.graphs import Structure, format_structure, parse_structure
from dirinet.core.network.looks import Look, checked_looks
from dirinet.core.network.row_priors import RowPrior
from dirinet.core.nodes.base import Node
from dirinet.core.nodes.decisions import Decision, Utility
from dirinet.core.nodes.predictor import Additive
from dirinet.core.states import States

if TYPE_CHECKING:
    import networkx as nx


class Network(Model):
    """A directed acyclic graph over variables, with or without tables.

    Parameters
    ----------
    structure
        "A -> B, A -> C, Z", "[A][B|A]", a list of arcs (and lone names), or a dict of parents by child.
    states
        Each variable's states in order, or their number (they are then "1", "2", ...). States that
        are not declared come from the data.
    hidden
        Variables that need no column in the data. They need declared states.
    tables
        For every variable, a dict from its parents' states (a tuple, or one state for one parent) to
        a row, or an array with the parents' axes first, in the order of `parents(name)`. A row is a
        list in state order or a dict by state.
    priors
        Priors for tables or rows, keyed as in `Prior`. They take precedence over the prior given to `fit`.
    strengths
        How many cases each row of a table is worth: one number, or an array over the parents' axes.
    bins
        For variables read from numeric columns: cut points, or a number of quantile groups.
    numeric
        Variables that are numbers. Each is `Gaussian()`, unless `nodes` or the data clearly say otherwise.
    nodes
        How a variable depends on its parents, where that is not by a table: `Gaussian`, `LogNormal`,
        `Gamma`, `Poisson`, `NegativeBinomial`, `Logistic`, `Ordinal` or `NoisyOR`. Its entry in `tables` is
        then its coefficients, as a dict by name. A category with a number for a parent is `Logistic` by
        default. `Decision` and `Utility` make an influence diagram, and need no entry there.
    tied
        Lists of variables that share one table or node. Parents are matched in order, and states by name.
    scales
        (centre, spread) for numeric variables, to which the default priors refer. The first fit fixes them.
    reading
        How this model's data is read unless a call says otherwise, such as {"weights": "Freq"}. A fitted
        model remembers its `weights`, `sampling_weights`, `missing`, `intervened` and `letter_case` here.
    covariates
        Variables that may depend on one another, with no claim about cause. A fit gives them `links` where
        the data clearly shows it. By default they are the nodes' parents that have none; [] keeps the graph
        as it is.
    groups
        Columns by which cases belong together, such as a clinic or a person. Variables then get an effect for
        each group, and questions are about a new group unless one is given. [] says that there are none.
    looks
        How the explorer shows variables: {"bp": {"title": "Blood pressure", "labels": {"hi": "High"},
        "position": (120, 40)}}. Models that differ only in these are equal.
    """

    _methods = "dirinet._network:NetworkMethods"
    probability = ModelMethod()
    expect = ModelMethod()
    beliefs = ModelMethod()
    most_probable = ModelMethod()
    information = ModelMethod()
    policy = ModelMethod()
    explore = ModelMethod()
    tabulated = ModelMethod()
    _draws = ModelMethod()
    _beliefs_asked_by = ModelMethod()

    _n_copies = 0

    def __init__(
        self,
        structure: Structure,
        states: Mapping[str, Iterable[Any] | int] | None = None,
        hidden: Iterable[str] = (),
        tables: Mapping[str, Any] | None = None,
        *,
        priors: Mapping[Any, RowPrior] | None = None,
        strengths: Mapping[str, Any] | None = None,
        bins: Mapping[str, Any] | None = None,
        numeric: Iterable[str] = (),
        nodes: Mapping[str, Node] | None = None,
        tied: Iterable[Iterable[str]] = (),
        scales: Mapping[str, Any] | None = None,
        reading: Mapping[str, Any] | None = None,
        covariates: Iterable[str] | None = None,
        groups: Iterable[str] | None = None,
        looks: Mapping[str, Any] | None = None,
    ) -> None:
        arcs = parse_structure(structure)
        for name, node in nodes.items() if isinstance(nodes, Mapping) else ():
            if (exposure := getattr(node, "exposure", None)) and exposure not in arcs.get(name, [exposure]):
                arcs = parse_structure(arcs | {name: (*arcs[name], exposure)})
        parts = Parts.of(arcs, nodes)
        self._parents = parts.parents
        self._utility_parents = parts.utility_parents
        self._decisions = parts.decisions
        families = map(self._family_for, self._parents)
        super().__init__(
            list(self._parents),
            families,
            states=parts.with_states(states, bins, numeric),
            hidden=hidden,
            tables=tables,
            priors=priors,
            strengths=strengths,
            bins=bins,
            numeric=numeric,
            nodes=parts.nodes,
            tied=tied,
            scales=scales,
            reading=reading,
            covariates=covariates,
            groups=groups,
        )
        check_decisions(self)
        self._utilities = {
            name: checked_utility(self, name, parents, parts.values[name])
            for name, parents in parts.utility_parents.items()
        }
        self._looks = checked_looks(looks or {}, [*self._variables, *self._utilities], self._states)

    @property
    def looks(self) -> Mapping[str, Look]:
        """The `title`, `labels` and `position` of those variables and utilities that have any."""
        return ByName(self._looks)

    @property
    def utilities(self) -> Mapping[str, Floats]:
        """The values of each `Utility`, with an axis for each of its `parents`."""
        return ByName(self._utilities)

    @property
    def arcs(self) -> tuple[tuple[str, str], ...]:
        """Without the `links`, and without those into `utilities`."""
        return tuple((parent, child) for child, given in self._causes.items() for parent in given)

    @cached_property
    def links(self) -> Mapping[str, tuple[str, ...]]:
        """The parents of covariates. They stand for dependence, so no intervention passes along them."""
        covariates = self._named_covariates or ()
        links = {name: tuple(p for p in self._parents[name] if p in covariates) for name in covariates}
        return ByName({name: own for name, own in links.items() if own})

    def parents(self, name: str) -> tuple[str, ...]:
        if label(name) in self._utility_parents:
            return self._utility_parents[label(name)]
        return self._parents[self._name(name)]

    def replace(self, **changes: Any) -> Self:
        """A copy with some of the constructor's arguments changed.

        New `nodes` leave numbers numbers, and keep the decisions and utilities that they do not name. A new
        `structure` keeps the utilities too.
        """
        if "structure" in changes and self._utilities:
            given = parse_structure(changes["structure"])
            changes["structure"] = given | {n: p for n, p in self._utility_parents.items() if n not in given}
        if "nodes" in changes and self._diagram_nodes:
            changes["nodes"] = {**self._diagram_nodes, **(changes["nodes"] or {})}
        return super().replace(**changes)

    @property
    def _diagram_nodes(self) -> dict[str, Node]:
        utilities = {name: Utility(values.tolist()) for name, values in self._utilities.items()}
        return {**dict.fromkeys(self._decisions, Decision()), **utilities}

    def children(self, name: str) -> tuple[str, ...]:
        name = self._name(name)
        return tuple(child for child, given in self._parents.items() if name in given)

    def states(self, name: str) -> States:
        return self._states_of(name)

    def d_separated(self, first: Iterable[str], second: Iterable[str], given: Iterable[str] = ()) -> bool:
        """Whether the graph makes two sets of variables independent given a third. A name is a set of one."""
        import networkx as nx

        sets = [{self._name(n) for n in (several(s))} for s in (first, second, given)]
        if sum(map(len, sets)) > len(set().union(*sets)):
            raise DirinetError("The three sets of variables in a d-separation must not overlap.")
        return bool(nx.is_d_separator(self.to_networkx(), *sets))

    def to_networkx(self) -> "nx.DiGraph":
        """A new directed graph. Each node has the attributes `states` (None if unknown) and `hidden`.

        The edge of a link has `link`.
        """
        import networkx as nx

        graph: nx.DiGraph = nx.DiGraph()
        for name in self._variables:
            graph.add_node(name, states=self._states.get(name), hidden=name in self._hidden)
        graph.add_edges_from(self.arcs)
        graph.add_edges_from(((p, name) for name, own in self.links.items() for p in own), link=True)
        return graph

    @property
    def _families(self) -> Families:
        """The graph, for work that reads a table for every variable."""
        self._require_tables()
        return self._graph

    @property
    def _causes(self) -> dict[str, tuple[str, ...]]:
        return self._parents | {
            name: tuple(p for p in self._parents[name] if p not in own) for name, own in self.links.items()
        }

    def _with_links(self, links: Mapping[str, tuple[str, ...]]) -> Self:
        """Without tables."""
        structure = {name: (*links.get(name, ()), *own) for name, own in self._causes.items()}
        return self.replace(structure=structure, covariates=self.covariates, tables=None, strengths=None)

    def _as_observed(self) -> Self:
        """Without utilities, and with each decision drawn from its table. It has the same points."""
        if not self._diagram_nodes:
            return self
        return self._from(**self._arguments() | {"structure": self._parents, "nodes": self._nodes})

    def _grouped_structure(self, groupings: Sequence[str]) -> dict[str, Any]:
        structure = {
            name: (
                *(parent for parent in parents if parent not in self.groups),
                *(grouping for grouping in self._groups_of(name) if grouping in groupings),
            )
            for name, parents in self._parents.items()
            if name not in self.groups
        }
        return {"structure": structure | dict.fromkeys(groupings, ())}

    def _family_for(self, name: str) -> Family:
        return Family(
            name, tuple(Member(parent, parent) for parent in self._parents[name]), Member(name, name)
        )

    def _kept_up[T](self, settings: dict[int, T]) -> dict[int, T]:
        """The interventions that these imply. They are more only in a network that spans several steps."""
        return settings

    def _setting(self, variables: Iterable[int]) -> Self:
        """The network in which to set these variables. It has the same points.

        A covariate that others are linked to keeps its natural value for them, in a tied copy at the end.
        """
        sources = {parent for parents in self.links.values() for parent in parents}
        mark = "°" * (1 + max(name.count("°") for name in self._variables)) if sources else ""
        copies = {name: name + mark for v in sorted(variables) if (name := self._variables[v]) in sources}
        if not copies:
            return self
        linked = {name: tuple(copies.get(p, p) for p in self._parents[name]) for name in self.covariates}
        structure = self._parents | linked | {copy: linked[name] for name, copy in copies.items()}
        tied = [*self._tied, *copies.items()]
        nodes = self._arguments()["nodes"] | {
            name: replace(node, groups=node.groups or ())  # as they had when they were covariates
            for name, node in self._nodes.items()
            if self.groups and name in linked and isinstance(node, Additive)
        }
        network = self.replace(
            structure=structure, nodes=nodes, tied=tied, covariates=(), priors=None, strengths=None
        )
        network._n_copies = len(copies)
        return network

    @property
    def _askable(self) -> range:
        """The positions of all variables but such copies."""
        return range(len(self._variables) - self._n_copies)

    def _shape(self, name: str) -> tuple[int, ...]:
        return tuple(len(axis.states) for axis in self._axes(name))

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments()
        arguments["nodes"] |= self._diagram_nodes
        return arguments | {"structure": self._parents | self._utility_parents, "looks": self._looks}

    def __str__(self) -> str:
        return format_structure(self._causes | self._utility_parents)

    def __repr__(self) -> str:
        if len(text := str(self)) <= 200:
            return f"Network({text!r})"
        return f"<Network of {len(self._variables)} variables and {len(self.arcs)} arcs>"

    def _repr_html_(self) -> str:
        from dirinet.core.display.drawing import network_svg

        return network_svg(self)
