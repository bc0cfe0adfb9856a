"""Cases one by one, and simulated cases that have their gaps and interventions."""

from dataclasses import replace

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.network.model import Network
from dirinet.core.network.simulation import simulate_codes


def one_by_one(cases: Cases) -> Cases:
    """Each row repeated as often as its weight says. The weights must be whole numbers."""
    return replace(cases.take(np.repeat(np.arange(len(cases)), cases.frequencies.astype(int))), weights=None)


class Replicator:
    """Draws cases like those of `pattern`. Each keeps its gaps, whatever its new values are."""

    def __init__(self, network: Network, pattern: Cases) -> None:
        self.network, self.pattern = network, pattern
        self._regimes: list[tuple[dict[int, int], Ints]] = [({}, np.arange(len(pattern)))]
        if pattern.intervened is not None:
            set_to = np.where(pattern.intervened, pattern.codes, GAP).T
            settings, which = np.unique(set_to, axis=0, return_inverse=True)
            held = [{v: code for v, code in enumerate(line) if code != GAP} for line in settings.tolist()]
            self._regimes = [(setting, np.flatnonzero(which == i)) for i, setting in enumerate(held)]

    def __call__(self, theta: Floats, rng: np.random.Generator) -> Cases:
        codes = np.empty_like(self.pattern.codes)
        for setting, chosen in self._regimes:
            codes[:, chosen] = simulate_codes(self.network._families, theta, len(chosen), rng, setting)
        codes[self.pattern.codes == GAP] = GAP
        return replace(self.pattern, codes=codes)
