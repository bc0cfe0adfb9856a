"""Order, absence and position never come from the alphabet, and numbers are not taken for labels."""

import io

import numpy as np
import pandas as pd
import pytest

import dirinet as dn


def graded(labels):
    """Counted (30, 15, 5) at x = 0 and (5, 15, 30) at x = 1."""
    return pd.DataFrame({"x": [0, 0, 0, 1, 1, 1], "y": [*labels, *labels], "n": [30, 15, 5, 5, 15, 30]})


def ordinal_slope(data, **model):
    network = dn.Network("x -> y", nodes={"y": dn.Ordinal()}, **model)
    return dn.estimate(network, data, weights="n").coefficients("y").loc["x=1", "value"]


@pytest.mark.parametrize("labels", [["Low", "Medium", "High"], ["<18", "18-64", "65+"]])
def test_an_ordinal_needs_its_order(labels):
    data = graded(labels)
    for unordered in (data, data.assign(y=pd.Categorical(data.y, labels))):
        with pytest.raises(
            dn.DirinetError, match="An Ordinal node depends on the order of the states of 'y'"
        ):
            ordinal_slope(unordered)
    assert ordinal_slope(data, states={"y": labels}) == pytest.approx(2.6027, abs=1e-4)
    ordered = data.assign(y=pd.Categorical(data.y, labels, ordered=True))
    assert ordinal_slope(ordered) == pytest.approx(2.6027, abs=1e-4)


def test_numbers_are_their_own_order():
    assert ordinal_slope(graded([2, 9, 10])) == pytest.approx(2.6027, abs=1e-4)


def test_a_sort_does_not_become_an_order_by_being_stored(run):
    graded(["Low", "Medium", "High"]).to_csv("a.csv", index=False)
    assert run("init", "a.csv", "--weights", "n", "--arcs", "x -> y")[0] == 0
    status, _, err = run("estimate", "model.toml", "a.csv", "--node", "y=ordinal")
    assert (status, "`ordered = false`" in " ".join(err.split())) == (2, True)
    dn.fit("x -> y", "a.csv", weights="n").save("a.nc")
    with pytest.raises(dn.DirinetError, match="depends on the order"):
        dn.fit(dn.load("a.nc").model.replace(nodes={"y": dn.Ordinal()}), "a.csv")


def checked(labels=("Unchecked", "Checked")):
    rows = [
        (labels[a], labels[b], labels[y], n if y else 400 - n)
        for (a, b), n in {(0, 0): 20, (1, 0): 286, (0, 1): 210, (1, 1): 343}.items()
        for y in (0, 1)
    ]
    return pd.DataFrame(rows, columns=["a", "b", "y", "n"])


def leak(data, node, **model):
    network = dn.Network("a -> y, b -> y", nodes={"y": node}, **model)
    return dn.estimate(network, data, weights="n").coefficients("y").loc["leak", "value"]


def test_a_noisy_or_needs_to_know_what_is_absent():
    with pytest.raises(dn.DirinetError, match="nothing says which state of 'a' means absent"):
        leak(checked(), dn.NoisyOR())
    assert leak(checked(), dn.NoisyOR("Unchecked")) == pytest.approx(0.05, abs=1e-3)
    with pytest.raises(dn.DirinetError, match="'Unchecked' is not a state of 'b', as `absent` needs"):
        leak(checked().replace({"b": {"Unchecked": "off", "Checked": "on"}}), dn.NoisyOR("Unchecked"))


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (0, 1), ("N", "Y")])
def test_no_means_absent_wherever_it_stands(labels):
    states = dict.fromkeys("aby", labels[::-1])
    assert leak(checked(labels), dn.NoisyOR(), states=states) == pytest.approx(0.05, abs=1e-3)


def test_the_same_labels_take_the_same_order():
    grades, raters, rng = np.array(["low", "medium", "high"]), list("abcd"), np.random.default_rng(1)
    truth = rng.integers(3, size=300)
    data = {r: grades[(truth + (rng.random(300) > 0.85) * rng.integers(1, 3, 300)) % 3] for r in raters}
    priors = dict.fromkeys(raters, dn.Dirichlet(1 + 4 * np.eye(3)))
    model = dn.Network([("grade", r) for r in raters], {"grade": list(grades)}, ["grade"], priors=priors)
    post = dn.fit(model, data, seed=1)
    assert post.model.states("a") == tuple(grades)
    assert (post.predict(data, "grade").to_numpy().argmax(axis=1) == truth).mean() > 0.95
    with pytest.raises(dn.DirinetError, match="The prior of 'a', which is a list, depends on the order"):
        dn.fit(model.replace(states={"grade": 3}), data)


@pytest.mark.parametrize(
    "prior", [dn.Dirichlet([9, 1]), dn.Fixed([0.9, 0.1]), dn.Candidates([[0.9, 0.1], [0.5, 0.5]])]
)
def test_a_list_needs_an_order(prior):
    with pytest.raises(dn.DirinetError, match="Or give the prior as a dict by state"):
        dn.fit(dn.Network("x", priors={"x": prior}), {"x": ["well", "ill"]})
    assert dn.fit(dn.Network("x", priors={"x": prior}), {"x": ["yes", "no"]}).query("x=no").mean > 0.5


def test_a_list_that_says_the_same_in_any_order_needs_none():
    data = {"x": ["well", "ill"], "y": ["well", "ill"]}
    post = dn.fit(
        dn.Network("x -> y", priors={"x": dn.Dirichlet([2, 2]), "y": dn.Dirichlet(1 + 7 * np.eye(2))}), data
    )
    assert post.query("y=ill | x=ill").mean == pytest.approx(0.9, abs=0.01)
    with pytest.raises(dn.DirinetError, match="A list of `values` depends on the order"):
        post.expect("x", values=[1, 0])


def test_names_that_nothing_anchors_are_refused():
    rng = np.random.default_rng(1)
    ill = rng.random(500) < 0.19
    data = {test: np.where(ill ^ (rng.random(500) < 0.1), "pos", "neg") for test in "abc"}
    model = dn.Network([("ill", test) for test in "abc"], {"ill": ["yes", "no"]}, ["ill"])
    blank = data | {"ill": [None] * 500}
    for work in (dn.fit, dn.estimate):
        for given in ((model, data), (model.replace(hidden=()), blank)):
            with pytest.raises(dn.DirinetError, match="which state of 'ill' is which"):
                work(*given)
    good = dn.Dirichlet({"yes": {"pos": 9, "neg": 1}, "no": {"pos": 1, "neg": 9}})
    lower, upper = (
        dn.fit(model.replace(priors=dict.fromkeys("abc", good)), data, seed=1).query("ill=yes").interval()
    )
    assert lower < ill.mean() < upper < 0.3


def test_a_state_with_no_case_is_never_the_reference(tmp_path):
    data = pd.DataFrame({"x": list("aabb"), "y": ["case", "control"] * 2, "n": [100, 300, 200, 200]})
    plain = dn.estimate(dn.Network("x -> y", nodes={"y": dn.Logistic()}), data, weights="n").coefficients("y")
    assert "log odds of y=control against case" in str(plain)
    model = dn.Network(
        "x -> y",
        {"x": ["Refused", "a", "b"], "y": ["Refused", "case", "control"]},
        nodes={"y": dn.Logistic()},
    )
    best = dn.estimate(model, data, weights="n", method="map")
    found = best.coefficients("y")
    assert found.columns.name == "log odds of each state against case"
    assert found.loc[("control", "x=b"), "value"] == pytest.approx(-np.log(3), abs=0.06)
    dn.write_network(best.network, tmp_path / "a.toml")
    assert dn.read_network(tmp_path / "a.toml").probability("y=control | x=a") == pytest.approx(
        0.75, abs=0.02
    )


@pytest.mark.parametrize("more", [[], ["unknown"]])
def test_tied_columns_need_the_same_labels(more):
    data = {"a": ["yes", "no", *more], "b": ["Y", "N", *more]}
    with pytest.raises(dn.DirinetError, match="Tied tables need the same states"):
        dn.fit(dn.Network("a, b", tied=[["a", "b"]]), data)


def scores(rounded):
    z = np.random.default_rng(1).multivariate_normal([10, 10], [[9, 6.9], [6.9, 9]], 300).round(rounded)
    return pd.DataFrame(z.clip(0, 20), columns=["a", "b"])


def test_fractional_values_are_numbers():
    for data in (scores(1), io.StringIO(scores(1).to_csv(index=False, sep=";", decimal=","))):
        post = dn.fit("a -> b", data)
        assert post.coefficients("b").loc["a", "mean"] == pytest.approx(
            np.polyfit(*scores(1).T.values, 1)[0], abs=0.005
        )
    assert len(dn.learn_structure(scores(1)).network.arcs) == 1
    assert dn.estimate(dn.HMM(1), [scores(1).a.tolist()]).model.numeric
    assert dn.fit(dn.Dynamic("lag(a) -> a"), scores(1)).model.numeric == ("a",)


def test_many_whole_numbers_must_be_declared():
    with pytest.raises(dn.DirinetError, match=r"may be measurements or labels.*numeric=\['a', 'b'\]"):
        dn.fit("a -> b", scores(0))
    assert "Taken as numbers: 'a', 'b'" in dn.learn_structure(scores(0)).notes[0]
    assert len(dn.fit("a -> b", scores(0), categorical="*").model.states("a")) > 12
    assert len(dn.estimate(dn.HMM(1), scores(0), symbol="a").model.symbols) > 12


def test_a_few_doses_can_be_kept_as_labels():
    data = {"dose": [0.5, 1, 2], "y": ["no", "yes", "yes"]}
    assert dn.fit("dose -> y", data, seed=1).model.numeric == ("dose",)
    assert dn.fit("dose -> y", data, categorical="dose").model.states("dose") == ("0.5", "1", "2")


def test_init_keeps_numbers(run):
    pd.DataFrame({"age": np.arange(60) % 40 + 20, "dose": [0.5, 1, 2] * 20, "y": ["no", "yes"] * 30}).to_csv(
        "a.csv", index=False
    )
    assert run("init", "a.csv", "--arcs", "age -> y, dose -> y")[0] == 0
    model = dn.read_network("model.toml")
    assert (model.numeric, dict(model.bins), model.nodes["y"]) == (("age", "dose"), {}, dn.Logistic())


def test_a_fractional_child_of_a_declared_number_needs_no_declaring():
    data = {"age": range(20, 60), "pay": [10.5 + age + age % 3 for age in range(20, 60)], "ill": [0, 1] * 20}
    post = dn.fit(dn.Network("age -> pay", numeric=["age"]), data)
    assert post.coefficients("pay").loc["age", "mean"] == pytest.approx(1, abs=0.03)
    assert dn.fit(dn.Network("age -> ill", numeric=["age"]), data, seed=1).model.nodes["ill"] == dn.Logistic()
