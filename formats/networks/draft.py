"""A network under construction: the checks that the readers of all formats share."""

import math
import re
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError, listing, notify, suggestion
from dirinet.core.labels import label
from dirinet.core.limits import enforce
from dirinet.core.network.checks import checked_states
from dirinet.core.network.layout import describe_row
from dirinet.core.network.looks import Look
from dirinet.core.network.model import Network
from dirinet.core.nodes.base import Axis, Node
from dirinet.core.nodes.decisions import Decision, Utility
from dirinet.core.nodes.gaussian import Gaussian
from dirinet.core.states import States
from dirinet.core.validate import non_negative, probability_rows
from dirinet.formats.networks.source import numbers_in

MOST_PARENTS = 60  # a table has an axis for each, and NumPy allows 64
_RESIDUE = 1e-6  # programs that work in single precision leave such errors


def unsupported(name: str, kind: str) -> DirinetError:
    """The refusal of a node of a kind that is not read."""
    remedies = {
        "continuous": "Save it as a Hugin NET file if it is Gaussian, or cut it into states,",
        "temporal": "Unroll the network",
    }
    remedy = remedies.get(kind, "Remove it, or make it a chance node,")
    return DirinetError(
        f"{name!r} is a {kind} node, which dirinet does not read from this format. "
        f"{remedy} in the program that wrote the file."
    )


class Draft:
    """Declare every variable, then link each to its parents, fill its table, and finish."""

    def __init__(self) -> None:
        self.states: dict[str, tuple[str, ...]] = {}
        self.parents: dict[str, tuple[str, ...]] = {}
        self.tables: dict[str, Floats] = {}
        self.nodes: dict[str, Node] = {}
        self.decisions: list[str] = []
        self.utilities: dict[str, Floats | None] = {}
        self.strengths: dict[str, Floats] = {}
        self.looks: dict[str, Look] = {}
        self.notices: list[str] = []
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._cells = 0
        self._amended: dict[str, list[str]] = {}

    def declare(self, name: str, states: Iterable[str] | int | None) -> str:
        """Add a variable, and return its name as the network spells it. With no `states` it is a number."""
        name = label(name)
        if not name:
            raise DirinetError("A variable has no name.")
        if name in self.states:
            raise DirinetError(f"The variable {name!r} is declared twice.")
        self.states[name] = () if states is None else checked_states(name, states)
        if states is None:
            self.nodes[name] = Gaussian()
        return name

    def declare_as(self, kind: str, name: str, states: Iterable[str]) -> None:
        """Add a "decision", a "utility", which has one number in each row, or else a chance node."""
        name = self.declare(name, 1 if kind == "utility" else states)
        if kind == "decision":
            self.decisions.append(name)
        elif kind == "utility":
            self.utilities[name] = None

    def show_as(self, name: str, title: str = "", labels: Sequence[str] = (), corners: str = "") -> None:
        """Note how a variable is drawn. `corners` is any text with x and y, or with two corners of a box.

        A drawing is no reason to refuse a file, so what cannot be read is left out.
        """
        name = label(name)
        pairs = zip(self.states.get(name, ()), labels, strict=False)
        numbers = [float(text) for text in re.findall(r"-?[0-9]{1,9}(?:\.[0-9]*)?(?:[eE]-?[0-9])?", corners)]
        middle = (fmean(numbers[::2]), fmean(numbers[1::2])) if len(numbers) in (2, 4) else None
        title = " ".join(title.split())
        self.looks[name] = Look(
            "" if title == name else title,
            {state: text for state, text in pairs if text not in ("", state)},
            middle,
        )

    @property
    def chance(self) -> list[str]:
        """The variables that need probabilities."""
        return [name for name in self.states if name not in self.decisions and name not in self.utilities]

    def known(self, name: str) -> str:
        if (name := label(name)) not in self.states:
            raise DirinetError(f"The variable {name!r:.80} is not declared. {suggestion(name, self.states)}")
        return name

    def link(self, name: str, parents: Iterable[str]) -> str:
        """Give a variable its parents, and return its name as the network spells it."""
        if (name := self.known(name)) in self.parents:
            raise DirinetError(f"{name!r} has two tables. Remove one.")
        self.parents[name] = tuple(map(self.known, parents))
        if len(set(self.parents[name])) < len(self.parents[name]):
            raise DirinetError(f"A parent of {name!r} is listed twice: {listing(self.parents[name])}.")
        return name

    def shape(self, name: str) -> tuple[int, ...]:
        """The shape of a linked variable's table. It is an error if the limit leaves no room for it."""
        if name not in self._shapes:
            self.make_room(name, tuple(len(self.states[member]) for member in (*self.parents[name], name)))
        return self._shapes[name]

    def make_room(self, name: str, shape: tuple[int, ...]) -> None:
        what = f"The table of {name!r}, which has {len(shape) - 1} parents,"
        enforce("table_cells", math.prod(shape), what)
        self._cells += math.prod(shape)
        enforce("table_cells", self._cells, f"With {name!r}, the whole set of tables")
        if len(shape) - 1 > MOST_PARENTS:
            raise DirinetError(f"{what} cannot be held: the most is {MOST_PARENTS} parents.")
        self._shapes[name] = shape

    def describe_row(self, name: str, row: int) -> str:
        axes = [Axis(parent, States(self.states[parent]), parent) for parent in self.parents[name]]
        return repr(describe_row(name, axes, row))

    def numbers(self, name: str, text: str) -> Floats:
        """As many numbers from `text` as the table has cells."""
        return numbers_in(text, math.prod(self.shape(name)), f"The table of {name!r}")

    def fill(self, name: str, values: Floats) -> None:
        """Set a table from values in which the child's state varies fastest, then the last parent's."""
        table = values.reshape(self.shape(name))
        if (residues := (table < 0) & (table > -_RESIDUE)).any():
            self.amend(name, "Rounding left probabilities just below 0 in {}; they were read as 0.")
            table = np.where(residues, 0.0, table)
        self.tables[name] = probability_rows(table, lambda row: self.describe_row(name, row))

    def fill_evenly(self, name: str) -> None:
        """Make uniform a table that the file leaves out, where its format gives that meaning."""
        self.fill(name, np.full(self.shape(name), 1 / len(self.states[name])))
        self.amend(name, "The file gives no probabilities for {}; they were made uniform.")

    def amend(self, name: str, notice: str) -> None:
        """Note a value that had to be supplied. One `notice` lists, at its {}, all the variables alike."""
        self._amended.setdefault(notice, []).append(name)

    def weigh(self, name: str, text: str) -> None:
        """Set the strengths of a filled table, from one number for all rows or one for each."""
        what = f"The experience of {name!r}"
        is_single = len(text.replace(",", " ").replace("(", " ").replace(")", " ").split(None, 1)) == 1
        n_rows = math.prod(self.tables[name].shape[:-1])
        self.strengths[name] = non_negative(numbers_in(text, 1 if is_single else n_rows, what), what)

    def finish(self) -> Network:
        """The network. It has no tables if the file gave none at all."""
        if not self.states:
            raise DirinetError("It declares no variable.")
        if self.tables and (absent := [name for name in self.chance if name not in self.tables]):
            raise DirinetError(f"It gives no probabilities for {listing(absent)}. Is the file cut short?")
        if absent := [name for name, values in self.utilities.items() if values is None]:
            raise DirinetError(f"It gives no table of values for the utility {listing(absent)}.")
        structure = {name: self.parents.get(name, ()) for name in self.states}
        states = {name: own for name, own in self.states.items() if own and name not in self.utilities}
        nodes = self.nodes | dict.fromkeys(self.decisions, Decision())
        nodes |= {name: Utility(values) for name, values in self.utilities.items()}
        network = Network(
            structure, states, tables=self.tables, nodes=nodes, strengths=self.strengths, looks=self.looks
        )
        for notice, names in self._amended.items():
            notify(notice.format(listing(names)))
        for notice in self.notices:
            notify(notice)
        return network
