"""Priors for a whole table, and the published studies of tests and raters that need them."""

import arviz as az
import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from tests.shared import shared

MODEL = dn.Network("A -> C, B -> C", {"A": ["a", "b"], "B": ["x", "y", "z"], "C": ["u", "v"]})
ALPHA = np.arange(1.0, 13).reshape(2, 3, 2)
BY_SETTING = {(a, b): ALPHA[i, j] for i, a in [(1, "b"), (0, "a")] for j, b in enumerate("xyz")}
ONE_CASE = {"A": ["b"], "B": ["x"], "C": ["v"]}


def exponents(model, prior=None):
    found = dn.fit(model, ONE_CASE, prior=prior and dn.Prior(dn.Uniform(), prior)).exponents("C")
    return found.to_numpy().reshape(2, 3, 2) - np.eye(12)[7].reshape(2, 3, 2)


@pytest.mark.parametrize(
    "matrix",
    [
        ALPHA,
        ALPHA.reshape(6, 2).tolist(),
        BY_SETTING,
        {"b": ALPHA[1], "a": {s: {"v": v, "u": u} for s, (u, v) in zip("xyz", ALPHA[0], strict=True)}},
        pd.DataFrame(BY_SETTING, index=["u", "v"]).T[["v", "u"]],
    ],
    ids=["array", "rows", "by setting", "nested", "frame"],
)
def test_a_matrix_of_exponents(matrix, tmp_path):
    assert exponents(MODEL, {"C": dn.Dirichlet(matrix)}) == pytest.approx(ALPHA)
    model = MODEL.replace(priors={"C": dn.Dirichlet(matrix)})
    dn.write_network(model, tmp_path / "m.toml")
    assert dn.read_network(tmp_path / "m.toml") == model


def test_a_matrix_runs_over_the_parents_that_its_key_leaves_open():
    expected = np.ones((2, 3, 2))
    expected[:, 1] = [[2, 3], [4, 5]]
    assert exponents(MODEL, {"C | B=y": dn.Dirichlet([[2, 3], [4, 5]])}) == pytest.approx(expected)


def test_an_expert_on_one_variable(tmp_path):
    table = ALPHA / ALPHA.sum(axis=-1, keepdims=True)
    tables = {"A": [0.1, 0.9], "B": [0.2, 0.3, 0.5], "C": table.transpose(1, 0, 2)}
    expert = dn.Network("B -> C, A -> C", MODEL.declared_states, tables=tables)
    bare = dn.Network("A -> C, B -> C")
    assert exponents(MODEL, {"C": dn.Expert(table, 20)}) == pytest.approx(20 * table)
    assert exponents(bare, {"C": dn.Expert(expert, 20)}) == pytest.approx(20 * table)
    stated = MODEL.replace(priors={"C | A=b": dn.Expert(expert, 20)})
    assert dn.fit(stated, ONE_CASE).exponents("A").tolist() == [1, 2]
    dn.write_network(stated, tmp_path / "m.toml")
    assert exponents(tmp_path / "m.toml") == pytest.approx(np.array([np.ones((3, 2)), 20 * table[1]]))
    dn.fit(stated, ONE_CASE).save(tmp_path / "p.nc")
    assert dn.load(tmp_path / "p.nc").update(ONE_CASE).exponents("C").sum() == pytest.approx(6 + 60 + 2)


def test_an_expert_in_a_model_file(tmp_path):
    dn.write_network(MODEL, path := tmp_path / "m.toml")
    text = path.read_text().replace("[variables.C]", "[variables.C]\ness = 10\nmean = MEAN")
    path.write_text(text.replace("MEAN", str([[0.9, 0.1]] * 3 + [[0.2, 0.8]] * 3)))
    assert exponents(path)[:, 0] == pytest.approx(np.array([[9, 1], [2, 8]]))
    path.write_text(text.replace("MEAN", str([[0.9, 0.1]] * 5)))
    with pytest.raises(dn.DirinetError, match=r"m\.toml.*needs 6 rows of 2 exponents"):
        dn.read_network(path)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (
            lambda: {"C": dn.Dirichlet(np.ones((3, 2)))},
            "needs 6 rows of 2 exponents, one for each setting of",
        ),
        (lambda: {"C": dn.Dirichlet(np.ones((6, 3)))}, "needs a list of 2 values"),
        (lambda: {"A": dn.Dirichlet(np.ones((2, 2)))}, "needs 1 row"),
        (lambda: {"C": dn.Dirichlet({"a": ALPHA[0]})}, "no row for 'b' of 'A'"),
        (lambda: {"C": dn.Dirichlet([[1, 1], [0, 0]])}, "must not all be 0"),
        (lambda: {"C": dn.Expert([[0.5, 0.6]] * 6, 1)}, "sums to 1.1"),
    ],
)
def test_bad_matrices(make, said):
    with pytest.raises(dn.DirinetError, match=said):
        exponents(MODEL, make())


def test_rows_are_no_prior_for_a_whole_network():
    for prior in (dn.Dirichlet(ALPHA), dn.Expert([0.5, 0.5], 2)):
        with pytest.raises(dn.DirinetError, match="A prior for a whole network"):
            dn.fit(MODEL, ONE_CASE, prior=prior)


def mean_within_error(answer, mean, allowance):
    error = az.mcse(answer.draws.reshape(4, -1))
    return answer.mean == pytest.approx(mean, abs=allowance + 4 * float(error))


def test_strongyloides():
    """Joseph, Gyorkos and Coupal (1995). The figures sum the exact posterior over the hidden counts."""
    data = {"stool": ["pos", "pos", "neg", "neg"], "serology": ["pos", "neg"] * 2, "Freq": [38, 2, 87, 35]}
    priors = {
        "stool": dn.Dirichlet([[4.44, 13.31], [3.75, 71.25]]),
        "serology": dn.Dirichlet([[21.96, 5.49], [1.76, 4.1]]),
    }
    states = {"D": ["yes", "no"], "stool": ["pos", "neg"], "serology": ["pos", "neg"]}
    model = dn.Network("D -> stool, D -> serology", states, ["D"], priors=priors)
    post = dn.fit(model, data, weights="Freq", method="exact", draws=10, seed=1)
    found = [post.table("D").loc["yes"]]
    found += [post.table(test).loc[cell] for test in priors for cell in [("yes", "pos"), ("no", "neg")]]
    expected = [
        [0.7590, 0.1013, 0.5182, 0.9245],
        [0.3103, 0.0523, 0.2231, 0.4297],
        [0.9571, 0.0213, 0.9067, 0.9886],
        [0.8839, 0.0419, 0.7913, 0.9536],
        [0.6878, 0.1607, 0.3714, 0.9554],
    ]
    assert np.array(found)[:, :4] == pytest.approx(np.array(expected), abs=1e-4)
    assert post.log_marginal_likelihood().value == pytest.approx(-177.5688, abs=1e-4)
    post = dn.fit(model, data, weights="Freq", seed=1)
    questions = ["D=yes", *(f"{test}={cell}" for test in priors for cell in ["pos | D=yes", "neg | D=no"])]
    assert post.converged
    for question, (mean, *_) in zip(questions, expected, strict=True):
        assert mean_within_error(post.query(question), mean, 1e-4)


def test_hui_walter():
    arcs = "population -> D, D -> mantoux, D -> tine"
    model = dn.Network(arcs, {"D": 2}, ["D"])
    tables = dn.estimate(model, shared("mixed/hui_walter.csv"), weights="Freq", seed=1).model.tables
    ill = int(np.argmax(tables["tine"][:, 1]))
    assert tables["D"][:, ill] == pytest.approx([0.716792, 0.026840], abs=1e-5)
    for test, errors in {"mantoux": [0.006681, 0.033876], "tine": [0.015864, 0.031172]}.items():
        assert [tables[test][1 - ill, 1], tables[test][ill, 0]] == pytest.approx(errors, abs=1e-5)


def test_anaesthesia():
    """Dawid and Skene (1979), against 80,000 draws by JAGS, which are good to 0.002."""
    ratings = ["r1a", "r1b", "r1c", "r2", "r3", "r4", "r5"]
    priors = dict.fromkeys(ratings[2:], dn.Dirichlet(1 + 4 * np.eye(4)))
    model = dn.Network(
        [("grade", r) for r in ratings], {"grade": 4}, ["grade"], tied=[ratings[:3]], priors=priors
    )
    post = dn.fit(model, shared("mixed/anaesthesia.csv"), seed=1)
    assert post.converged
    answers = [post.query({"grade": grade}) for grade in "1234"]
    answers += [post.query({"r1a": grade}, {"grade": grade}) for grade in "1234"]
    expected = [0.3947, 0.4347, 0.1264, 0.0442, 0.8524, 0.8548, 0.8062, 0.7121]
    for answer, mean in zip(answers, expected, strict=True):
        assert mean_within_error(answer, mean, 0.002)
