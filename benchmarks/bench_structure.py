"""Structure search: its score and time on ALARM, and its graphs beside pyAgrum's and pgmpy's."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import dirinet as dn
from benchmarks.harness import DATA, Result, cpu_time, seconds
from dirinet.learning.structure.criteria import graph_of
from dirinet.learning.structure.equivalence import structural_hamming_distance

ALARM_GENERATING_SCORE = -218063.0
BRIEF_EFFORT = 0.03
SIMULATED_CASES = 5_000


def run() -> Iterator[Result]:
    yield from _alarm()
    for name in ("child", "insurance", "hepar2"):
        yield _simulated(name)


def _alarm() -> Iterator[Result]:
    frame = pd.read_csv(DATA / "tables" / "alarm_20000.csv.gz", dtype=str).astype("category")
    work = "Search on alarm_20000, BDeu(1)"
    worst = min(dn.learn_structure(frame, score="bdeu", seed=seed).score for seed in range(5))
    learner = agrum_learner(frame)
    theirs = dn.score(agrum_graph(learner), frame, score="bdeu")
    yield Result(
        f"{work}: score, worst of 5 seeds",
        f"{worst:.1f}",
        f"pyAgrum {theirs:.1f}",
        f"{worst - ALARM_GENERATING_SCORE:+.1f} on the generating graph",
        f"{ALARM_GENERATING_SCORE:.1f}",
        worst >= ALARM_GENERATING_SCORE,
    )
    learner = agrum_learner(frame)  # with the data loaded, and no scores cached
    peer = cpu_time(learner.learnDAG)
    for effort, most in ((1, 3), (BRIEF_EFFORT, 1)):
        search = partial(dn.learn_structure, frame, score="bdeu", effort=effort)
        is_reached = all(search(seed=seed).score >= ALARM_GENERATING_SCORE for seed in range(5))
        ours = cpu_time(partial(search, seed=0))
        yield Result(
            f"{work}: time on one core with effort={effort}, {'' if is_reached else 'not '}past that score",
            seconds(ours),
            f"pyAgrum hill climbing {seconds(peer)}",
            f"{ours / peer:.2g}× its time",
            f"at most {most}×",
            is_reached and ours <= most * peer,
        )


def _simulated(name: str) -> Result:
    truth = dn.read_network(DATA / "networks" / f"{name}.bif")
    frame = truth.simulate(SIMULATED_CASES, seed=0)
    frame = frame.apply(lambda column: column.cat.remove_unused_categories())  # as the peers see it
    graphs = [
        dn.learn_structure(frame, score="bdeu", seed=0).network,
        agrum_graph(agrum_learner(frame)),
        pgmpy_graph(frame),
    ]
    scores = [dn.score(graph, frame, score="bdeu") for graph in graphs]
    shown = [
        f"{score:.1f}, SHD {distance(graph, truth)}" for score, graph in zip(scores, graphs, strict=True)
    ]
    return Result(
        f"Search on {SIMULATED_CASES:,} cases from {name}: BDeu(1), and distance from the true class",
        shown[0],
        f"pyAgrum {shown[1]}; pgmpy {shown[2]}",
        f"{scores[0] - max(scores[1:]):+.1f}",
        "no lower than either",
        scores[0] >= max(scores[1:]) - 1e-6,
    )


def distance(graph: dn.Network, truth: dn.Network) -> int:
    reordered = dn.Network({name: graph.parents(name) for name in truth.variables})
    return structural_hamming_distance(graph_of(reordered), graph_of(truth))


def agrum_learner(frame: pd.DataFrame) -> Any:
    import pyagrum as gum

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cases.csv"
        frame.apply(lambda column: "s" + column.cat.codes.astype(str)).to_csv(path, index=False)
        learner = gum.BNLearner(str(path))
    learner.useScoreBDeu()  # its equivalent sample size is 1
    learner.useNoPrior()
    learner.setNumberOfThreads(1)
    learner.useGreedyHillClimbing()
    return learner


def agrum_graph(learner: Any) -> dn.Network:
    names = learner.names()
    return dn.Network([*names, *((names[u], names[v]) for u, v in learner.learnDAG().arcs())])


def pgmpy_graph(frame: pd.DataFrame, score: Any = None) -> dn.Network:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        from pgmpy.estimators import BDeu, HillClimbSearch

        logging.getLogger("pgmpy").setLevel(logging.ERROR)
        score = score or BDeu(frame, equivalent_sample_size=1)
        graph = HillClimbSearch(frame).estimate(scoring_method=score, show_progress=False)
    return dn.Network([*frame.columns, *graph.edges()])
