"""Networks in which variable 0 is a class, and a parent of every other variable, its *features*.

In naive Bayes the class is a feature's only parent. In the tree-augmented model a feature may have one other
feature as its second parent (Friedman, Geiger and Goldszmidt, *Bayesian network classifiers*, 1997).
"""

import numpy as np
from numpy.typing import NDArray

from dirinet.core.arrays import Bools, Floats, Ints, chunks, log, starts_of
from dirinet.core.data.case_inference import CaseLikelihoods
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.kernels import kernel
from dirinet.core.limits import enforce
from dirinet.core.network.families import Families
from dirinet.core.network.model import Network

_BLOCK = 1024  # cases at a time; their sums stay in the cache


def class_log_joints(network: Network, theta: Floats, cases: Cases) -> Floats:
    """(classes, cases) log P(class, observed features). The cases' own classes are not looked at."""
    log_theta, codes = log(theta), np.require(cases.codes, np.int16, ["C", "W"])
    joints, unfinished = _sum_of_logs(log_theta, codes, network._families)
    n_classes, left = len(joints), np.flatnonzero(unfinished)
    for some in chunks(len(left), n_classes * len(codes)):
        chosen = left[some]
        variants = cases.take(np.tile(chosen, n_classes))
        variants.codes[0] = np.repeat(np.arange(n_classes), len(chosen))
        joints[:, chosen] = CaseLikelihoods(network, variants)(log_theta).reshape(n_classes, -1)
    return joints


@kernel()
def _sum_of_logs(log_theta: Floats, codes: NDArray[np.int16], families: Families) -> tuple[Floats, Bools]:
    """log P(class) + Σ log P(feature | class, second parent), and the cases for which that is not the joint.

    A gap's table sums to 1 and drops out, unless the gap is the second parent of an observed feature.
    """
    n_variables, n = codes.shape
    n_classes = families.n_states[0]
    joints, unfinished = np.empty((n_classes, n)), np.zeros(n, np.bool_)
    for first in range(0, n, _BLOCK):
        last = min(first + _BLOCK, n)
        for c in range(n_classes):
            sums = joints[c][first:last]
            for i in range(len(sums)):
                sums[i] = log_theta[c]
            for v in range(1, n_variables):
                at, values = families.starts[v], codes[v][first:last]
                table = log_theta[families.table_starts[v] + c * families.strides[at] :]
                if families.starts[v + 1] - at == 2:
                    for i in range(len(sums)):
                        if values[i] >= 0:
                            sums[i] += table[values[i]]
                    continue
                given, stride = codes[families.members[at + 1]][first:last], families.strides[at + 1]
                for i in range(len(sums)):
                    if values[i] >= 0 and given[i] >= 0:
                        sums[i] += table[given[i] * stride + values[i]]
                    elif values[i] >= 0:
                        unfinished[first + i] = True
    return joints, unfinished


def feature_tree(cases: Cases, n_states: Ints) -> Ints:
    """(variables,) each feature's second parent, or −1: the maximum spanning tree of `link_gains`.

    On complete cases it is the tree of greatest likelihood. Its root is the first feature; ties go to the
    earlier feature; and a link that gains nothing is left out.
    """
    gains = link_gains(cases, n_states)
    gains = np.round(gains / (cases.frequencies.sum() or 1), 10)  # so that rounding cannot break a tie
    parents, best = np.full(len(gains), -1), np.zeros(len(gains))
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
    size, firsts = int(starts[-1]), starts[:-1]
    what = f"Comparing all pairs of {len(firsts):,} features for a tree"
    enforce("memory_bytes", 32 * size**2, what, "Use fewer features, or no tree.")
    gains = np.zeros((len(firsts), len(firsts)))
    for c in range(n_states[0]):
        members, pairs = np.flatnonzero(cases.codes[0] == c), np.zeros((size, size))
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
    """(classes, states, ...) P(feature | class) for each feature, from `theta` of shape (cells, ...)."""
    marginals: dict[str, Floats] = {}
    for v in network._families.order[1:].tolist():
        table = network._layout.tables[v]
        values = theta[table.cells].reshape(*table.shape, *theta.shape[1:])
        if len(table.parents) > 1:
            values = np.einsum("cp...,cps...->cs...", marginals[table.parents[1].name], values)
        marginals[table.name] = values
    return {name: marginals[name] for name in network.variables[1:]}


def feature_information(network: Network, theta: Floats) -> dict[str, float]:
    """The mutual information of each feature with the class, in bits."""
    from scipy.special import entr

    shares = theta[network._layout.tables[0].cells]
    return {
        name: max(float(entr(shares @ given).sum() - shares @ entr(given).sum(axis=1)) / np.log(2), 0.0)
        for name, given in feature_marginals(network, theta).items()
    }


def relative_entropy(memberships: Floats, weights: Floats) -> float:
    """1 − mean H(class | case) / log K for `memberships` (K, cases): 1 if every case's class is certain."""
    from scipy.special import entr

    if len(memberships) == 1:
        return float("nan")
    return float(1 - entr(memberships).sum(axis=0) @ weights / (weights.sum() * np.log(len(memberships))))
