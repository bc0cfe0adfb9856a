"""Reports on nodes, ties and time."""

import re

import numpy as np
import pytest
from scipy import stats

import dirinet as dn
from benchmarks import rates
from dirinet.questions.time.examples import emitted_numbers

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")


def page_of(post, tmp_path, **options):
    post.report(tmp_path / "a.html", **options)
    page = (tmp_path / "a.html").read_text()
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(re.findall(r'id="([^"]+)"', page))
    return page


def test_nodes_and_ties(tmp_path):
    data = rates.mixed_cases(1).rename(columns={"B": "<b>"})
    model = dn.Network({"V": ["U", "<b>"], "R1": ["A"], "R2": ["A"]}, numeric=["U", "V"], tied=[["R1", "R2"]])
    post = dn.fit(model, data.assign(V=data.V + data.U**2), seed=1)
    page = page_of(
        post, tmp_path, questions=[post.effect("V", {"<b>": (1, 0)})], sensitivity=False, cases=True
    )
    for text in (
        "The effect of &lt;b&gt; on V",
        "shared with R2",
        "Student t(3 df",
        "U^2",
        "even band",
        "&lt;b&gt;=1",
    ):
        assert text in page
    assert f"{post.coefficients('V').loc['U', 'lower']:#.3g}" in page
    assert "<b>=1" not in page


def test_two_slices(tmp_path):
    post = dn.fit(rates.PANEL.replace(tables=None), rates.PANEL.simulate(4, n=30, seed=1), time="step")
    page = page_of(post, tmp_path)
    arcs = set(re.findall(r"<title>([^<]+ → [^<]+)</title>", page))
    assert arcs == {
        "G → Y (t − 1)",
        "G → Y (t)",
        "Y (t − 1) → Y (t)",
        "Y (t − 1) → N (t − 1)",
        "Y (t) → N (t)",
    }
    for text in (
        "Dynamic network report",
        "120 steps in 30 sequences",
        "first(Y)",
        "Gamma(shape",
        "constancy",
    ):
        assert text in page


def test_an_hmm_of_numbers(tmp_path):
    tables = {"start": [0.5, 0.5], "transition": [[0.9, 0.1], [0.1, 0.9]], "emission": [0, 1, 5, 2]}
    truth = dn.HMM(2, numeric=["x"], tables=tables)
    ends = emitted_numbers(truth, truth._point)[:, [0, -1], 0]
    assert ends == pytest.approx(np.array([[-1.96, 1.96], [1.08, 8.92]]), abs=0.35)  # four standard errors
    post = dn.fit(
        dn.HMM(2, numeric=["x"]), truth.simulate(10, n=9, seed=1), draws=50, tune=50, chains=2, seed=1
    )
    page = page_of(post, tmp_path, check_fit=False, cases=True)
    for text in ("of a state&#39;s values", "evenly spaced", "likeliest path", "sd | state=2"):
        assert text in page


@pytest.mark.parametrize(
    "node",
    [
        dn.Gaussian(),
        dn.Gaussian(sd=2, conjugate=True),
        dn.Poisson(),
        dn.Logistic(priors={"A=2": (1, 0.3)}),
        dn.Ordinal(),
        dn.NoisyOR(sparse=False),
    ],
)
def test_each_stated_prior_is_that_of_the_priors_draws(node):
    number = isinstance(node, dn.Gaussian | dn.Logistic | dn.Ordinal)
    model = dn.Network(
        {"Y": ["A", "U"] if number else ["A"]},
        {"A": 3} | ({} if node.is_numeric else {"Y": 3}),
        numeric=["U"] if number else [],
        nodes={"Y": node},
        scales=({"U": (50, 7)} if number else {}) | ({"Y": (9, 4)} if node.is_numeric else {}),
    )
    bound = model._bound("Y")
    kinds = {
        "Normal": stats.norm,
        "Student": stats.t,
        "Beta": stats.beta,
        "Gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
        "sd²": lambda shape, scale: stats.invgamma(shape, scale=scale),
    }
    draws = bound.coefficients(bound.prior.draws(np.random.default_rng(0), 5000))
    for text, own in zip(bound.prior_texts(), draws, strict=True):
        if (kind := re.match(r"\w+", text)[0]) != "shares" and "learned" not in text:
            stated = kinds[kind](*map(float, re.findall(r"-?[0-9.]+", text)))
            assert stats.kstest(own**2 if kind == "sd²" else own, stated.cdf).pvalue > 1e-4
