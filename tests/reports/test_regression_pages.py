"""The pages of an effect, of a curve and of groups."""

import re

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet.questions.coefficients import curve_draws
from dirinet.reports.page import interval_text
from tests.reports.reading import sections

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")


@pytest.fixture(scope="module")
def study():
    """The drug adds 2. Age is skewed, and has a curve that the model lacks."""
    rng = np.random.default_rng(1)
    age = rng.exponential(size=600).clip(0, 3)
    drug = (rng.logistic(size=600) < age - 1).astype(int)
    cases = pd.DataFrame({"age": age, "drug": drug, "y": 2 * drug + age**2 + rng.normal(size=600)})
    model = dn.Network({"y": ["drug", "age"]}, numeric=["age"], nodes={"y": dn.Gaussian()})
    post = dn.fit(model, cases, seed=1)
    return cases, post, post.effect("y", {"drug": (1, 0)})


def test_an_effects_page(study, tmp_path):
    cases, _, effect = study
    effect.report(tmp_path / "r.html")
    page = sections(tmp_path / "r.html")
    titles = ["Answer", "The arms", "Covariates by arm", "Overlap", "Unmeasured confounding", "Methods"]
    assert list(page)[:6] == titles
    size = re.match(r"The mean of y is ([\d.]+) higher with drug set to “1” than with", page["Answer"])[1]
    assert float(size) == pytest.approx(effect.difference.median, abs=0.005)
    assert f"It is {effect.treated.median:#.3g} against {effect.control.median:#.3g}" in page["Answer"]
    assert interval_text(*effect.uncorrected.table().loc["difference"]) in page["The arms"]
    control, treated = cases.groupby("drug").age.mean()
    after = f"{effect.balance['after'].iloc[0]:z.2f}".replace("-", "−")
    assert re.search(rf"age {treated:#.3g} {control:#.3g} 0\.\d\d {after}", page["Covariates by arm"])
    assert f"{effect.confounding().e_value:.2f} (the E-value)" in page["Unmeasured confounding"]
    for words in ("gaussian regression on drug and age", "for drug=1", "InverseGamma", "doubly robust"):
        assert words in page["Methods"]
    assert "Tables" not in page
    assert "fails" not in page["Answer"]
    assert "age^2" in page["Model fit"] or "s(age)" in page["Model fit"]


def test_a_wrong_regression_threatens_only_the_uncorrected_effect(study, tmp_path):
    _, post, effect = study
    questions = {"Corrected": effect.difference, "Plain": effect.uncorrected}
    post.report(tmp_path / "r.html", questions=questions, sensitivity=False)
    page = sections(tmp_path / "r.html")
    assert list(page)[:2] == ["Answers", "Each effect"]
    assert re.search("Corrected The arms.*doubly robust.*Plain The arms", page["Each effect"])
    assert "A check of the model's fit fails" in page["Answers"]
    assert "age is far from normal" not in page["Answers"]


def test_a_curve_is_drawn_and_no_group_is_named(tmp_path):
    rng = np.random.default_rng(1)
    x = rng.uniform(-3, 3, 400)
    group = np.arange(400) % 100
    y = 2 * np.sin(x) + 0.5 * rng.normal(size=100)[group] + 0.3 * rng.normal(size=400)
    cases = pd.DataFrame({"x": x, "y": y, "person": [f"secret{g}" for g in group]})
    model = dn.Network({"y": ["x"]}, nodes={"y": dn.Gaussian(terms=["s(x)"])}, groups=["person"])
    post = dn.fit(model, cases, draws=30, seed=1)  # too few, so that the worst parameters are named
    post.report(tmp_path / "r.html")
    assert "secret" not in (tmp_path / "r.html").read_text(encoding="utf-8")
    text = sections(tmp_path / "r.html")["Coefficients"]
    assert ["sd(person)" in text, "mean of y along x" in text, "s(x)[" in text] == [True, True, False]
    at = np.linspace(-2.5, 2.5, 6)
    (draws,) = curve_draws(post._solution, post._solution.layout.node_index("y"), 0, at)
    assert (np.abs(draws.mean(axis=1) - 2 * np.sin(at)) < 4 * draws.std(axis=1)).all()
    assert draws.std(axis=1).max() < 0.15


def test_a_categorys_curve_is_its_query(tmp_path):
    rng = np.random.default_rng(1)
    cases = pd.DataFrame({"x": rng.normal(size=300), "k": rng.choice(["a", "b"], 300)})
    cases["y"] = (rng.logistic(size=300) < cases.x**2 - 1).astype(int)
    post = dn.fit(
        dn.Network({"y": ["x", "k"]}, nodes={"y": dn.Logistic(terms=["s(x)"])}), cases, draws=100, seed=1
    )
    draws = curve_draws(post._solution, post._solution.layout.node_index("y"), 0, np.array([1.5]))
    assert draws[1, 0] == pytest.approx(post.query("y=1 | x=1.5, k=a").draws)
    post.report(tmp_path / "r.html", check_fit=False)
    line = post.coefficients("y").loc["k=b", ["mean", "lower", "upper"]]
    assert interval_text(*np.exp(line.astype(float))) in sections(tmp_path / "r.html")["Coefficients"]


def test_a_trial_has_no_covariates_to_balance(study, tmp_path):
    cases = study[0].assign(ill=study[0].y > 2)
    dn.fit("drug -> ill", cases[["drug", "ill"]], seed=1).effect("ill=True", "drug=1,0").report(
        tmp_path / "r.html"
    )
    page = sections(tmp_path / "r.html")
    assert list(page)[:4] == ["Answer", "The arms", "Unmeasured confounding", "Methods"]
    assert "a table by drug. Its rows' prior was Dirichlet(1, 1)." in page["Methods"]


def test_an_effect_goes_to_arviz_as_its_contrasts(study):
    _, post, effect = study
    drawn = post.to_arviz(answers={"Drug": effect, "Arm": effect.treated}).posterior
    assert drawn["Drug: difference"].values.ravel() == pytest.approx(effect.difference.draws)
    assert drawn["Arm"].values.ravel() == pytest.approx(effect.treated.draws)
