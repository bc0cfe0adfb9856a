"""One small model of each kind that has nodes, ties or time, with known values to simulate from."""

import numpy as np

import dirinet as dn

YES_NO = ["no", "yes"]

LINEAR = dn.Network(
    "sex -> height, height -> weight, sex -> weight, sex -> visits",
    {"sex": ["f", "m"]},
    numeric=["height"],
    nodes={"weight": dn.Gaussian(by="sex", terms=["height^2"]), "visits": dn.Poisson()},
    tables={
        "sex": [0.5, 0.5],
        "height": {"intercept": 165, "sex=m": 12, "sd": 7},
        "weight": {"intercept": -40, "height": 0.3, "height^2": 0.002, "sd | sex=f": 4, "sd | sex=m": 6},
        "visits": [2, 1],
    },
)
REGRESSIONS = dn.Network(
    "age -> ill, smoke -> ill, age -> pain, ill -> cough, smoke -> cough",
    {"smoke": YES_NO, "ill": YES_NO, "cough": YES_NO, "pain": ["none", "mild", "severe"]},
    numeric=["age"],
    nodes={
        "ill": dn.Logistic(terms=["age:smoke"], priors={"age": (0, 0.1)}),
        "pain": dn.Ordinal(),
        "cough": dn.NoisyOR(absent={"smoke": "no"}, priors={"leak": (9, 1)}),
    },
    tables={
        "age": [50, 10],
        "smoke": [0.6, 0.4],
        "ill": [-3, 0.05, 1, 0],
        "pain": [0.04, 1.5, 3],
        "cough": [0.1, 0.6, 0.3],
    },
)
RATERS = dn.Network(
    "D -> r1, D -> r2, D -> r3",
    {"D": YES_NO, "r1": YES_NO},
    hidden=["D"],
    tied=[["r1", "r2", "r3"]],
    priors={"r1 | D=no": dn.Dirichlet([8, 1]), "r1 | D=yes": dn.Dirichlet([1, 8])},
    tables={"D": [0.6, 0.4], "r1": [[0.9, 0.1], [0.15, 0.85]]},
)
PANEL = dn.Dynamic(
    "lag(y) -> y, x -> y, lag(z) -> z, y -> z",
    {"y": YES_NO, "x": YES_NO},
    static=["x"],
    numeric=["z"],
    tables={
        "x": [0.5, 0.5],
        "first(y)": [[0.7, 0.3], [0.4, 0.6]],
        "y": [[0.9, 0.1], [0.7, 0.3], [0.4, 0.6], [0.2, 0.8]],
        "first(z)": [10, 2, 1],
        "z": [5, 0.5, 1, 1],
    },
)
CHAIN = dn.HMM(
    2,
    {"s": ["a", "b"]},
    numeric=["u", "v"],
    nodes={"k": dn.Poisson()},
    covariance="full",
    tables={
        "start": [0.5, 0.5],
        "transition": [[0.9, 0.1], [0.2, 0.8]],
        "emission s": [[0.8, 0.2], [0.3, 0.7]],
        "emission u": [0, 1, 6, 1],
        "emission v": [1, 0.5, 1, -4, 0, 2],
        "emission k": [1, 4],
    },
)
KNOWN = {"linear": LINEAR, "regressions": REGRESSIONS, "raters": RATERS, "panel": PANEL, "chain": CHAIN}


def blank(model):
    """The model without its values."""
    return model.replace(tables={})


def sample(model, n, seed, gaps=0.0):
    """`n` cases or steps, and the reading options that they need."""
    over_time = isinstance(model, dn.Dynamic | dn.HMM)
    frame = model.simulate(5, n=n // 5, seed=seed) if over_time else model.simulate(n, seed=seed)
    for name in set(model.variables) & set(frame) if gaps else ():
        frame[name] = frame[name].mask(
            np.random.default_rng([seed, *name.encode()]).random(len(frame)) < gaps
        )
    return frame, {"time": "step"} if over_time else {}
