"""Networks over time, against sums over every course that a short sequence can take."""

import itertools
import math
import time

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import dirinet as dn

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
STEPS = {"sequence": "sequence", "time": "step"}
ARCS = "g -> x, lag(y) -> x, lag(s) -> s, lag(s, 2) -> s, x -> s, s -> y, g -> y, s -> z"


class Course:
    """A static g, a treatment x that follows the last y, a hidden s of second order, and a number z."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        shapes = {
            "g": (),
            "first(x)": (2,),
            "x": (2, 2),
            "first(s)": (2,),
            "first(s, 2)": (2, 2),
            "s": (2, 2, 2),
        }
        self.tables = {name: rng.dirichlet([2, 2], shape) for name, shape in shapes.items()}
        self.odds, self.normal = (
            rng.normal(size=3),
            np.array([rng.normal(size=2), rng.uniform(0.5, 1.5, 2)]).T,
        )
        self.model = dn.Dynamic(
            ARCS,
            dict.fromkeys("gxsy", (0, 1)),
            hidden=["s"],
            static=["g"],
            nodes={"y": dn.Logistic(), "z": dn.Gaussian(by="s")},
            tables=self.tables | {"y": self.odds, "z": self.normal.ravel()},
        )

    def courses(self, rows, set_x=()):
        """Each way to fill in the gaps of `rows`, as an array (steps, g x s y), with its probability."""
        known = np.array([[row.get(name, np.nan) for name in "gxsy"] for row in rows], float)
        gaps = [at for at in zip(*np.nonzero(np.isnan(known)), strict=True) if at[1] or not at[0]]
        for filled in itertools.product([0, 1], repeat=len(gaps)):
            for at, value in zip(gaps, filled, strict=True):
                known[at] = value
            known[:, 0] = known[0, 0]
            course = known.astype(int)
            yield course, self._joint(course, rows, set_x)

    def _joint(self, course, rows, set_x):
        (g, *_), x, s, y = course.T
        p = self.tables["g"][g]
        for t, row in enumerate(rows):
            if t not in set_x:
                p *= self.tables["x"][g, y[t - 1], x[t]] if t else self.tables["first(x)"][g, x[t]]
            p *= self.tables[["first(s)", "first(s, 2)", "s"][min(t, 2)]][*s[:t][::-1][:2], x[t], s[t]]
            p *= special.expit((2 * y[t] - 1) * (self.odds @ [1, s[t], g]))
            if not math.isnan(z := row.get("z", math.nan)):
                mean, sd = self.normal[s[t]]
                p *= math.exp(-(((z - mean) / sd) ** 2) / 2) / (sd * math.sqrt(2 * math.pi))
        return p

    def beliefs(self, rows, set_x=()):
        """(steps, g x s y) the probability of the state 1."""
        courses, weights = zip(*self.courses(rows, set_x), strict=True)
        return np.average(courses, axis=0, weights=weights)

    def data(self, seed):
        """Sequences of 4, 1 and 3 steps with gaps. The first misses a visit, and the last has no g."""
        frame = self.model.simulate(4, n=3, seed=seed).astype(float).drop(index=[1, 5, 6, 7, 11])
        frame[["x", "y", "z"]] = frame[["x", "y", "z"]].mask(np.random.default_rng(seed).random((7, 3)) < 0.2)
        return frame.assign(g=frame.g.mask(frame.sequence == 3)).astype({"sequence": int, "step": int})


def each_sequence(data):
    for name, own in data.groupby("sequence"):
        yield str(name), own.set_index("step").reindex(range(1, own.step.max() + 1)).to_dict("records")


def ones(frame, name, variables):
    own = frame.probability.loc[name].xs("1", level="value").unstack()
    return own[list(variables)].to_numpy()


@pytest.mark.parametrize("seed", range(3))
def test_likelihood_filtering_and_smoothing(seed):
    truth = Course(seed)
    data, total = truth.data(seed), 0.0
    smoothed = truth.model.smooth(data, variables=list("gxsy"), **STEPS)
    filtered = truth.model.filter(data, variables=list("xsy"), **STEPS)
    for name, rows in each_sequence(data):
        total += math.log(sum(p for _, p in truth.courses(rows)))
        assert ones(smoothed, name, "gxsy") == pytest.approx(truth.beliefs(rows))
        so_far = np.array([truth.beliefs(rows[: t + 1])[-1, 1:] for t in range(len(rows))])
        assert ones(filtered, name, "xsy") == pytest.approx(so_far)
    assert dn.log_likelihood(truth.model, data, **STEPS) == pytest.approx(total)


@pytest.mark.parametrize("do", [None, {"x": 1}])
def test_forecasts(do):
    truth = Course(1)
    data = truth.data(1).query("sequence > 1")
    found = truth.model.forecast(data, steps=2, do=do, **STEPS)
    for name, rows in each_sequence(data):
        expected = truth.beliefs([*rows, *[do or {}] * 2], range(len(rows), 9) if do else ())[-2:]
        assert ones(found, name, "sy") == pytest.approx(expected[:, 2:])
        numbers, shares = (
            found.loc[name].xs("z", level="variable"),
            np.array([1 - expected[:, 2], expected[:, 2]]),
        )
        assert numbers.expected.to_numpy() == pytest.approx(truth.normal[:, 0] @ shares)
        below = stats.norm.cdf(numbers.new_upper.to_numpy(), *truth.normal.T[..., None])
        assert (below * shares).sum(axis=0) == pytest.approx([0.975] * 2, abs=1e-5)


@pytest.mark.parametrize("do", [None, {"x": 0}])
def test_simulation(do):
    truth, n = Course(2), 20_000
    drawn = truth.model.simulate(3, n=n, seed=1, do=do, include_hidden=True).astype(float)
    expected = truth.beliefs([do or {}] * 3, range(3) if do else ())
    assert np.abs(drawn.groupby("step")[list("gxsy")].mean().to_numpy() - expected).max() < 4 * 0.5 / n**0.5
    assert (drawn.groupby("sequence").g.nunique() == 1).all()


def test_an_estimate_recovers_the_model_from_ragged_sequences():
    truth = Course(3)
    data = truth.model.simulate(6, n=150, seed=1, include_hidden=True).query("step <= 3 + sequence % 4")
    data = data[(data.index % 11 > 0) | (data.step == 1)]
    found = dn.estimate(truth.model.replace(tables=None, hidden=()), data, seed=1, **STEPS)
    gain = 2 * (found.log_likelihood - dn.log_likelihood(truth.model, data, **STEPS))
    assert 0.001 < stats.chi2.cdf(gain, found.free_parameters) < 0.999


def test_a_posteriors_forecast_averages_over_the_shared_table():
    """With a ~ Beta(4, 2) for staying and b ~ Beta(1, 2) for coming back, it is E[a²] + E[1 − a] E[b]."""
    post = dn.fit(
        dn.Dynamic("lag(y) -> y"),
        {"sequence": [1] * 5 + [2] * 2 + [3], "y": [1, 1, 1, 1, 0, 0, 0, 1]},
        seed=1,
    )
    one, two = (post.forecast(steps=2).loc[("3", ahead, "y", "1")] for ahead in (1, 2))
    assert (one.lower, one.upper) == pytest.approx(stats.beta.ppf([0.025, 0.975], 4, 2), abs=0.03)
    assert abs(two.probability - (10 / 21 + 1 / 9)) < 4 * two.sd / 4000**0.5 < 10 / 21 - 4 / 9


def test_an_autoregression_with_gaps_has_the_normal_likelihood_and_forecast():
    model = dn.Dynamic("lag(y) -> y", numeric=["y"], tables={"first(y)": [0, 1], "y": [0, 0.6, 0.8]})
    data = pd.DataFrame({"step": [1, 2, 5, 6], "y": [0.3, -1, 0.5, 2]})
    covariance = 0.6 ** np.abs(np.subtract.outer(data.step.values, data.step.values))
    expected = stats.multivariate_normal.logpdf(data.y, cov=covariance)
    assert dn.log_likelihood(model, data, time="step") == pytest.approx(expected)
    found, decay = model.forecast(data, steps=3, time="step"), 0.6 ** np.arange(1, 4)
    assert found.expected.to_numpy() == pytest.approx(2 * decay)
    assert found.new_lower.to_numpy() == pytest.approx(
        stats.norm.ppf(0.025, 2 * decay, (1 - decay**2) ** 0.5), abs=1e-5
    )


def test_an_autoregression_is_forecast_for_a_year():
    model = dn.Dynamic("lag(y) -> y", numeric=["y"], tables={"first(y)": [0, 1], "y": [1, 0.99, 2]})
    found = model.forecast({"y": [3.5, 7.5]}, steps=365)
    decay = 0.99 ** np.arange(1, 366)
    mean = 100 + (7.5 - 100) * decay
    sd = 2 * np.sqrt((1 - decay**2) / (1 - 0.99**2))
    assert found["expected"].to_numpy() == pytest.approx(mean)
    assert found["new_upper"].to_numpy() == pytest.approx(mean + 1.959964 * sd, abs=1e-4)


def test_a_forecast_goes_on_from_missing_values():
    tables = {"first(y)": [0, 1], "first(y, 2)": [0, 0.5, 1], "y": [0, 0.5, 0.3, 1]}
    model = dn.Dynamic("lag(y) -> y, lag(y, 2) -> y", numeric=["y"], tables=tables)
    pasts = [[1, 2, 3, np.nan], [1, 2, np.nan, 3], [np.nan, 2], [2], [0, 2, 1, np.nan]]
    data = {"sequence": np.repeat(range(5), list(map(len, pasts))), "y": np.concatenate(pasts)}
    found = model.forecast(data, steps=365)
    for past, (_, own) in zip(pasts, found.groupby("sequence"), strict=True):
        n, seen = len(past) + 365, np.flatnonzero(~np.isnan(past))
        root = np.linalg.inv(np.eye(n) - 0.5 * np.eye(n, k=-1) - 0.3 * np.eye(n, k=-2))
        joint = root @ root.T
        gain = np.linalg.solve(joint[np.ix_(seen, seen)], joint[seen]).T
        mean, sd = gain @ np.take(past, seen), np.diag(joint - gain @ joint[seen])[-365:] ** 0.5
        assert own["expected"].to_numpy() == pytest.approx(mean[-365:], abs=1e-9)
        assert own["new_upper"].to_numpy() == pytest.approx(mean[-365:] + 1.959964 * sd, abs=1e-4)


@pytest.mark.parametrize("last", ["b", None])
def test_a_long_forecast_averages_over_a_categorical_covariate(last):
    moves = np.array([[0.9, 0.1], [0.3, 0.7]])
    tables = {"first(c)": [0.5, 0.5], "c": moves, "first(y)": [0, 2, 1], "y": [0, 0.6, 2, 1]}
    model = dn.Dynamic("lag(y) -> y, c -> y, lag(c) -> c", {"c": ["a", "b"]}, numeric=["y"], tables=tables)
    with pytest.warns(dn.DirinetWarning, match="Monte Carlo"):
        found = model.forecast({"y": [0, 1.8], "c": ["a", last]}, steps=60)
    assert not found.attrs["is_exact"]
    found = found.xs("y", level="variable")
    grid = np.linspace(-10, 15, 501)
    shares = np.array([0, 1]) if last else moves[0] * stats.norm.pdf(1.8, [0, 2])
    joint = np.outer(shares / shares.sum(), np.isclose(grid, 1.8))
    steps = [0.05 * stats.norm.pdf(grid, 0.6 * grid[:, None] + shift) for shift in (0, 2)]
    for _, row in found.iterrows():
        joint = np.einsum("cx,cxy->cy", moves.T @ joint, steps)
        assert row.expected == pytest.approx(joint.sum(axis=0) @ grid, abs=0.06)
        assert np.interp(row.new_upper, grid + 0.025, joint.sum(axis=0).cumsum()) == pytest.approx(
            0.975, abs=0.005
        )


@pytest.mark.filterwarnings("error:.*cannot tell apart")
def test_the_first_steps_of_one_series_are_not_called_collinear():
    data = dict(zip("xyz", np.random.default_rng(0).normal(size=(3, 40)), strict=True))
    model = dn.Dynamic("lag(y) -> y, lag(y, 2) -> y, x -> y, z -> y", numeric=["x", "y", "z"])
    dn.fit(model, data, seed=1)
    with pytest.warns(dn.DirinetWarning, match="In 'y'.* cannot tell apart"):
        dn.fit(model, data | {"z": 2 * data["x"]}, seed=1)


def test_a_few_explosive_draws_do_not_blur_a_long_forecast():
    from scipy.stats import norm

    y = np.array([0.3, -0.8, -0.2, 0.9, 1.1, 0.4, -0.5, -1.2, -0.6, 0.2, 0.7, 0.1])
    post = dn.fit(dn.Dynamic("lag(y) -> y", numeric=["y"]), {"y": y}, draws=250, seed=0)
    solution = post._solution
    points = solution.log_theta()[solution.layout.parameters(1)]
    intercept, slope, sd = solution.layout.nodes[1].coefficients(points)
    assert np.abs(slope).max() > 1.1
    mean = intercept * (1 - slope**100) / (1 - slope) + slope**100 * y[-1]
    spread = sd * np.sqrt((1 - slope**200) / (1 - slope**2))
    upper = post.forecast(steps=100)["new_upper"].iloc[-1]
    assert norm.cdf(upper, mean, spread).mean() == pytest.approx(0.975, abs=1e-5)
    with pytest.raises(dn.DirinetError, match="explodes by step"):
        post.forecast(steps=3000)


@pytest.mark.parametrize("do", [{"g": "b"}, {"g": "a", "x": 1.5}])
def test_the_recursion_agrees_with_integrating_over_the_whole_future(do, monkeypatch):
    rng = np.random.default_rng(0)
    data = {"sequence": np.repeat(range(6), 9), "g": rng.choice(["a", "b"], 54)}
    data |= {"x": rng.normal(5, 2, 54), "y": rng.normal(size=54), "age": np.repeat(rng.normal(size=6), 9)}
    arcs = "x -> y, lag(y) -> y, lag(y, 3) -> y, lag(g) -> y, lag(y) -> x, lag(x, 2) -> x, age -> x"
    post = dn.fit(dn.Dynamic(arcs, numeric=["x", "y", "age"], static=["age"]), data, draws=50, seed=0)
    with monkeypatch.context() as patch:
        patch.delattr("dirinet.questions.time.averaging.NumericBeliefs")
        found = post.forecast(steps=9, do=do)
    monkeypatch.setattr("dirinet.questions.time.averaging.normal_forecasts", lambda *_: None)
    pd.testing.assert_frame_equal(found, post.forecast(steps=9, do=do), atol=1e-5)


@pytest.mark.parametrize("node", [dn.Ordinal(), dn.NoisyOR(), dn.Logistic()])
def test_a_regression_on_the_past_is_that_of_the_shifted_table(node):
    data = Course(4).model.simulate(5, n=60, seed=1)[["sequence", "step", "g", "y"]]
    over_time = dn.estimate(dn.Dynamic("lag(y) -> y, g -> y", static=["g"], nodes={"y": node}), data, **STEPS)
    shifted = data.assign(before=data.groupby("sequence").y.shift()).dropna()
    flat = dn.estimate(dn.Network("before -> y, g -> y", nodes={"y": node}), shifted)
    assert over_time.coefficients("y").value.to_numpy() == pytest.approx(
        flat.coefficients("y").value, abs=1e-4
    )


@pytest.mark.parametrize("work", [dn.fit, dn.estimate])
def test_a_slice_that_is_too_wide_is_refused_at_once(work):
    chains = [f"s{i}" for i in range(30)]
    arcs = [
        arc for a, b in itertools.pairwise(chains) for arc in ((f"lag({a})", a), (a, f"y{a}"), (b, f"y{a}"))
    ]
    data = pd.DataFrame(
        np.random.default_rng(0).integers(2, size=(500, 29)), columns=[f"y{a}" for a in chains[:-1]]
    )
    start = time.process_time()
    with pytest.raises(dn.LimitError, match="step cells"):
        work(dn.Dynamic(arcs, dict.fromkeys(chains, 2), hidden=chains), data)
    assert time.process_time() - start < 20  # with any compiling


def test_a_static_variable_that_changes_is_an_error():
    with pytest.raises(dn.DirinetError, match="'g'.*static"):
        dn.fit(dn.Dynamic("g -> y, lag(y) -> y", static=["g"]), {"g": [0, 1], "y": [0, 1]})


def test_a_column_of_steps_given_as_many_sequences_gets_a_warning():
    model = dn.HMM(
        2, [0, 1], tables={"start": [0.5, 0.5], "transition": np.eye(2), "emission": [[0.9, 0.1], [0.2, 0.8]]}
    )
    for work in (model.viterbi, model.smooth, model.filter, lambda data: dn.log_likelihood(model, data)):
        with pytest.warns(dn.DirinetWarning, match="No sequence has more than one step"):
            work(np.array([[0], [1], [1]]))
