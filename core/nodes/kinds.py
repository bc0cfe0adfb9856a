"""The registry of the kinds of node."""

from dirinet.core.nodes.base import Node
from dirinet.core.nodes.counts import NegativeBinomial
from dirinet.core.nodes.gamma import Gamma
from dirinet.core.nodes.gaussian import Gaussian, LogNormal
from dirinet.core.nodes.logistic import Logistic
from dirinet.core.nodes.noisy_or import NoisyOR
from dirinet.core.nodes.ordinal import Ordinal
from dirinet.core.nodes.poisson import Poisson

KINDS: dict[str, type[Node]] = {
    kind.tag: kind
    for kind in (Gaussian, Logistic, LogNormal, Gamma, NegativeBinomial, NoisyOR, Ordinal, Poisson)
}
