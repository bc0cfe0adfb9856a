"""How often 95% intervals hold the truth under the default priors, in studies that are hard for them.

`make validate` records these, and the tests use the same studies with fewer runs.
"""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import stats

import dirinet as dn

type Held = dict[str, list[bool]]
"""By quantity, whether each of its intervals held the truth."""

PROMISED = 0.95


def confounded(rng: np.random.Generator, n: int = 3000, gaps: float = 0.3) -> pd.DataFrame:
    """A drug that does nothing, which the severely ill are more likely to get."""
    severe = rng.integers(2, size=n)
    drug = rng.random(n) < np.where(severe, 0.8, 0.2)
    death = rng.random(n) < np.where(severe, 0.5, 0.1)
    return pd.DataFrame(
        {"death": 1 * death, "drug": 1 * drug, "severe": np.where(rng.random(n) < gaps, np.nan, severe)}
    )


DRUG = dn.Network({"death": ["drug", "severe"]}, nodes={"death": dn.Logistic()})


def gaps_in_a_confounder(rng: np.random.Generator) -> Held:
    post = dn.fit(DRUG, confounded(rng), draws=250, chains=2, seed=rng)
    return {"the risk ratio": _holds(post.effect({"death": 1}, {"drug": (1, 0)}).ratio, 1)}


MEANS, SDS = np.array([3.0, 30, 2000]), np.array([0.5, 2, 10])


def classes(k: int, **priors: tuple[float, float]) -> dn.Network:
    return dn.Network("U -> y", {"U": k}, ["U"], nodes={"y": dn.Gaussian(by="U", priors=priors)})


def far_classes(rng: np.random.Generator) -> Held:
    y = rng.normal(MEANS.repeat(100), SDS.repeat(100))
    found = dn.fit(classes(3), {"y": y}, draws=250, chains=2, seed=rng).coefficients("y")
    means, sds = (found.xs(term, level="term") for term in ("intercept", "sd"))
    order = np.argsort(means["mean"].to_numpy())
    return {"means": _within(means.iloc[order], MEANS), "sds": _within(sds.iloc[order], SDS)}


def near(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Two classes that are 3 sd apart."""
    return {"y": rng.normal(3.0 * (rng.random(200) < 0.5))}


def near_classes(rng: np.random.Generator) -> Held:
    found = dn.fit(classes(2), near(rng), draws=1000, chains=2, seed=rng).coefficients("y")
    means, sds = (found.xs(term, level="term") for term in ("intercept", "sd"))
    return {"means": _within(means.sort_values("mean"), [0, 3]), "sds": _within(sds, 1)}


def stated_prior(rng: np.random.Generator) -> Held:
    """The truth is drawn from the prior that is stated for it."""
    mean = rng.normal(3, 0.01)
    y = rng.normal(np.repeat([mean, 30], 50), 2)
    model = classes(2, **{"intercept | U=1": (3, 0.01)})
    found = dn.fit(model, {"y": y}, draws=250, chains=2, seed=rng).coefficients("y")
    return {"the stated mean": _within(found.loc[[("1", "intercept")]], mean)}


def few_cases(rng: np.random.Generator) -> Held:
    x = pd.DataFrame(rng.normal(size=(12, 6)), columns=list("abcdef"))
    slopes = np.array([1, -1, 0.5, 0, 0, 2])
    found = dn.fit({"y": list(x)}, x.assign(y=rng.normal(x @ slopes))).coefficients("y")
    return {"slopes": _within(found.loc[list(x)], slopes), "the sd": _within(found.loc[["sd"]], 1)}


def change_score(rng: np.random.Generator) -> Held:
    before, after = rng.multivariate_normal([0, 0], [[1, 0.998], [0.998, 1]], 100).T
    data = {"before": before, "after": after, "y": rng.normal(after - before, 0.063)}
    found = dn.fit("before -> y, after -> y", data).coefficients("y")
    return {"slopes": _within(found.loc[["before", "after"]], [-1, 1])}


def small_group(rng: np.random.Generator) -> Held:
    rates, sizes = [0.006, 0.5], [5000, 40]
    data = {"group": np.repeat(["large", "small"], sizes), "y": rng.poisson(np.repeat(rates, sizes))}
    held = _within(dn.fit(dn.Network("group -> y", nodes={"y": dn.Poisson()}), data).coefficients("y"), rates)
    return {"the large group's rate": held[:1], "the small group's": held[1:]}


CAUSES = [f"x{i}" for i in range(10)]
NOISY_OR = dn.Network({"y": CAUSES}, dict.fromkeys(["y", *CAUSES], (0, 1)), nodes={"y": dn.NoisyOR()})


def with_causes(rng: np.random.Generator, strengths: np.ndarray) -> pd.DataFrame:
    x = pd.DataFrame(1 * (rng.random((500, 10)) < 0.1), columns=CAUSES)
    return x.assign(y=1 * (rng.random(500) > 0.9 * (1 - x * strengths).prod(axis=1)))


def five_present(post: dn.Posterior) -> dn.Answer:
    return post.query({"y": 1}, {name: int(i < 5) for i, name in enumerate(CAUSES)})


def idle_causes(rng: np.random.Generator) -> Held:
    post = dn.fit(NOISY_OR, with_causes(rng, np.zeros(10)), draws=300, chains=2, seed=rng)
    return {"the risk with five present": _holds(five_present(post), 0.1)}


def some_causes(rng: np.random.Generator) -> Held:
    strengths = np.array([0.3, 0, 0, 0, 0, 0.6, 0.2, 0, 0, 0])
    post = dn.fit(NOISY_OR, with_causes(rng, strengths), draws=300, chains=2, seed=rng)
    real = post.coefficients("y").iloc[1:][strengths > 0]
    return {
        "the risk with five present": _holds(five_present(post), 0.37),
        "their strengths": _within(real, strengths[strengths > 0]),
    }


def spread_counts(rng: np.random.Generator) -> Held:
    """Negative binomial, with mean 4 and size 1 in both arms."""
    data = {"arm": np.repeat([0, 1], 100), "y": rng.negative_binomial(1, 0.2, 200)}
    post = dn.fit(dn.Network("arm -> y", numeric=["y"]), data, draws=250, seed=rng)
    treated, control = (post.expect("y", {"arm": arm}) for arm in (1, 0))
    return {
        "the ratio of the means": _holds(treated / control, 1),
        "P(10 or more)": _holds(post.query("y>=10 | arm=1"), 0.8**10),
    }


def costs(rng: np.random.Generator) -> dict[str, np.ndarray]:
    arm = np.repeat([0, 1], 100)
    return {"arm": arm, "cost": rng.lognormal(7 + 0.3 * arm, 1.2)}


def skewed_costs(rng: np.random.Generator) -> Held:
    post = dn.fit(dn.Network("arm -> cost"), costs(rng), draws=250, seed=rng)
    return {
        "the mean": _holds(post.expect("cost", {"arm": 1}), np.exp(7.3 + 1.2**2 / 2)),
        "P(under 200)": _holds(post.query("cost<200 | arm=1"), stats.norm.cdf(np.log(200), 7.3, 1.2)),
    }


def gamma_costs(rng: np.random.Generator) -> Held:
    arm = np.repeat([0, 1], 100)
    data = {"arm": arm, "cost": rng.gamma(1 + arm, 1000 / (1 + arm))}
    post = dn.fit(dn.Network("arm -> cost"), data, draws=250, seed=rng)
    treated, control = (post.expect("cost", {"arm": arm}) for arm in (1, 0))
    return {
        "the mean": _holds(post.expect("cost"), 1000),
        "the ratio of the means": _holds(treated / control, 1),
    }


def skewed_parent(rng: np.random.Generator) -> Held:
    x = rng.lognormal(0, 2, 500)
    model = dn.Network("x -> y", nodes={"y": dn.Logistic()})
    post = dn.fit(model, {"x": x, "y": rng.logistic(size=500) < x - 1}, draws=250, seed=rng)
    return {"the slope": _within(post.coefficients("y").loc[["x"]], 1)}


def many_parents(rng: np.random.Generator) -> Held:
    """One has a slope of 1, and the others none."""
    x = pd.DataFrame(rng.normal(size=(200, 20))).add_prefix("x")
    model = dn.Network({"y": list(x)}, nodes={"y": dn.Logistic()}, covariates=[])
    post = dn.fit(model, x.assign(y=rng.logistic(size=200) < x["x0"]), draws=250, seed=rng)
    held = _within(post.coefficients("y").loc[list(x)], np.eye(20)[0])
    return {"the real slope": held[:1], "the others": held[1:]}


def _holds(answer: dn.Answer, truth: float) -> list[bool]:
    lower, upper = answer.interval()
    return [lower <= truth <= upper]


def _within(found: pd.DataFrame, truth: object) -> list[bool]:
    return ((found["lower"] <= truth) & (found["upper"] >= truth)).tolist()


STUDIES: dict[str, tuple[Callable[[np.random.Generator], Held], int]] = {
    "Logistic; 30% gaps in a confounder; no effect; 3,000 cases": (gaps_in_a_confounder, 100),
    "Hidden classes at 3, 30 and 2,000; 100 cases each": (far_classes, 100),
    "Two hidden classes 3 sd apart; 200 cases": (near_classes, 100),
    "A hidden class whose mean has a stated sd of 0.01": (stated_prior, 100),
    "Gaussian; 12 cases, six parents": (few_cases, 1000),
    "Gaussian; two parents that correlate at 0.998; 100 cases": (change_score, 1000),
    "Poisson; rates of 0.006 in 5,000 cases and 0.5 in 40": (small_group, 1000),
    "NoisyOR; ten causes that do nothing; 500 cases": (idle_causes, 100),
    "NoisyOR; three of ten causes are real; 500 cases": (some_causes, 100),
    "An unnamed count with mean 4 and size 1; 100 an arm": (spread_counts, 200),
    "Unnamed log-normal costs; 100 an arm": (skewed_costs, 200),
    "Unnamed gamma costs with shapes 1 and 2 and equal means; 100 an arm": (gamma_costs, 200),
    "Logistic in a log-normal(0, 2) parent; 500 cases": (skewed_parent, 200),
    "Logistic; 20 parents, 200 cases": (many_parents, 200),
}
"""Each with its number of runs."""


def coverage(study: Callable[[np.random.Generator], Held], runs: int) -> dict[str, float]:
    with warnings.catch_warnings(action="ignore", category=dn.DirinetWarning):  # of short chains
        found = [study(np.random.default_rng(seed)) for seed in range(runs)]
    return {name: float(np.mean([own[name] for own in found])) for name in found[0]}


def is_within_chance(share: float, runs: int) -> bool:
    """Whether true 95% intervals would cover this seldom more than 1 time in 1,000."""
    return bool(stats.binom.cdf(round(share * runs), runs, PROMISED) > 0.001)


def coverage_lines() -> Iterator[dict[str, str]]:
    for title, (study, runs) in STUDIES.items():
        for name, share in coverage(study, runs).items():
            verdict = (
                "met" if share >= PROMISED else "within chance" if is_within_chance(share, runs) else "missed"
            )
            yield {
                "Study": title,
                "Interval of": name,
                "Runs": f"{runs:,}",
                "Coverage": f"{share:.1%}",
                "Verdict": verdict,
            }
