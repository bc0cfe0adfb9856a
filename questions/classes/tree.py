"""The second parents of tree-augmented naive Bayes, in which variable 0 is the class.

Friedman, Geiger and Goldszmidt, *Bayesian network classifiers*, 1997.
"""

import numpy as np

from dirinet.core.arrays import Floats, Ints, chunks, starts_of
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.limits import enforce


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
