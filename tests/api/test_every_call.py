"""Each kind of node with each public call: it works, or is refused for a reason that the reference lists."""

from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import dirinet as dn

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")

YES_NO = ["no", "yes"]
TWO_ROWS = dn.Candidates([[0.3, 0.7], [0.6, 0.4]])
SHORT = {"draws": 200, "tune": 200, "chains": 2, "seed": 1}
KINDS = {
    "gaussian": (dn.Gaussian(), None, [5, 2, 1, 1]),
    "poisson": (dn.Poisson(), None, [2, 3, 4, 6]),
    "log_normal": (dn.LogNormal(), None, [1.4, 0.4, 0.2, 0.3]),
    "gamma": (dn.Gamma(), None, [1.3, 0.4, 0.2, 5]),
    "negative_binomial": (dn.NegativeBinomial(), None, [1, 0.7, 0.3, 4]),
    "logistic": (dn.Logistic(), YES_NO, [-1, 1.5, 0.5]),
    "ordinal": (dn.Ordinal(), ["no", "some", "yes"], [1.5, 0.5, 0, 1.5]),
    "noisy_or": (dn.NoisyOR(), YES_NO, [0.2, 0.6, 0.3]),
    "tied": (None, YES_NO, [[0.8, 0.2], [0.6, 0.4], [0.4, 0.6], [0.2, 0.8]]),
}
NUMBERS, NODES = {"gaussian", "poisson", "log_normal", "gamma", "negative_binomial"}, set(KINDS) - {"tied"}
REFUSED = {
    **dict.fromkeys(["exponents", "candidates", "log_density"], NODES),
    **dict.fromkeys(["write_network", "to_pgmpy", "to_pyagrum", "meta_network", "meta_evidence"], NODES),
    **dict.fromkeys(["table", "information", "most_probable", "policy"], NUMBERS),
    "coefficients": {"tied"},
}
SAMPLING_AGAIN = {"check", "calibrate", "sensitivity", "compare"}
NOT_ABOUT_A_NETWORK = {
    *("example", "limits", "arc_probabilities", "learn_structure", "from_pgmpy", "from_pyagrum"),
    *("filter", "smooth", "viterbi", "forecast", "stationary"),
    "group_effects",
}


@pytest.fixture
def study(kind, tmp_path):
    return SimpleNamespace(**vars(fitted(kind)), kind=kind, folder=tmp_path)


@cache
def fitted(kind):
    return study_of(*KINDS[kind])


def study_of(node, states, values):
    """A and B cause Y. In the tied network, B and A share their table too."""
    known = dn.Network(
        "A -> Y, B -> Y",
        {"A": YES_NO, "B": YES_NO} | ({"Y": states} if states else {}),
        nodes={"Y": node} if node else {},
        tied=[] if node else [["A", "B"]],
        tables={"A": [0.5, 0.5], "Y": values} | ({"B": [0.5, 0.5]} if node else {}),
    )
    model, data = known.replace(tables={}), known.simulate(300, seed=1)
    event = "Y=yes" if states else "Y>4.5"
    post = dn.fit(model, data, draws=500, chains=2, seed=1)
    return SimpleNamespace(
        known=known,
        model=model,
        data=data,
        gappy=data.head(8).assign(A=None),
        post=post,
        uniform=post if node else dn.fit(model, data, prior=dn.Uniform()),
        event=event,
        values={state: i for i, state in enumerate(states)} if states else None,
        answer=post.query(f"{event} | A=yes"),
        truth=known.probability(f"{event} | A=yes"),
    )


def near_truth(s, source):
    """Within four posterior standard deviations."""
    question = f"{s.event} | A=yes"
    value = source.probability(question) if isinstance(source, dn.Network) else source.query(question).mean
    return abs(value - s.truth) < 4 * s.answer.sd


def finite(values):
    return np.size(values) > 0 and np.isfinite(np.asarray(values, float)).all()


def saved(s):
    s.post.save(s.folder / "p.nc")
    return dn.load(s.folder / "p.nc")


def rewritten(s, name):
    dn.write_network(s.known, s.folder / name)
    return dn.read_network(s.folder / name)


def page(s, write, **options):
    write(s.folder / "p.html", **options)
    return "</html>" in (s.folder / "p.html").read_text()


def options(s):
    return {a: s.post.expect("Y", do={"A": a}, values=s.values) for a in YES_NO}


def paid(s):
    utility = {"U": dn.Utility({state: 1 + value for state, value in (s.values or {}).items()})}
    structure = {name: s.model.parents(name) for name in s.model.variables} | {"U": ["Y"]}
    model = s.model.replace(structure=structure, nodes={**s.model.nodes, **utility})
    return dn.fit(model, s.data, draws=250, seed=1)


def brought_back(s):
    return dn.from_arviz(s.post.to_arviz(by="table"), dn.to_pymc(s.model, s.data))


def ranked(s):
    without_a = dn.Network("A, B -> Y", s.model.declared_states, nodes=s.model.nodes)
    return dn.compare({"with": s.model, "without": without_a}, s.data, draws=250, chains=2, seed=1)


def tied_copies_share_a_root(s):
    meta = dn.meta_network(s.model, 1, prior=dn.Prior(dn.Uniform(), dict.fromkeys("AY", TWO_ROWS)))
    return meta.probability({"A[1]": "no", "B[1]": "no"}) == pytest.approx((0.3**2 + 0.6**2) / 2)


CALLS = {
    "fit": lambda s: near_truth(s, s.post),
    "estimate": lambda s: near_truth(s, dn.estimate(s.model, s.data, seed=1).network),
    "log_likelihood": lambda s: dn.log_likelihood(s.known, s.data) < 0,
    "score": lambda s: dn.score(s.model, s.data, score="bic") < dn.log_likelihood(s.known, s.data) + 10,
    "compare": lambda s: ranked(s).table.index[0] == "with",
    "check": lambda s: dn.check(s.model, s.data, pymc=False, **SHORT).verdict != "disagree",
    "calibrate": lambda s: len(dn.calibrate(s.model, s.data.head(20), runs=20, tune=100, seed=1).table) > 0,
    "to_pymc": lambda s: {"P(Y)", "coefficients(Y)"} & dn.to_pymc(s.model, s.data).named_vars.keys(),
    "from_arviz": lambda s: near_truth(s, brought_back(s)),
    "to_arviz": lambda s: s.post.to_arviz(by="table", data=s.data).log_likelihood.sizes["case"] == 300,
    "meta_network": tied_copies_share_a_root,
    "meta_evidence": lambda s: len(dn.meta_evidence(s.model, s.data.head(2))) == 6,
    "save": lambda s: np.array_equal(saved(s).query(f"{s.event} | A=yes").draws, s.answer.draws),
    "load": lambda s: saved(s).model == s.post.model,
    "read_network": lambda s: near_truth(s, rewritten(s, "m.toml")),
    "write_network": lambda s: near_truth(s, rewritten(s, "m.bif")),
    "to_pgmpy": lambda s: near_truth(s, dn.from_pgmpy(dn.to_pgmpy(s.known))),
    "to_pyagrum": lambda s: near_truth(s, dn.from_pyagrum(dn.to_pyagrum(s.known))),
    "simulate": lambda s: (s.known.simulate(5, do={"A": "yes"}, seed=1).A == "yes").all(),
    "tabulated": lambda s: near_truth(s, s.known.tabulated()),
    "table": lambda s: finite(s.post.table("Y")["mean"]),
    "coefficients": lambda s: finite(s.post.coefficients("Y")),
    "exponents": lambda s: finite(s.uniform.exponents("Y")),
    "candidates": lambda s: finite(
        dn.fit(s.model, s.data, prior=dn.Prior(dn.Uniform(), {"Y": TWO_ROWS})).candidates("Y").posterior
    ),
    "mean_network": lambda s: near_truth(s, s.post.mean_network()),
    "mode_network": lambda s: near_truth(s, s.uniform.mode_network()),
    "log_density": lambda s: finite(s.uniform.log_density(s.known)),
    "log_marginal_likelihood": lambda s: (
        s.post.log_marginal_likelihood(seed=1).value < dn.estimate(s.model, s.data).log_likelihood
    ),
    "query": lambda s: s.answer.interval()[0] < s.answer.predictive < s.answer.interval()[1],
    "expect": lambda s: options(s)["yes"].mean > options(s)["no"].mean,
    "decide": lambda s: s.post.decide(options(s)).index[0] == "yes",
    "effects": lambda s: s.post.effects(s.event, {"A": ["no", "yes"]})["yes", "no"].difference.mean > 0,
    "effect": lambda s: s.post.effect(s.event, "A=yes,no").difference.interval()[0] > 0,
    "beliefs": lambda s: (
        s.post.beliefs({"Y": "yes" if s.values else 7}).loc[("A", "yes"), "mean"] > s.post.query("A=yes").mean
    ),
    "most_probable": lambda s: "Y" in s.post.most_probable({"A": "yes"}, over=["Y"])[0].states,
    "information": lambda s: s.post.information("Y").index[0] == "A",
    "policy": lambda s: paid(s).policy().expected_utility.predictive > 0,
    "explore": lambda s: page(s, s.post.explore),
    "predict": lambda s: finite(s.post.predict(s.gappy, "Y", interval=0.9)),
    "impute": lambda s: s.post.impute(s.gappy, n=1, seed=1)[0].notna().all(axis=None),
    "gap_probabilities": lambda s: len(s.post.gap_probabilities(s.gappy)) > 0,
    "update": lambda s: near_truth(s, s.post.update(s.gappy, seed=1)),
    "merge": lambda s: near_truth(s, s.post.merge(dn.fit(s.post.model, s.data.head(30), draws=250, seed=1))),
    "check_fit": lambda s: "300" in str(s.post.check_fit(replicates=100, seed=1)),
    "explain": lambda s: "Y" in str(s.answer.explain()),
    "sensitivity": lambda s: len(s.answer.sensitivity(seed=1).table) > 1,
    "report": lambda s: page(s, s.post.report, questions=[s.answer], check_fit=False, sensitivity=False),
}


def pair(kind, call):
    """Calls that sample a regression again and again are slow."""
    is_slow = call in SAMPLING_AGAIN and kind not in ("gaussian", "poisson", "log_normal", "tied")
    return pytest.param(kind, call, marks=[pytest.mark.slow] if is_slow else [])


@pytest.mark.parametrize(("kind", "call"), [pair(kind, call) for kind in KINDS for call in CALLS])
def test_it_works_or_is_refused(study, call):
    if study.kind in REFUSED.get(call, ()):
        with pytest.raises(dn.DirinetError, match="Y"):
            CALLS[call](study)
    else:
        assert CALLS[call](study)


def test_no_call_is_left_out_and_the_reference_lists_each_refusal():
    functions = {name for name in dn.__all__ if name.islower() and not name.startswith("_")}
    methods = {name for name in dir(dn.Posterior) if name[0] != "_" and callable(getattr(dn.Posterior, name))}
    assert (functions | methods) - NOT_ABOUT_A_NETWORK <= set(CALLS)
    reference = (Path(__file__).parents[2] / "docs/reference.md").read_text()
    listed = reference.partition("### What nodes cannot do")[2].partition("\n## ")[0]
    first_column = " ".join(line.split("|")[1] for line in listed.splitlines() if line.startswith("|"))
    assert [call for call in REFUSED if f"{call}(" not in first_column] == []
