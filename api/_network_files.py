"""Networks from files and from other libraries."""

from typing import Any

from dirinet._network import Network, public
from dirinet.core.atomic import PathLike
from dirinet.formats import libraries, networks


def read_network(path: PathLike, *, keep_noisy: bool = False) -> Any:
    """Read a network, in the format that the extension names.

    The formats are BIF (`.bif`), XMLBIF (`.xml`), Hugin (`.net`), GeNIe (`.xdsl`), Netica (`.dne`)
    and the model file (`.toml`). Any of them may be gzipped. The result is a `Network`, unless a model
    file describes a `Dynamic` or an `HMM`.

    GeNIe's noisy-MAX nodes become tables, or with `keep_noisy` nodes of the kind `NoisyOR`.
    """
    return public(networks.read_network(path, keep_noisy=keep_noisy))


def from_pgmpy(model: Any) -> Network:
    """The network in a pgmpy `DiscreteBayesianNetwork`, `LinearGaussianBayesianNetwork` or `DAG`."""
    return public(libraries.from_pgmpy(model))


def from_pyagrum(net: Any) -> Network:
    """The network in a `pyagrum.BayesNet`. Noisy and logical nodes become tables."""
    return public(libraries.from_pyagrum(net))
