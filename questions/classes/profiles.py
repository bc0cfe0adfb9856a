"""What a network whose variable 0 is a class says of that variable's children, its *features*.

A categorical feature may have one other as its second parent. A numeric one is Gaussian in each class, and
may be regressed on the numbers before it. A *point* is as in the layout, and may have an axis of draws.
"""

from collections.abc import Iterable

import numpy as np

from dirinet.core.arrays import Floats, log, log_sum_exp
from dirinet.core.display.profiles import MOMENTS, Profile
from dirinet.core.network.model import Network
from dirinet.core.validate import interval_tails
from dirinet.posterior.solution import Solution
from dirinet.questions.coefficients import coefficient_summaries, implied_cells
from dirinet.questions.draws import Draws, interval_of


def features_of(network: Network) -> tuple[str, ...]:
    return network.children(network.variables[0])


def numbers_of(network: Network) -> tuple[str, ...]:
    return tuple(name for name in features_of(network) if name in network.numeric)


def profiles(draws: Draws, prob: float | None, names: Iterable[str]) -> list[Profile]:
    """P(feature | class): under the network's own tables, or the posterior's mean with any interval."""
    network = draws.network
    marginals = None
    found = []
    for name in names:
        is_numeric = name in network.numeric
        states = MOMENTS if is_numeric else network.states(name)
        if draws.solution and _is_its_own_profile(network, name):
            columns = own_summaries(draws.solution, name, prob)
        else:
            marginals = marginals or feature_marginals(network, points_of(draws))
            columns = summaries(marginals[name], prob)
        profile = Profile(name, states, *columns.reshape(len(columns), -1, len(states)))
        found.append(profile._replace(is_numeric=is_numeric))
    return found


def _is_its_own_profile(network: Network, name: str) -> bool:
    node = network.nodes.get(name)
    return len(network.parents(name)) == 1 and (node is None or bool(node.options.get("by")))


def points_of(draws: Draws) -> Floats:
    return draws.network._point[:, None] if draws.solution is None else draws.solution.log_theta()


def summaries(draws: Floats, prob: float | None) -> Floats:
    """The mean along the last axis, and with a `prob` the ends of the equal-tailed interval."""
    ends = () if prob is None else interval_of(draws, interval_tails(prob))
    return np.array([draws.mean(axis=-1), *ends])


def own_summaries(solution: Solution, name: str, prob: float | None) -> Floats:
    """The same for a variable's own cells or coefficients. They are exact where the posterior is."""
    layout = solution.layout
    if not layout.has_table(name):
        found = coefficient_summaries(solution, layout.node_index(name), interval_tails(prob or 0.5))
        return found[[0] if prob is None else [0, 2, 3]]
    ends = () if prob is None else solution.quantiles(layout.names.index(name), interval_tails(prob))
    return np.array([solution.mean[layout.table(name).cells], *ends])


def feature_marginals(network: Network, points: Floats) -> dict[str, Floats]:
    """(classes, states, draws) P(feature | class) for each feature. A number has `MOMENTS` for states."""
    layout = network._layout
    features = set(features_of(network))
    marginals = {
        name: np.stack([mean, np.sqrt(sum(own**2 for own in loadings.values()))], axis=1)
        for name, (mean, loadings) in _normals(network, points).items()
    }
    for name in (network.variables[v] for v in network._graph.order.tolist()):
        if name not in features or name in marginals:
            continue
        if name in network.nodes:
            cells = implied_cells(layout.node(name), points[layout.places(name)])
        else:
            cells = np.exp(points[layout.table(name).cells])
        marginals[name] = cells.reshape(*network._shape(name), -1)
        for second in network.parents(name)[1:]:
            marginals[name] = np.einsum("cpd,cpsd->csd", marginals[second], marginals[name])
    return marginals


def feature_covariances(network: Network) -> Floats:
    """(classes, numbers, numbers) the covariances of the numeric features in each class."""
    normals = _normals(network, network._point[:, None])
    roots = np.zeros((network._graph.n_states[0], len(normals), len(normals)))
    for i, (_, loadings) in enumerate(normals.values()):
        for name, loading in loadings.items():
            roots[:, i, list(normals).index(name)] = loading[:, 0]
    return roots @ roots.swapaxes(1, 2)


def _normals(network: Network, points: Floats) -> dict[str, tuple[Floats, dict[str, Floats]]]:
    """Each numeric feature as mean + Σ loading · ε, where each number has a standard normal ε of its own.

    Means and loadings are (classes, draws). They come of putting the earlier numbers into each regression.
    """
    layout = network._layout
    n_classes = network._graph.n_states[0]
    found = dict[str, tuple[Floats, dict[str, Floats]]]()
    for name in numbers_of(network):
        node = layout.node(name)
        coefficients = node.coefficients(points[layout.places(name)])
        if not node.labels[0].given:  # the classes differ only by a shift of the intercept
            first, shifts, shared = np.split(coefficients, [1, n_classes])
            coefficients = np.array([np.vstack([first + shift, shared]) for shift in (0, *shifts)])
        mean, *slopes, sd = coefficients.reshape(n_classes, -1, points.shape[1]).swapaxes(0, 1)
        loadings = {name: sd}
        for slope, parent in zip(slopes, node.parents[1:], strict=True):
            mean = mean + slope * found[parent.name][0]
            for other, loading in found[parent.name][1].items():
                loadings[other] = loadings.get(other, 0) + slope * loading
        found[name] = mean, loadings
    return found


def feature_information(network: Network, shares: Floats) -> dict[str, float]:
    """The bits that each feature holds about a class with these `shares`, from the most to the fewest."""
    from scipy.special import entr

    bits = {}
    for profile in profiles(Draws(network), None, features_of(network)):
        given = profile.estimate
        if profile.is_numeric:
            nats = _normal_information(shares, *given.T)
        else:
            nats = entr(shares @ given).sum() - shares @ entr(given).sum(axis=1)
        bits[profile.name] = max(float(nats / np.log(2)), 0.0)
    return dict(sorted(bits.items(), key=lambda pair: -pair[1]))


def _normal_information(shares: Floats, means: Floats, sds: Floats) -> float:
    """Σ share_c · E_c[log p_c(x) − log p(x)], by the trapezoid rule within 8 sd of each class's mean."""
    grid = np.linspace(-8, 8, 801)
    weights = np.exp(-(grid**2) / 2)
    total = 0.0
    for c in np.flatnonzero(shares):
        apart = (means[c] - means[:, None] + sds[c] * grid) / sds[:, None]
        logs = -(apart**2) / 2 - np.log(sds)[:, None]
        total += shares[c] * weights @ (logs[c] - log_sum_exp(logs + log(shares)[:, None], axis=0))
    return float(total / weights.sum())


def relative_entropy(memberships: Floats, weights: Floats) -> float:
    """1 − mean H(class | case) / log K for `memberships` (K, cases): 1 if every case's class is certain."""
    from scipy.special import entr

    if len(memberships) == 1:
        return float("nan")
    return float(1 - entr(memberships).sum(axis=0) @ weights / (weights.sum() * np.log(len(memberships))))
