"""One request to read data: the model, the options, and the columns that they call for."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import position
from dirinet.core.network.checks import MOST_STATES, checked_bins
from dirinet.core.network.model import Network
from dirinet.formats.tables.doubts import GROUP_NAME, count_names
from dirinet.formats.tables.options import Options
from dirinet.formats.tables.wanted import Wanted


@dataclass(frozen=True)
class Task:
    network: Network
    """As given, with the options that it keeps. States and quantile cuts may still be open."""
    options: Options
    optional: tuple[str, ...] = ()
    unknown_as_gap: bool = False
    from_header: bool = False
    """Whether the variables are simply the columns, so that one without any value can be left out."""
    are_symbols: bool = False
    are_steps: bool = False
    are_independent: bool = False
    """Whether the rows are taken so without the user having said it."""

    @property
    def wanted(self) -> Wanted:
        optional = (*self.network.hidden, *self.optional)
        remedy = (
            "Rename the column or the variable, or mark the variable as hidden if it was never observed: "
            "`Network(..., hidden=[NAME])`, `network.replace(hidden=[NAME])` or `--hidden NAME`."
        )
        if self.from_header:
            remedy = "Every file must have the columns of the first."
        required = {name: remedy for name in self.network.variables if name not in optional}
        required |= dict.fromkeys(required.keys() & self.network.groups, "It is in the model's `groups`.")
        required |= option_columns(self.options)
        optional += tuple(name for name in self.options.columns if name not in required)
        watched = (count_names(self.options), GROUP_NAME if self.are_independent else None)
        return Wanted(required, tuple(dict.fromkeys(optional)), watched=watched, are_steps=self.are_steps)

    @property
    def open_states(self) -> list[str]:
        known = {*self.network.declared_states, *self.network.bins, *self.network.numeric}
        return [name for name in self.network.variables if name not in known]

    @property
    def undeclared(self) -> list[str]:
        """The variables that may be numbers or labels. A node or a prior says that one has states."""
        meant = {*self.network._node_of, *self.network.groups, *(key.table for key in self.network.priors)}
        return [n for n in self.open_states if n not in meant and not self.options.is_categorical(n)]

    @property
    def open_cuts(self) -> dict[str, int]:
        return {name: bins for name, bins in self.network.bins.items() if isinstance(bins, int)}

    @property
    def open_scales(self) -> list[str]:
        return [name for name in self.network.numeric if name not in self.network.scales]

    def gap_labels(self, name: str) -> frozenset[str]:
        are_numbers = name in self.network.numeric or name in self.network.bins
        return self.options.gap_labels(self.network.declared_states.get(name, ()), are_numbers=are_numbers)


def option_columns(options: Options) -> dict[str, str]:
    """The columns that the data must have because the call names them."""
    given = {name: option for name, option in options.columns.items() if option not in options.from_model}
    return {name: f"It was given as `{option}`." for name, option in given.items()}


def task_for(network: Network, options: Options, optional: Iterable[str], unknown_as_gap: bool) -> Task:
    if clash := [name for name in options.columns if name in network.variables]:
        raise DirinetError(
            f"The column {clash[0]!r} cannot be both a variable of the model and "
            f"`{options.columns[clash[0]]}`. Take it out of one of them."
        )
    if options.intervened and not isinstance(options.intervened, str):
        marks = {
            _variable(network, name, "intervened"): column for name, column in options.intervened.items()
        }
        options = replace(options, given={**options.given, "intervened": marks})
    network = _with_bins(network, options.bins or {})
    if network.reading != options.remembered:
        network = network.replace(reading=options.remembered)
    return Task(network, options, tuple(map(network._name, optional)), unknown_as_gap)


def _variable(network: Network, name: str, option: str) -> str:
    return network.variables[position(name, network.variables, f"a variable, so it cannot be in `{option}`")]


def _with_bins(network: Network, given: Any) -> Network:
    """Cuts that the network has already are kept, since its tables and counts refer to them."""
    bins = dict(network.bins)
    for key, value in given.items():
        name = _variable(network, key, "bins")
        asked = checked_bins(name, value)
        stored = bins.get(name)
        if not isinstance(stored, tuple):
            bins[name] = asked
        elif asked != stored and not (isinstance(asked, int) and asked > len(stored)):
            raise DirinetError(
                f"The model already cuts {name!r} at {list(stored)}, and new data must be cut at the same "
                "points. Leave it out of `bins`, or fit a model without those cuts."
            )
    for name, cuts in bins.items():
        groups = cuts if isinstance(cuts, int) else len(cuts) + 1
        if groups > MOST_STATES:
            raise DirinetError(f"{name!r} cannot have {groups:,} bins: the most is {MOST_STATES:,}.")
        if (states := network.declared_states.get(name)) and len(states) != groups:
            raise DirinetError(
                f"{name!r} is cut into {groups} bins, but has the {len(states)} states {listing(states)}. "
                "Declare one state for each bin, or none."
            )
    return network if bins == network.bins else network.replace(bins=bins)
