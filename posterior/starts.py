"""Starts for the nodes of a mixture. Random parameters lie far from the cases, and leave classes empty."""

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.posterior.problem import Problem

_PLAIN_STEPS = (1, 2, 10)


def among_the_cases(problem: Problem, point: Floats, rng: np.random.Generator) -> Floats:
    """The point after some steps of EM in which only the nodes move, each to its `plain` fit.

    Many steps give a good start, much the same each time, and few give more varied ones.
    """
    layout = problem.layout
    point = point.copy()
    simpler = [
        i
        for i in problem.free_nodes
        if layout.nodes[i].variables & set(problem.hidden)
        and layout.nodes[i].plain(layout.nodes[i].no_statistics) is not None
    ]
    for _ in range(rng.choice(_PLAIN_STEPS) if simpler else 0):
        value, _, statistics = problem.data.completed(point)
        for i in simpler if value > -np.inf else ():
            point[layout.parameters(i)] = layout.nodes[i].plain(statistics[i])
    return point
