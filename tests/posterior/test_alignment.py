import numpy as np
import pytest

import dirinet as dn
from dirinet._inputs import prepare
from dirinet.posterior.alignment import aligned
from dirinet.posterior.symmetry import symmetries
from tests.examples import THREE_ITEMS, rows

DATA = rows("000 " * 80 + "111 " * 20, "ABC")
THREE = THREE_ITEMS.replace(states={"Z": 3})


def alike(model, data, overrides=None):
    return [
        s.states.tolist()
        for s in symmetries(prepare(model, data, dn.Prior(overrides=overrides or {})).problem)
    ]


def test_an_exact_mixture_is_summarised_by_aligned_draws():
    """The classes are so far apart that the share is all but Beta(81, 21)."""
    posterior = dn.fit(THREE_ITEMS, DATA, seed=1)
    assert posterior.is_exact
    assert "aligned" in posterior.plan[0].reason
    assert not posterior.table("Z").attrs["is_exact"]
    assert posterior.table("Z")["mean"].tolist() == pytest.approx([0.79, 0.21], abs=0.01)
    assert posterior._solution.blocks[0].exact.mean[:2] == pytest.approx([0.5, 0.5])
    assert posterior.query({"A": 0}).is_exact
    assert not posterior.query({"Z": 1}).is_exact


def test_only_labels_that_are_alike_are_permuted():
    assert alike(THREE, DATA) == [[0, 1, 2]]
    assert alike(THREE, DATA, {"Z": dn.Dirichlet([1, 5, 1])}) == [[0, 2]]
    assert alike(THREE, DATA, {"A | Z=1": dn.Fixed([0.9, 0.1])}) == [[1, 2]]
    assert alike(THREE, DATA, {"A": dn.Candidates([[0.9, 0.1], [0.2, 0.8]])}) == [[0, 1, 2]]
    assert alike(THREE_ITEMS, DATA, {"Z": dn.Candidates([[0.9, 0.1], [0.1, 0.9]])}) == [[0, 1]]
    assert alike(THREE_ITEMS, DATA, {"Z": dn.Candidates([[0.9, 0.1], [0.1, 0.9]], [1, 2])}) == []
    with pytest.warns(dn.DirinetWarning, match="hidden"):
        assert alike(THREE, DATA.assign(Z=["2"] + [None] * 99)) == [[0, 2]]


def test_named_states_that_nothing_tells_apart_are_refused():
    with pytest.raises(dn.DirinetError, match="which state of 'Z' is which, so the names 'ill', 'well'"):
        dn.fit(THREE_ITEMS.replace(states={"Z": ["ill", "well"]}), DATA)


def test_shuffled_labels_are_put_back_in_order_of_share():
    rng = np.random.default_rng(0)
    tables = {
        "Z": [0.5, 0.3, 0.2],
        "A": [[0.9, 0.1], [0.5, 0.5], [0.1, 0.9]],
        "B": [[0.1, 0.9], [0.9, 0.1], [0.5, 0.5]],
    }
    truth = THREE.replace(states={"Z": 3, "A": 2, "B": 2, "C": 2}, tables=tables | {"C": tables["A"]})
    problem = prepare(truth, truth.simulate(2000, seed=0)).problem
    straight, shuffled = [], []
    for _ in range(200):
        drawn = [
            np.array([rng.dirichlet(300 * row) for row in np.atleast_2d(t)]) for t in truth.tables.values()
        ]
        order = rng.permutation(3)
        straight.append(np.concatenate([table.ravel() for table in drawn]))
        shuffled.append(np.concatenate([drawn[0][0, order], *(table[order].ravel() for table in drawn[1:])]))
    result = aligned(problem, np.arange(21), np.log(shuffled).T)
    np.testing.assert_array_equal(result, np.log(straight).T)


def test_each_independent_block_is_aligned_by_itself():
    """G is a parent of everything, so the labels of Z can switch in one group and not in the other."""
    model = dn.Network("[G][Z|G][A|G:Z][B|G:Z][C|G:Z]", {"Z": 2}, hidden=["Z"])
    data = rows("x000 " * 40 + "x111 " * 10 + "y111 " * 35 + "y000 " * 15, "GABC")
    posterior = dn.fit(model, data, seed=1)
    assert posterior.table("Z")["mean"].tolist() == pytest.approx(
        [41 / 52, 11 / 52, 36 / 52, 16 / 52], abs=0.01
    )


@pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_labels_that_data_outside_the_block_tell_apart_are_not_aligned(method):
    """W reveals Z, but no case links W to the items, so either class may be the one that answers 000."""
    model = dn.Network("[Z][A|Z][B|Z][C|Z][W|Z]", {"Z": 2}, hidden=["Z"])
    data = rows("?000? " * 12 + "?111? " * 4 + "1???0 " * 30 + "2???1 " * 30, "ZABCW")
    posterior = dn.fit(model, data, method=method, seed=1)
    answer = posterior.query("W=0 | A=0, B=0, C=0")
    lower, upper = answer.interval()
    assert posterior.converged
    assert lower < 0.1 < 0.9 < upper
    assert answer.mean == pytest.approx(0.5, abs=0.05)
    if method == "gibbs":
        annealed, exact = (posterior.log_marginal_likelihood(method=m, seed=1) for m in ("ais", "exact"))
        assert abs(annealed.value - exact.value) < 4 * annealed.error < 0.5


def test_a_question_across_blocks_does_not_pair_their_classes_by_size():
    """G and X always agree, so nothing says which class given X=x is the large one given G=y."""
    model = dn.Network("[G][X][Z|G][A|X:Z][B|X:Z][C|X:Z]", {"Z": 2}, hidden=["Z"])
    data = rows("xx000 " * 45 + "xx111 " * 5 + "yy000 " * 45 + "yy111 " * 5, "GXABC")
    posterior = dn.fit(model, data, seed=1)
    across, within = posterior.query("A=0 | G=y, X=x"), posterior.query("A=0 | G=x, X=x")
    for answer in (across, within):
        assert abs(answer.mean - answer.predictive) < 4 * answer.sd / 4000**0.5
    assert across.predictive < 0.7 < 0.8 < within.predictive
    predicted = posterior.predict(rows("yx???", "GXABC"), "A", interval=0.95)
    assert predicted.loc[0, ["0 lower", "0 upper"]].tolist() == pytest.approx(across.interval())
