"""Five-variable problems, each stated once for dirinet and once for the oracle."""

import math
from typing import NamedTuple

import numpy as np

from dirinet.core.data.cases import Cases
from dirinet.learning.structure.scores import CountScorer, named_rule
from dirinet.learning.structure.space import GraphSpace, graph_space
from tests.learning.structure import oracle


class Problem(NamedTuple):
    scorer: CountScorer
    space: GraphSpace
    log_weights: np.ndarray
    """For each graph of the oracle's list."""


def scorer_for(name, codes, n_states, ess=1.0, weights=None, intervened=None):
    cases = Cases(codes, weights, intervened)
    return CountScorer(named_rule(name, ess, cases.frequencies.sum()), cases, n_states)


VARIANTS = ("plain", "constrained", "limited", "sparse", "arc prior", "interventions")


def problem(variant="plain", score="bdeu", seed=0, n_cases=60):
    codes, n_states = oracle.random_cases(seed, n_cases)
    arcs, options, data = oracle.all_arcs(5), {}, {}
    sizes, log_prior = arcs.sum(axis=1), np.zeros(len(arcs))
    if variant == "constrained":
        options = {"required": [(3, 1), (1, 4)], "forbidden": [(0, 2)], "tiers": [[0], [3, 2]]}
        log_prior[~(arcs[:, 3, 1] & arcs[:, 1, 4]) | arcs[:, 0, 2] | arcs[:, 3, 0] | arcs[:, 2, 0]] = -np.inf
    elif variant == "limited":
        options = {"max_parents": 1}
        log_prior[sizes.max(axis=1) > 1] = -np.inf
    elif variant == "sparse":
        options = {"prior": "sparse"}
        log_prior = -np.log([1, 4, 6, 4, 1])[sizes].sum(axis=1)
    elif variant == "arc prior":
        options = {"prior": {(0, 4): 0.99, (2, 1): 0.1}}
        log_prior = arcs[:, 0, 4] * math.log(99) - arcs[:, 2, 1] * math.log(9)
    elif variant == "interventions":
        rng = np.random.default_rng(seed)
        data = {"intervened": rng.random(codes.shape) < [[0], [0.4], [0], [0.2], [0]]}
        data["weights"] = rng.choice([0, 0.3, 1, 2.5], n_cases)
    return Problem(
        scorer_for(score, codes, n_states, **data),
        graph_space("ABCDE", **options),
        oracle.all_scores(score, codes, n_states, **data) + log_prior,
    )
