"""How often noise gives a confident link. `make validate` records it."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

import dirinet as dn
from benchmarks.rates import PROMISED, Line, happens, is_within

type Study = Callable[[np.random.Generator], pd.DataFrame]

SURE = 0.95


def _categories(rng: np.random.Generator, n: int) -> dict[str, Any]:
    return {"A": rng.choice(list("pq"), n), "B": rng.choice(list("pqr"), n), "C": rng.choice(list("pqrs"), n)}


def rare_states(rng: np.random.Generator, n: int = 1140) -> pd.DataFrame:
    rare = {name: rng.permutation(n) < count for name, count in (("D", 5), ("E", 12), ("F", 30))}
    return pd.DataFrame(_categories(rng, n) | rare)


def skewed(rng: np.random.Generator, n: int = 300) -> pd.DataFrame:
    numbers = {
        "x": rng.lognormal(0, 1.5, n),
        "y": rng.lognormal(size=n),
        "z": rng.negative_binomial(1, 0.1, n),
    }
    return pd.DataFrame(_categories(rng, n) | numbers)


def heavy_tails(rng: np.random.Generator, n: int = 300) -> pd.DataFrame:
    numbers = {"x": rng.standard_cauchy(n), "y": rng.standard_t(2, n), "z": rng.standard_t(4, n)}
    return pd.DataFrame(_categories(rng, n) | numbers)


def awkward(rng: np.random.Generator, n: int = 300) -> pd.DataFrame:
    zeros = rng.lognormal(size=n) * (rng.random(n) < 0.3)
    numbers = {"x": rng.lognormal(size=n), "y": rng.standard_t(2, n), "z": zeros}
    return pd.DataFrame(_categories(rng, n) | numbers).assign(A=1 * (rng.permutation(n) < 6))


def with_gaps(frame: pd.DataFrame, rng: np.random.Generator, share: float = 0.25) -> pd.DataFrame:
    return frame.mask(rng.random(frame.shape) < share)


def clinics(rng: np.random.Generator, n_groups: int = 20, size: int = 20) -> pd.DataFrame:
    """Each variable has effects of its own for the clinics. `w` is constant within them."""
    a, b, x, y, w = rng.normal(size=(5, n_groups)).repeat(size, axis=1)
    columns = {
        "A": happens(rng, a),
        "B": happens(rng, 1.5 * b),
        "x": rng.normal(x),
        "y": np.exp(rng.normal(y)),
    }
    return pd.DataFrame(columns | {"w": w, "clinic": np.arange(n_groups).repeat(size)})


def chain(rng: np.random.Generator, n: int = 500) -> pd.DataFrame:
    """x → m → Y. The gaps in m follow x, and should bring no link between x and Y."""
    x = rng.normal(size=n)
    m = rng.normal(x)
    return pd.DataFrame({"x": x, "m": np.where(happens(rng, x - 0.5), np.nan, m), "Y": happens(rng, 1.5 * m)})


NOISE: dict[str, Study] = {
    "Six categories, with states of 5, 12 and 30 cases in 1,140": rare_states,
    "Three categories and three skewed numbers, 300 cases": skewed,
    "The same with heavy tails": heavy_tails,
    "A rare state, skew, heavy tails and many zeros": awkward,
    "The same with 40 cases": lambda rng: awkward(rng, 40),
    "The same with 300 cases, and a quarter of all values missing": lambda rng: with_gaps(awkward(rng), rng),
    "Five variables that differ among 20 clinics": clinics,
}


def links_in(frame: pd.DataFrame, **options: Any) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore", category=dn.DirinetWarning):
        options = {"groups": ["clinic"] if "clinic" in frame else [], "seed": 0} | options
        table = dn.arc_probabilities(frame, **options).table
    return table + table.T


def false_links(study: Study, runs: int, **options: Any) -> int:
    return sum(
        links_in(study(rng), **options).max(axis=None) > SURE for rng in np.random.default_rng(0).spawn(runs)
    )


def false_evidence(runs: int) -> int:
    """In `compare`, Bayes factors above 10 for a link between two independent log-normal numbers."""
    count = 0
    for rng in np.random.default_rng(0).spawn(runs):
        frame = pd.DataFrame(rng.lognormal(0, 1.5, (200, 2)), columns=["x", "y"])
        table = dn.compare({"link": "x -> y", "none": "x, y"}, frame, loo=False, draws=100, seed=0).table
        count += table.log_bayes_factor["none"] < -np.log(10)
    return count


def noise_lines(runs: int) -> Iterator[Line]:
    def line(study: str, count: int) -> Line:
        verdict = "within chance" if is_within(count, runs, PROMISED) else "missed"
        return {
            "Study": study,
            "Runs": f"{runs:,}",
            "Rate": f"{count / runs:.1%}",
            "Verdict": "met" if count <= PROMISED * runs else verdict,
        }

    for name, study in NOISE.items():
        yield line(name, false_links(study, runs))
    shortcuts = (links_in(chain(rng)).loc["x", "Y"] > SURE for rng in np.random.default_rng(0).spawn(runs))
    yield line("The ends of a chain whose middle is missing in 40% of 500 cases", sum(shortcuts))
    yield line("`compare` on two log-normal numbers: a Bayes factor above 10", false_evidence(runs))
