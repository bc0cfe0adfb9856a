import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from tests import oracle
from tests.examples import HEALTH, WITH_GAPS, rows


@pytest.fixture(scope="module")
def posterior():
    return dn.fit(HEALTH, WITH_GAPS, seed=1)


def test_predictions_equal_queries_and_ignore_the_target_s_column(posterior):
    data = rows("TFT ??T F??", "HSE").set_index(pd.Index(list("abc")))
    predicted = posterior.predict(data, "H", interval=0.9)
    for case, given in zip("abc", [{"S": "F", "E": "T"}, {"E": "T"}, {}], strict=True):
        answer = posterior.query({"H": "T"}, given)
        assert predicted.loc[case, ["T", "T lower", "T upper"]].tolist() == pytest.approx(
            [answer.predictive, *answer.interval(0.9)]
        )
    assert posterior.predict(data.drop(columns="H"), "H").equals(predicted[["T", "F"]])
    assert posterior.predict(data[:0], "H").shape == (0, 2)


def test_an_unknown_value_is_an_error_or_on_request_a_gap(posterior):
    with pytest.raises(dn.DirinetError, match="'X'.*'S'|'S'.*'X'"):
        posterior.predict(rows("XT", "SE"), "H")
    with pytest.warns(dn.DirinetWarning):
        assert posterior.predict(rows("XT", "SE"), "H", unknown_as_gap=True).equals(
            posterior.predict(rows("?T", "SE"), "H")
        )


def exact_gap_probability():
    """P(H=T in the first case | all the data), by the ratio of two marginal likelihoods."""
    net = oracle.Net({"H": [], "S": ["H"], "E": ["H"]}, dict.fromkeys("HSE", 2), {})
    priors = dict.fromkeys([("H", ()), *((v, (u,)) for v in "SE" for u in (0, 1))], ("dirichlet", [1, 1]))
    cases = [{v: "TF".index(x) for v, x in case.items() if x != "?"} for _, case in WITH_GAPS.iterrows()]
    return oracle.evidence(net, priors, [cases[0] | {"H": 0}, *cases[1:]]) / oracle.evidence(
        net, priors, cases
    )


def test_gap_probabilities_are_the_gap_s_posterior():
    table = dn.fit(HEALTH, WITH_GAPS, seed=1, draws=5000).gap_probabilities(WITH_GAPS, draws=20_000)
    assert table[["case", "variable", "state"]].to_numpy().tolist()[:3] == [
        [0, "H", "T"],
        [0, "H", "F"],
        [2, "S", "T"],
    ]
    allowed = 4 * 0.25 / np.sqrt(20_000)
    assert abs(table["probability"][0] - exact_gap_probability()) < allowed
    assert abs(table["probability"][0] - 0.794464) > allowed  # the forecast for a new case is another thing


def test_imputations_keep_what_was_seen_and_follow_the_posterior(posterior):
    data = WITH_GAPS.assign(id=range(5))
    copies = posterior.impute(data, n=1000, seed=1)
    assert data.equals(WITH_GAPS.assign(id=range(5)))
    assert copies[0].astype(object).where(data != "?", "?").equals(data.astype(object))
    assert copies[0].notna().all(axis=None)
    p = exact_gap_probability()
    assert abs(np.mean([copy["H"][0] == "T" for copy in copies]) - p) < 4 * np.sqrt(p * (1 - p) / 1000)


def test_imputations_carry_the_uncertainty_of_the_tables():
    """With θ ~ Beta(2, 2), the count among 200 gaps has variance 2,040. At the mean of θ it would have 50."""
    data = pd.DataFrame({"A": ["x", "y", None], "n": [1, 1, 200]})
    copies = dn.fit("A", data, weights="n", seed=1).impute(data, n=200, weights="n", seed=1)
    assert {copy["n"].sum() for copy in copies} == {202}
    squares = np.array([(copy["n"][copy["A"] == "x"].sum() - 101) ** 2 for copy in copies])
    assert abs(squares.mean() - 2040) < 4 * squares.std() / np.sqrt(200) < 2040 - 50


TYPED = {
    "b": [1, 0, None, 1],
    "f": [True, None, False, True],
    "t": ["u", "v", "u", None],
    "id": [7, 8, 9, 10],
}


def test_imputations_have_the_types_of_a_frame():
    data = pd.DataFrame(TYPED).astype({"b": "Int8", "f": "boolean"}).set_axis([3, 3, 1, 0])
    data["o"] = pd.Categorical(["hi", None, "lo", "hi"], ["lo", "mid", "hi"], ordered=True)
    data["w"], data["r"], data["k"] = [0, 1, 1, 0], [0, 1, np.nan, 1], pd.array([3, None, 0, 2], "Int64")
    model = dn.Network("b, f, t, o, w, r, k", nodes={"k": dn.Poisson()})
    (copy,) = dn.fit(model, data, seed=1).impute(data, n=1, seed=1)
    assert copy.notna().all(axis=None)
    pd.testing.assert_frame_equal(copy.mask(data.isna().to_numpy()), data)


@pytest.mark.parametrize("form", ["dict", "polars", "arrow", "parquet", "csv"])
def test_imputations_of_other_sources_have_plain_types(tmp_path, form):
    import polars as pl

    frame = pl.DataFrame(TYPED)
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_csv(tmp_path / "a.csv")
    data = {"dict": TYPED, "polars": frame, "arrow": frame.to_arrow()}.get(form, tmp_path / f"a.{form}")
    (copy,) = dn.fit("b, f, t", data).impute(data, n=1, seed=1)
    assert [dtype.kind for dtype in copy.dtypes] == ["i", "b", "O", "i"]
    assert (copy.b[[0, 1, 3]] == 1).sum() == copy.f[[0, 2, 3]].sum() == 2
