"""A made-up study in clinics, with an outcome for each response of the predictor and each kind of term."""

import numpy as np
import pandas as pd

import dirinet as dn

NODES = {
    "fits": dn.NegativeBinomial(["s(age)", "arm:clinic"], exposure="years", knots={"age": [30, 45, 60, 75]}),
    "visits": dn.Poisson(["log(years)", "age:arm"]),
    "weight": dn.Gaussian(terms=["age:clinic"]),
    "cost": dn.LogNormal(terms=["s(age)"], groups=[], knots={"age": [30, 45, 60, 75]}),
    "stay": dn.LogNormal(terms=["log(years)"], groups=[]),
    "cured": dn.Logistic(priors={"arm=b": (0.5, 1)}),
    "ward": dn.Logistic(["s(age)"], knots={"age": [30, 50, 70]}),
    "pain": dn.Ordinal(["age^2"]),
}
STATES = {"arm": ["a", "b"], "cured": [0, 1], "ward": [0, 1, 2], "pain": [0, 1, 2]}


def model(*outcomes):
    parents = {name: ["arm", "age", *["years"] * (name in ("fits", "visits", "stay"))] for name in outcomes}
    has_years = any("years" in own for own in parents.values())
    return dn.Network(
        parents,
        {name: own for name, own in STATES.items() if name in ("arm", *outcomes)},
        numeric=["age"],
        nodes={name: NODES[name] for name in outcomes} | ({"years": dn.LogNormal()} if has_years else {}),
        groups=["clinic"],
    )


def cases(n=48, clinics=6):
    rng = np.random.default_rng(0)
    clinic = np.arange(n) % clinics
    treated = rng.integers(2, size=n)
    age = rng.uniform(25, 80, n)
    years = rng.lognormal(0.5, 0.4, n)
    eta = rng.normal(0, 0.6, clinics)[clinic] + 0.5 * treated + np.sin(age / 12)
    return pd.DataFrame(
        {
            "clinic": [f"c{at}" for at in clinic],
            "arm": np.array(STATES["arm"])[treated],
            "age": age,
            "years": years,
            "fits": rng.poisson(years * np.exp(1 + eta) * rng.gamma(3, 1 / 3, n)),
            "visits": rng.poisson(years * np.exp(eta)),
            "weight": rng.normal(70 + 5 * eta, 4),
            "cost": rng.lognormal(6 + eta, 0.5),
            "stay": years * rng.lognormal(eta, 0.5),
            "cured": 1 * (rng.logistic(size=n) < eta),
            "ward": (rng.gumbel(size=(n, 3)) + np.outer(eta, [0, 1, -1])).argmax(axis=1),
            "pain": np.digitize(eta + rng.logistic(size=n), [-0.7, 0.7]),
        }
    )


def _alone(structure, name, node, groups=()):
    return dn.Network(structure, numeric=["age"] * ("age" in structure), nodes={name: node}, groups=groups)


CALIBRATED = {
    "NegativeBinomial": _alone("arm -> fits, age -> fits", "fits", dn.NegativeBinomial()),
    "Log-linear Poisson": _alone("age -> visits", "visits", dn.Poisson()),
    "Gamma": _alone("arm -> cost, age -> cost", "cost", dn.Gamma()),
    "LogNormal": _alone("age -> cost", "cost", dn.LogNormal()),
    "LogNormal with a curve": _alone("age -> cost", "cost", NODES["cost"]),
    "Logistic with effects for groups": _alone("arm -> cured", "cured", dn.Logistic(), ["clinic"]),
    "Gaussian with slopes for groups": model("weight"),
}
