"""Survey weights: the effective size, the intervals' coverage, and that nothing is called exact."""

import itertools
import re
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dirinet as dn
from dirinet.core.data.cases import Cases
from dirinet.core.data.survey_weights import FEWEST_ROWS, rounded, weight_per_case
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("error::dirinet.DirinetWarning")

POPULATION = np.array([[0.63, 0.07], [0.18, 0.12]])
"""P(X, Y): P(X=1) = 0.3, and P(Y=1 | X) = 0.1 and 0.4."""
DESIGNS = {
    "weights unrelated to the values": ([[1, 1], [1, 1]], 0.7),
    "Y=1 sampled 5 times as often": ([[1, 5], [1, 5]], 0),
    "Y=1 sampled a fifth as often": ([[1, 0.2], [1, 0.2]], 0),
    "X=1 sampled a fifth as often": ([[1, 1], [0.2, 0.2]], 0.3),
    "each pair at its own rate": ([[1, 0.2], [0.4, 2]], 0.3),
}
"""The relative chance of being sampled, by X and Y, and the spread of a further log-normal factor."""


def survey(design, n, rng):
    rates, spread = DESIGNS[design]
    chances = (POPULATION * rates).ravel()
    x, y = np.divmod(rng.choice(4, n, p=chances / chances.sum()), 2)
    return pd.DataFrame({"X": x, "Y": y, "w": 1000 * rng.lognormal(0, spread, n) / np.array(rates)[x, y]})


def linearised(w, y):
    """The weight of one case at which the share of `y` has its design-based variance."""
    p = np.average(y, weights=w)
    variance = np.sum((w * (y - p)) ** 2) / w.sum() ** 2
    return w.sum() / (p * (1 - p) / variance)


@given(st.integers(0, 2**32), st.integers(1, 60))
def test_the_divisor_is_the_greatest_that_a_share_needs(seed, n):
    rng, sizes = np.random.default_rng(seed), [2, 3, 2]
    codes = np.array([rng.integers(-1, size, n) for size in sizes], np.int16)
    w = rng.lognormal(5, 1, n) * (rng.random(n) < 0.9)
    needed = [w @ w / w.sum()] if w.any() else [1]
    groups = [w > 0, *((line == k) & (w > 0) for line in codes for k in range(3))]
    for group, line, state in itertools.product(groups, codes, range(3)):
        y = line[group & (line >= 0)] == state
        if len(y) >= FEWEST_ROWS and 0 < y.sum() < len(y):
            needed.append(linearised(w[group & (line >= 0)], y))
    assert weight_per_case(Cases(codes, w), sizes) == pytest.approx(max(needed))


def test_rounding_keeps_the_weight_of_each_kind_of_case():
    rng = np.random.default_rng(0)
    cases = Cases(rng.integers(-1, 2, (2, 500)).astype(np.int16), rng.random(500))

    def totals(cases):
        return np.bincount(3 * cases.codes[0] + cases.codes[1] + 4, cases.weights)

    whole, (note,) = rounded(cases, only_with_gaps=True)
    assert re.search("needs whole cases.*were rounded", note)
    assert np.array_equal(whole.weights % 1 == 0, (whole.codes < 0).any(axis=0))
    assert np.abs(totals(whole) - totals(cases)).max() < 1


def test_equal_weights_change_nothing_but_the_label():
    data = survey("Y=1 sampled 5 times as often", 200, np.random.default_rng(0)).assign(w=4321.5)
    weighted, plain = dn.fit("X -> Y", data, sampling_weights="w"), dn.fit("X -> Y", data)
    np.testing.assert_allclose(weighted.table("Y"), plain.table("Y"))
    assert "200 rows with survey weights, worth 200 cases, so results are approximate" in repr(weighted)
    assert not weighted.predict(data[["X"]], "Y").attrs["is_exact"]


def test_the_election_study():
    path = shared("mixed/ces11.csv")
    with pytest.raises(
        dn.DirinetError, match="look like survey weights.*16,023,538 cases.*`sampling_weights=`"
    ):
        dn.fit("abortion", path, weights="weight")
    row = dn.fit("abortion", path, sampling_weights="weight").table("abortion").loc["Yes"]
    assert row["sd"] == pytest.approx(0.00993, abs=2e-5)  # the linearised standard error
    assert (row["lower"], row["upper"]) == pytest.approx((0.166, 0.204), abs=0.0015)


@pytest.mark.parametrize(
    ("name", "weights", "is_refused"),
    [
        ("k", np.linspace(0.3, 2.2, 40), True),
        ("PWGTP", np.arange(60, 100), True),
        ("k", np.arange(60, 100), False),
        ("weight", np.arange(40) % 3, False),
        ("Freq", np.linspace(0.3, 2.2, 40), False),
    ],
)
def test_frequencies_that_look_like_survey_weights(name, weights, is_refused):
    data = {"A": [0, 1] * 20, name: weights}
    with pytest.raises(dn.DirinetError, match="look like survey") if is_refused else nullcontext():
        dn.fit("A", data, weights=name)
    assert dn.fit("A", data, frequency_weights=name).table("A")["count"].sum() == pytest.approx(sum(weights))


def test_new_data_needs_the_weights_only_to_be_learned_from(tmp_path):
    data = survey("each pair at its own rate", 100, np.random.default_rng(0))
    dn.fit("X -> Y", data, sampling_weights="w").save(tmp_path / "p.nc")
    loaded = dn.load(tmp_path / "p.nc")
    assert "150 rows with survey weights" in repr(loaded.update(data[:50]))
    with pytest.raises(dn.DirinetError, match="survey weights in the column 'w', which this data lacks"):
        loaded.update(data[["X", "Y"]])
    (filled,) = loaded.impute({"X": [1, 0], "Y": [None, 1], "w": [500, 20]}, n=1, seed=1)
    assert filled["w"].tolist() == [500, 20]


def coverage(design, n, runs):
    """How often the 95% intervals hold the population's three free shares: dirinet's, and at Kish's size."""
    rng, model, truth = (
        np.random.default_rng(n),
        dn.Network("X -> Y", {"X": [0, 1], "Y": [0, 1]}),
        [0.3, 0.1, 0.4],
    )
    held = np.zeros((2, 3))
    for _ in range(runs):
        data = survey(design, n, rng)
        posterior = dn.fit(model, data, prior=dn.Uniform(), sampling_weights="w")
        counts = np.vstack([posterior.exponents(name).to_numpy().reshape(-1, 2) for name in "XY"]) - 1
        kish = counts * data.w.sum() ** 2 / (data.w**2).sum() / counts[0].sum()
        for line, cells in zip(held, (counts, kish), strict=True):
            line += np.abs(stats.beta.cdf(truth, cells[:, 1] + 1, cells[:, 0] + 1) - 0.5) < 0.475
    return held / runs


def is_honest(rates, runs):
    return rates.min() > 0.95 - 3 * np.sqrt(0.95 * 0.05 / runs)


def test_intervals_cover_where_kishs_size_does_not():
    ours, kish = coverage("Y=1 sampled a fifth as often", 1500, 150)
    assert is_honest(ours, 150)
    assert not is_honest(kish, 150)


@pytest.mark.slow
@pytest.mark.parametrize("n", [300, 1500])
@pytest.mark.parametrize("design", DESIGNS)
def test_coverage_under_informative_sampling(design, n):
    ours, kish = coverage(design, n, 1000)
    print(f"\n{design}, {n} rows: {ours}; at Kish's size {kish}")
    assert is_honest(ours, 1000)


def test_parts_of_a_survey_keep_the_ratios_of_their_weights():
    data = survey("X=1 sampled a fifth as often", 600, np.random.default_rng(0))
    model = dn.Network("X -> Y", {"X": [0, 1], "Y": [0, 1]}, reading={"sampling_weights": "w"})
    light, heavy = dn.fit(model, data[data.X == 0]), dn.fit(model, data[data.X == 1])
    for both in (light.update(data[data.X == 1]), heavy.merge(light)):
        counts = both.table("X")["count"]
        assert counts["1"] / counts.sum() == pytest.approx(np.average(data.X, weights=data.w))


def test_no_result_in_python_is_exact():
    data = survey("each pair at its own rate", 300, np.random.default_rng(0))
    post = dn.fit("X -> Y", data, sampling_weights="w")
    ratio = post.query("Y=1 | X=1") / post.query("Y=1 | X=0")
    assert not any([post.is_exact, ratio.is_exact, post.table("Y").attrs["is_exact"]])
    assert "exact" not in f"{post!r} {ratio!r} {post.log_marginal_likelihood()}".lower()
    assert "Survey weights make this approximate" in ratio.notes[-1]


@pytest.mark.parametrize(
    "line",
    [
        "fit X->Y whole.csv --report r.html",
        "estimate X->Y gaps.csv",
        "score X->Y whole.csv",
        "compare X->Y X,Y whole.csv",
        "learn whole.csv --method orderings",
        "arcs whole.csv",
        "arcs gaps.csv --draws 200 --seed 1",
        "classify whole.csv Y",
        "classes whole.csv -k 1",
    ],
)
def test_every_command_says_that_it_is_approximate(run, line):
    data = survey("each pair at its own rate", 300, np.random.default_rng(0))
    data.to_csv("whole.csv", index=False)
    data.assign(Y=data.Y.where(data.index % 10 > 0)).to_csv("gaps.csv", index=False)
    status, out, error = run(*line.split(), "--sampling-weights", "w")
    assert status == 0, error
    pages = [
        re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", p.read_text()) for p in Path().glob("*.html")
    ]
    for text in map(str.lower, (out, *pages)):
        assert ("survey weights" in text, "approximate" in text, "exact" in text) == (True, True, False)
