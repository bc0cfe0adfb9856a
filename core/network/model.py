"""The immutable description of a Bayesian network."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from dirinet.core.errors import DirinetError
from dirinet.core.labels import several
from dirinet.core.network.base import Model
from dirinet.core.network.families import Families, Family, Member
from dirinet.core.network.graphs import Structure, format_structure, parse_structure
from dirinet.core.network.row_priors import RowPrior
from dirinet.core.nodes.base import Node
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
        Variables that are numbers. Each is `Gaussian()` unless `nodes` says otherwise.
    nodes
        How a variable depends on its parents, where that is not by a table: `Gaussian`, `Poisson`,
        `Logistic`, `Ordinal` or `NoisyOR`. Its entry in `tables` is then its coefficients, as a dict by name.
    tied
        Lists of variables that share one table or node. Parents are matched in order, and states by name.
    scales
        (centre, spread) for numeric variables, to which the default priors refer. The first fit fixes them.
    reading
        How this model's data is read unless a call says otherwise, such as {"weights": "Freq"}. A fitted
        model remembers its `weights`, `sampling_weights`, `missing`, `intervened` and `letter_case` here.
    """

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
    ) -> None:
        self._parents = parse_structure(structure)
        families = (
            Family(name, tuple(Member(parent, parent) for parent in parents), Member(name, name))
            for name, parents in self._parents.items()
        )
        super().__init__(
            list(self._parents),
            families,
            states=states,
            hidden=hidden,
            tables=tables,
            priors=priors,
            strengths=strengths,
            bins=bins,
            numeric=numeric,
            nodes=nodes,
            tied=tied,
            scales=scales,
            reading=reading,
        )

    @property
    def arcs(self) -> tuple[tuple[str, str], ...]:
        return tuple((parent, child) for child, given in self._parents.items() for parent in given)

    def parents(self, name: str) -> tuple[str, ...]:
        return self._parents[self._name(name)]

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
        """A new directed graph. Each node has the attributes `states` (None if unknown) and `hidden`."""
        import networkx as nx

        graph: nx.DiGraph = nx.DiGraph()
        for name in self._variables:
            graph.add_node(name, states=self._states.get(name), hidden=name in self._hidden)
        graph.add_edges_from(self.arcs)
        return graph

    @property
    def _families(self) -> Families:
        """The graph, for work that reads a table for every variable."""
        self._require_tables()
        return self._graph

    def _shape(self, name: str) -> tuple[int, ...]:
        return tuple(len(axis.states) for axis in self._axes(name))

    def _arguments(self) -> dict[str, Any]:
        return {"structure": self._parents, **super()._arguments()}

    def __str__(self) -> str:
        return format_structure(self._parents)

    def __repr__(self) -> str:
        if len(text := str(self)) <= 200:
            return f"Network({text!r})"
        return f"<Network of {len(self._variables)} variables and {len(self.arcs)} arcs>"

    def _repr_html_(self) -> str:
        from dirinet.core.display.drawing import network_svg

        return network_svg(self)
