"""The five kinds of sweet bag, from Russell and Norvig, section 20.1."""

import math

import pytest

import dirinet as dn

BAGS = [
    dn.Network("Sweet", {"Sweet": ["lime", "cherry"]}, tables={"Sweet": [p, 1 - p]})
    for p in (0, 0.25, 0.5, 0.75, 1)
]
START = dn.Hypotheses(BAGS, [0.1, 0.2, 0.4, 0.2, 0.1])
LIME = {"Sweet": "lime"}


def after(limes):
    return START.update({"Sweet": ["lime"] * limes})


@pytest.mark.parametrize(
    ("limes", "next_is_lime", "best"),
    [(0, 0.5, "h3"), (1, 0.65, "h3"), (2, 0.7307692, "h4"), (3, 0.7960526, "h5"), (10, 0.9730315, "h5")],
)
def test_prediction_and_map(limes, next_is_lime, best):
    assert after(limes).predict(LIME) == pytest.approx(next_is_lime, abs=5e-8)
    assert after(10).history(LIME).loc[limes, "P(Sweet=lime)"] == pytest.approx(next_is_lime, abs=5e-8)
    assert after(limes).map == after(limes).table["description_length"].idxmin() == best


def test_posteriors_and_likelihoods():
    assert after(3).posterior.tolist() == pytest.approx([0, 0.013158, 0.210526, 0.355263, 0.421053], abs=5e-7)
    ten = after(3).update({"Sweet": ["lime"], "n": [7]}, weights="n")
    assert ten.posterior.tolist()[2:] == pytest.approx([0.003499, 0.100872, 0.895628], abs=5e-7)
    assert ten.table.loc[["h3", "h5"], "log_likelihood"].tolist() == pytest.approx([10 * math.log(0.5), 0])
    assert ten.table["description_length"]["h3"] == pytest.approx(10 - math.log2(0.4))
    assert after(1).ml == "h5"
    assert after(1).log_marginal_likelihood().value == pytest.approx(math.log(0.5))


def test_the_plot_shows_both_histories():
    left, right = after(3).plot(LIME).axes
    assert [line.get_ydata()[-1] for line in left.lines] == after(3).posterior.tolist()
    assert right.lines[0].get_ydata()[:2] == pytest.approx([0.5, 0.65])


def test_hypotheses_may_differ_in_arcs_and_in_the_order_of_states():
    first = dn.Network(
        "A -> B", {"A": ["x", "y"], "B": ["u", "v"]}, tables={"A": [1, 0], "B": [[0.9, 0.1], [0.5, 0.5]]}
    )
    second = dn.Network("B, A", {"A": ["y", "x"], "B": ["v", "u"]}, tables={"A": [0.5, 0.5], "B": [0.8, 0.2]})
    beliefs = dn.Hypotheses({"tied": first, "apart": second}).update({"A": ["x"], "B": ["u"]})
    assert beliefs.posterior.tolist() == pytest.approx([0.9, 0.1])
    assert beliefs.predict({"B": "u"}, {"A": "y"}) == pytest.approx(0.2)


def test_bad_input():
    with pytest.raises(dn.DirinetError, match="After .*2.*, no hypothesis is left"):
        dn.Hypotheses([BAGS[0], BAGS[4]]).update({"Sweet": ["lime", "cherry"]})
    with pytest.raises(dn.DirinetError, match="sums to 2"):
        dn.Hypotheses(BAGS[:2], [1, 1])
    with pytest.raises(dn.DirinetError, match="'h2' has no tables"):
        dn.Hypotheses([BAGS[0], "Sweet"])
