"""`Hypotheses`: learning which of a few whole networks made the data."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from dirinet._inputs import as_network
from dirinet._progress import shows_progress
from dirinet.analytic.hypotheses import bits, posterior, prediction, running_log_likelihoods
from dirinet.core.arrays import Floats, log, log_sum_exp
from dirinet.core.data.cases import Cases, concatenate
from dirinet.core.errors import DirinetError, listing
from dirinet.core.network.model import Network
from dirinet.core.text import counted
from dirinet.core.validate import Seed, by_state, generator, probability_rows, whole_number
from dirinet.engine.data.case_inference import CaseLikelihoods
from dirinet.engine.findings import ImpossibleEvidence
from dirinet.engine.queries import Query
from dirinet.formats.tables import Reading, read_cases
from dirinet.posterior.fitted import Evidence
from dirinet.posterior.matching import theta_in
from dirinet.reports.page import Grid
from dirinet.reports.result import Result

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@shows_progress
class Hypotheses(Result):
    """Beliefs over a finite set of networks with tables, on the same variables and states.

    Parameters
    ----------
    networks
        A dict by name, or a list, whose members are then named "h1", "h2", ...
    prior
        Their probabilities, as a list or a dict by name. By default they are equal.
    """

    def __init__(self, networks: Any, prior: Any = None) -> None:
        if not isinstance(networks, Mapping | list | tuple) or not networks:
            raise DirinetError(
                f"Hypotheses needs a list or dict of networks with tables, not {networks!r:.80}."
            )
        if not isinstance(networks, Mapping):
            networks = {f"h{i}": network for i, network in enumerate(networks, 1)}
        self._names = tuple(map(str, networks))
        if len(set(self._names)) < len(self._names):
            raise DirinetError(f"Two hypotheses have the same name as text, among {listing(self._names)}.")
        given = [as_network(network) for network in networks.values()]
        self._networks = [_like(given[0], n, name) for name, n in zip(self._names, given, strict=True)]
        weights = (
            np.full(len(given), 1 / len(given)) if prior is None else by_state(prior, self._names, "prior")
        )
        self._prior = probability_rows(weights, lambda _: "of the hypotheses' prior")
        self._cases = Cases(np.zeros((len(given[0].variables), 0), np.int16))
        self._running = np.zeros((1, len(given)))

    def update(self, data: Any, **reading: Unpack[Reading]) -> "Hypotheses":
        """The beliefs after these cases too, taken in the order of their rows."""
        cases = read_cases(data, self._networks[0], **reading).cases
        by_case = np.column_stack([CaseLikelihoods(n, cases)(log(n._theta)) for n in self._networks])
        running = self._running[-1] + running_log_likelihoods(by_case, cases.frequencies)[1:]
        if (ruled_out := np.isneginf(running + log(self._prior)).all(axis=1)).any():
            case = cases.describe(int(np.argmax(ruled_out)))
            raise DirinetError(f"After {case}, no hypothesis is left: each makes some case impossible.")
        updated = copy.copy(self)
        updated._cases = concatenate([self._cases, cases])
        updated._running = np.vstack([self._running, running])
        return updated

    @property
    def posterior(self) -> "pd.Series":
        return self.table["posterior"]

    @property
    def table(self) -> "pd.DataFrame":
        """By hypothesis: prior, log_likelihood, posterior, and description lengths in bits."""
        import pandas as pd

        of_hypothesis = bits(log(self._prior))
        of_data = bits(self._running[-1])
        columns = {
            "prior": self._prior,
            "log_likelihood": self._running[-1],
            "posterior": posterior(self._log_joint[-1]),
            "hypothesis_bits": of_hypothesis,
            "data_bits": of_data,
            "description_length": of_hypothesis + of_data,
        }
        return pd.DataFrame(columns, pd.Index(self._names, name="hypothesis"))

    @property
    def map(self) -> str:
        """The name of the most probable hypothesis; the first, in a tie."""
        return self._names[np.argmax(self._log_joint[-1].round(11))]

    @property
    def ml(self) -> str:
        """The name of the hypothesis of greatest likelihood; the first, in a tie."""
        return self._names[np.argmax(self._running[-1].round(11))]

    def log_marginal_likelihood(self) -> Evidence:
        return Evidence(float(log_sum_exp(self._log_joint[-1])), 0.0, "exact")

    def predict(self, event: Any, given: Any = None, do: Any = None) -> float:
        """The probability of `event` in the next case, averaged over all the hypotheses."""
        label, values = self._predictions(event, given, do)
        if np.isnan(values[-1]):
            raise DirinetError(f"The evidence in {label} is impossible under every hypothesis that is left.")
        return float(values[-1])

    def history(self, event: Any = None, given: Any = None, do: Any = None) -> "pd.DataFrame":
        """The posterior at the start and after each row of data; with an `event`, its prediction too."""
        import pandas as pd

        seen = np.concatenate([[0], self._cases.frequencies.cumsum()])
        index = pd.Index(seen if (seen % 1).any() else seen.astype(int), name="cases")
        frame = pd.DataFrame(posterior(self._log_joint), index, list(self._names))
        if event is not None:
            label, values = self._predictions(event, given, do)
            frame[label] = values
        return frame

    def plot(self, event: Any, given: Any = None, do: Any = None) -> "Figure":
        """The history of the posterior and of the prediction, as a matplotlib figure."""
        from dirinet.reports.learning_curves import hypotheses_history

        history = self.history()
        label, values = self._predictions(event, given, do)
        return hypotheses_history(history.index.to_numpy(), self._names, history.to_numpy(), label, values)

    def sample(self, *, draws: int = 1000, chains: int = 4, seed: Seed = None) -> np.ndarray:
        """(chains, draws) names of hypotheses drawn from the posterior by PyMC."""
        from dirinet.learning.hypotheses import sample_hypotheses

        sizes = whole_number(chains, "chains"), whole_number(draws, "draws")
        return np.array(self._names)[
            sample_hypotheses(self._networks, self._prior, self._cases, generator(seed), *sizes)
        ]

    @property
    def _log_joint(self) -> Floats:
        return self._running + log(self._prior)

    def _predictions(self, event: Any, given: Any, do: Any) -> tuple[str, Floats]:
        parts = np.full((2, len(self._networks)), -np.inf)
        for i, network in enumerate(self._networks):
            question = Query.about(network, event, given, do)
            with suppress(ImpossibleEvidence):
                parts[:, i] = question.log_parts(network._theta[question.cells, None])[:, 0]
        return str(question), prediction(self._log_joint, parts)

    @property
    def _title(self) -> str:
        return f"Hypotheses after {counted(self._cases.frequencies.sum(), 'case')}"

    def _parts(self) -> list[Grid]:
        return [Grid.of(self.table)]


def _like(first: Network, network: Network, name: str) -> Network:
    """`network` with its variables and states in the order of `first`."""
    if not network.tables:
        raise DirinetError(f"The hypothesis {name!r} has no tables.")
    if different := set(first.variables) ^ set(network.variables):
        raise DirinetError(
            f"All hypotheses need the same variables, but {name!r} differs in {listing(different)}."
        )
    parents = {variable: network.parents(variable) for variable in first.variables}
    ordered = Network(parents, first.declared_states, first.hidden, bins=first.bins, reading=first.reading)
    return ordered._with_theta(theta_in(network, ordered, f"the hypothesis {name!r}"))
