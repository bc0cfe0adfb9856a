"""What gaps cost around nodes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

import dirinet as dn
from benchmarks.harness import DATA, Result, at_most, best_time


def run() -> Iterator[Result]:
    yield from many_parents()
    yield one_empty_row()
    yield real_study("rhc.csv.gz", "dth30", 22)
    yield real_study("nhefs_wide.csv", "death", 10)
    yield survey_classes()


def once(work: Callable[[], Any]) -> float:
    return best_time(work, 1, warm_up=False)


def logistic(
    rows: int, numbers: int, categories: int = 0, levels: int = 2
) -> tuple[dn.Network, pd.DataFrame]:
    """The first category has the `levels`, and any others two."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, numbers))).add_prefix("x")
    numeric = list(data)
    for at in range(categories):
        data[f"c{at}"] = rng.integers(2 if at else levels, size=rows)
    eta = ((data - data.mean()) / data.std()) @ rng.normal(0, 1.5 / data.shape[1] ** 0.5, data.shape[1])
    states = {name: range(data[name].max() + 1) for name in data if name not in numeric}
    model = dn.Network({"y": list(data)}, states, numeric=numeric, nodes={"y": dn.Logistic()}, groups=[])
    return model, data.assign(y=1 * (eta > rng.logistic(size=rows)))


def blanked(data: pd.DataFrame, share: float = 0.1) -> pd.DataFrame:
    return data.mask((np.random.default_rng(1).random(data.shape) < share) & (data.columns != "y"))


def many_parents() -> Iterator[Result]:
    small, few = logistic(1000, 3)
    model, data = logistic(1000, 30)
    gappy = blanked(data)
    fits = []
    of_three = best_time(lambda: dn.fit(small, blanked(few), seed=0), 1)
    ours = once(lambda: fits.append(dn.fit(model, gappy, seed=0)))
    complete = best_time(lambda: fits.append(dn.fit(model, data, seed=0)))
    work = "1,000 rows, 30 numeric parents of a logistic node, 10% gaps"
    yield at_most(f"`fit`: {work}", ours, "3 parents", of_three, 10)
    yield at_most("The same", ours, "no gaps", complete, 5)
    times = [best_time(lambda rows=rows: fits[0].predict(rows, "y"), 1) for rows in (gappy, data)]
    yield at_most("`predict` for those rows", times[0], "no gaps", times[1], 5)


def one_empty_row() -> Result:
    model, data = logistic(300, 0, 22)
    gappy = data.astype(float)
    gappy.iloc[0, :22] = np.nan
    ours = once(lambda: dn.fit(model, gappy, seed=0))
    theirs = once(lambda: dn.fit(model, data[1:], method="gibbs", seed=0))
    return at_most(
        "`fit`: 300 rows, one of which lacks 22 binary parents", ours, "Gibbs without it", theirs, 10
    )


def real_study(file: str, outcome: str, n_numbers: int) -> Result:
    """The outcome on all the other columns, of which the first that are not text are numbers."""
    data = pd.read_csv(DATA / "mixed" / file)
    numeric = list(data.select_dtypes("number"))[:n_numbers]
    model = dn.Network(
        {outcome: list(data.drop(columns=outcome))}, numeric=numeric, nodes={outcome: dn.Logistic()}
    )
    ours = once(lambda: dn.fit(model, data, seed=1))
    theirs = once(lambda: dn.fit(model, data.ffill().bfill(), seed=1))
    return at_most(f"`fit`: {file}, {data.shape[1] - 1} parents", ours, "its gaps filled", theirs, 5)


def survey_classes() -> Result:
    rng = np.random.default_rng(0)
    age = pd.DataFrame({"age": rng.normal(size=1000)})
    chances = np.where(age > rng.logistic(size=age.shape), 0.8, 0.2)
    items = pd.DataFrame(1 * (rng.random((1000, 6)) < chances)).add_prefix("item")
    model = dn.LatentClass(2, method="bayes", seed=0)
    weights = rng.lognormal(0, 0.5, 1000)
    brief = dn.LatentClass(2, method="bayes", draws=10, chains=1, seed=0)
    brief.fit(items, covariates=age, sampling_weights=weights)  # loads NUTS
    ours = once(lambda: model.fit(items, covariates=age, sampling_weights=weights))
    theirs = once(lambda: model.fit(items, covariates=age))
    return at_most("Two latent classes with a covariate and survey weights", ours, "unweighted", theirs, 2)
