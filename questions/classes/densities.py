"""Networks in which variable 0 is a class, and a parent of every other variable, its *features*.

In naive Bayes the class is a feature's only parent. In the tree-augmented model a feature may have one other
feature as its second parent (Friedman, Geiger and Goldszmidt, *Bayesian network classifiers*, 1997). A
numeric feature is Gaussian in each class, and may be regressed on the numbers before it. A class may have
parents of its own, its *covariates*, which are no features.

`theta` is the cells followed by the nodes' parameters.
"""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from dirinet.analytic.gaussian import log_predictive
from dirinet.core.arrays import Bools, Floats, Ints, chunks, log, log_sum_exp, starts_of
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.kernels import kernel
from dirinet.core.limits import enforce
from dirinet.core.network.families import Families
from dirinet.core.network.model import Network
from dirinet.core.nodes.base import FamilyValues
from dirinet.engine.data.case_inference import CaseLikelihoods
from dirinet.posterior.blocks import ConjugateNode

_BLOCK = 1024  # cases at a time; their sums stay in the cache


def class_log_joints(network: Network, theta: Floats, cases: Cases) -> Floats:
    """(classes, cases) log P(class, observed values). The cases' own classes are not looked at."""
    layout = network._layout
    point = layout.point_of(theta)

    def density(at: int, values: FamilyValues) -> Floats:
        node = layout.nodes[at]
        return node.log_density(point[layout.parameters(at), None], node.design(values))[0, :, 0]

    joints, unfinished = _factored(network, point, cases, density)
    n_classes = len(joints)
    left = np.flatnonzero(unfinished)
    for some in chunks(len(left), n_classes * len(cases.codes)):
        chosen = left[some]
        variants = cases.take(np.tile(chosen, n_classes))
        variants.codes[0] = np.repeat(np.arange(n_classes), len(chosen))
        joints[:, chosen] = CaseLikelihoods(network, variants)(point).reshape(n_classes, -1)
    return joints


def predictive_log_joints(
    network: Network, mean: Floats, nodes: Mapping[int, ConjugateNode], cases: Cases
) -> tuple[Floats, Bools]:
    """`class_log_joints` averaged over a conjugate posterior, and the cases for which it has no closed form.

    The families are independent in it, so each gives its own average: a `mean` cell, or Student's t.
    """

    def density(at: int, values: FamilyValues) -> Floats:
        return log_predictive(network._layout.nodes[at], nodes[at].posterior, values)  # type: ignore[arg-type]

    return _factored(network, log(mean), cases, density)


def _factored(
    network: Network, log_theta: Floats, cases: Cases, density: Callable[[int, FamilyValues], Floats]
) -> tuple[Floats, Bools]:
    """`_sum_of_logs`, with the numeric features. `density` takes a node and its values, in one class."""
    graph = network._graph
    if graph.nodes[0] >= 0:
        return np.zeros((graph.n_states[0], len(cases))), np.ones(len(cases), bool)
    joints, unfinished = _sum_of_logs(log_theta, np.require(cases.codes, np.int16, ["C", "W"]), graph)
    for v in np.flatnonzero(graph.nodes >= 0):
        members = graph.members[graph.of(v)][1:]
        is_known = (cases.codes[members] != GAP).all(axis=0)
        unfinished |= ~is_known & (cases.codes[v] != GAP)
        chosen = slice(None) if is_known.all() else np.flatnonzero(is_known)
        values = [cases.values(graph, member)[chosen][None, :, None] for member in members]
        for c, sums in enumerate(joints):
            sums[chosen] += density(graph.nodes[v], [np.full((1, 1, 1), c), *values])
    return joints, unfinished


@kernel()
def _sum_of_logs(log_theta: Floats, codes: NDArray[np.int16], families: Families) -> tuple[Floats, Bools]:
    """log P(class) + Σ log P(feature | class, second parent), and the cases for which that is not the joint.

    A gap's table sums to 1 and drops out, unless the gap is the second parent of an observed feature.
    """
    n_variables, n = codes.shape
    n_classes = families.n_states[0]
    joints = np.empty((n_classes, n))
    unfinished = np.zeros(n, np.bool_)
    for first in range(0, n, _BLOCK):
        last = min(first + _BLOCK, n)
        for c in range(n_classes):
            sums = joints[c][first:last]
            for i in range(len(sums)):
                sums[i] = log_theta[c]
            for v in range(1, n_variables):
                if families.nodes[v] >= 0:
                    continue
                at = families.starts[v]
                values = codes[v][first:last]
                table = log_theta[families.table_starts[v] + c * families.strides[at] :]
                if families.starts[v + 1] - at == 2:
                    for i in range(len(sums)):
                        if values[i] >= 0:
                            sums[i] += table[values[i]]
                    continue
                given = codes[families.members[at + 1]][first:last]
                stride = families.strides[at + 1]
                for i in range(len(sums)):
                    if values[i] >= 0 and given[i] >= 0:
                        sums[i] += table[given[i] * stride + values[i]]
                    elif values[i] >= 0:
                        unfinished[first + i] = True
    return joints, unfinished


def feature_tree(cases: Cases, n_states: Ints) -> Ints:
    """(variables,) each feature's second parent, or −1: the maximum spanning tree of `link_gains`.

    On complete cases it is the tree of greatest likelihood. Its root is the first feature; ties go to the
    earlier feature; and a link that gains nothing is left out. Numbers get no links.
    """
    if not n_states.all():
        kept = np.flatnonzero(n_states)
        found = np.full(len(n_states), -1)
        if len(kept) > 1:
            found[kept] = np.append(kept, -1)[
                feature_tree(Cases(cases.codes[kept], cases.weights), n_states[kept])
            ]
        return found
    gains = link_gains(cases, n_states)
    gains = np.round(gains / (cases.frequencies.sum() or 1), 10)  # so that rounding cannot break a tie
    parents = np.full(len(gains), -1)
    best = np.zeros(len(gains))
    outside = np.ones(len(gains), bool)
    while outside.any():  # Prim's algorithm
        joined = int(np.argmax(np.where(outside, best, -1)))
        outside[joined] = False
        nearer = outside & (gains[joined] > best)
        parents[nearer], best[nearer] = joined + 1, gains[joined, nearer]
    return np.append(-1, parents)


def link_gains(cases: Cases, n_states: Ints) -> Floats:
    """(features, features) N · I(X; Y | class), over the N labelled cases in which both are observed.

    It is what a link between them adds to the log-likelihood of those cases.
    """
    from scipy.special import xlogy

    starts = starts_of(n_states[1:])
    size = int(starts[-1])
    firsts = starts[:-1]
    what = f"Comparing all pairs of {len(firsts):,} features for a tree"
    enforce("memory_bytes", 32 * size**2, what, "Use fewer features, or no tree.")
    gains = np.zeros((len(firsts), len(firsts)))
    for c in range(n_states[0]):
        members = np.flatnonzero(cases.codes[0] == c)
        pairs = np.zeros((size, size))
        for chosen in chunks(len(members), size):
            some = cases.take(members[chosen])
            features, case = np.nonzero(some.codes[1:] != GAP)
            marks = np.zeros((size, len(some)))
            marks[firsts[features] + some.codes[1:][features, case], case] = 1
            pairs += (marks * some.frequencies) @ marks.T
        margins = np.add.reduceat(pairs, firsts, axis=1)
        totals, of_margins = (np.add.reduceat(x, firsts) for x in (margins, xlogy(margins, margins)))
        of_pairs = np.add.reduceat(np.add.reduceat(xlogy(pairs, pairs), firsts), firsts, axis=1)
        gains += of_pairs - of_margins - of_margins.T + xlogy(totals, totals)
    return gains


def feature_marginals(network: Network, theta: Floats) -> dict[str, Floats]:
    """(classes, states, ...) P(feature | class) for each feature, from `theta` of shape (size, ...).

    A number has its mean and its standard deviation in place of states.
    """
    marginals: dict[str, Floats] = {}
    features = network.children(network.variables[0])
    tables = {t.name: t for t in network._layout.tables}
    for name in (network.variables[v] for v in network._graph.order.tolist()):
        if name in tables and (table := tables[name]).parents:
            values = theta[table.cells].reshape(*table.shape, *theta.shape[1:])
            if len(table.parents) > 1:
                values = np.einsum("cp...,cps...->cs...", marginals[table.parents[1].name], values)
            marginals[name] = values
    for name, (mean, loadings) in _normals(network, theta).items():
        marginals[name] = np.stack([mean, np.sqrt(sum(own**2 for own in loadings.values()))], axis=1)
    return {name: marginals[name] for name in features}


def feature_covariances(network: Network, theta: Floats) -> Floats:
    """(classes, numbers, numbers) the covariances of the numeric features in each class."""
    normals = _normals(network, theta)
    roots = np.zeros((len(network.states(network.variables[0])), len(normals), len(normals)))
    for i, (_, loadings) in enumerate(normals.values()):
        for name, loading in loadings.items():
            roots[:, i, list(normals).index(name)] = loading
    return roots @ roots.swapaxes(1, 2)


def _normals(network: Network, theta: Floats) -> dict[str, tuple[Floats, dict[str, Floats]]]:
    """Each numeric feature as mean + Σ loading · ε, where each number has a standard normal ε of its own.

    Means and loadings are (classes, ...). They follow from putting the earlier numbers into each regression.
    """
    layout = network._layout
    found = dict[str, tuple[Floats, dict[str, Floats]]]()
    for at, node in enumerate(layout.nodes):
        if node.node.is_numeric and node.parents:
            coefficients = node.coefficients(theta[layout.parameters(at)].reshape(node.size, -1))
            n_classes = len(node.parents[0].states)
            if not node.labels[0].given:  # the classes differ only by a shift of the intercept
                first, shifts, shared = np.split(coefficients, [1, n_classes])
                coefficients = np.array([np.vstack([first + shift, shared]) for shift in (0, *shifts)])
            by_class = coefficients.reshape(n_classes, -1, *theta.shape[1:])
            mean, *slopes, sd = by_class.swapaxes(0, 1)
            loadings = {node.name: sd}
            for slope, parent in zip(slopes, node.parents[1:], strict=True):
                mean = mean + slope * found[parent.name][0]
                for name, loading in found[parent.name][1].items():
                    loadings[name] = loadings.get(name, 0) + slope * loading
            found[node.name] = mean, loadings
    return found


def feature_information(network: Network, theta: Floats, shares: Floats) -> dict[str, float]:
    """The mutual information of each feature with a class that has these `shares`, in bits."""
    from scipy.special import entr

    def nats(name: str, given: Floats) -> float:
        if name in network.numeric:
            return _normal_information(shares, *given.T)
        return float(entr(shares @ given).sum() - shares @ entr(given).sum(axis=1))

    marginals = feature_marginals(network, theta)
    return {name: max(nats(name, given) / np.log(2), 0.0) for name, given in marginals.items()}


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
