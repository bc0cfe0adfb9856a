"""Whatever was released stays: names, their arguments and attributes, commands and flags."""

import inspect
import json
import re
from pathlib import Path

import pytest

import dirinet as dn

RELEASED = sorted((Path(__file__).parents[1] / "stored").rglob("surface.json"))
MADE_BY_USERS = {
    "BDe",
    "BDeu",
    "Candidates",
    "Dirichlet",
    "Expert",
    "Fixed",
    "HMM",
    "Hierarchical",
    "Hypotheses",
}
MADE_BY_USERS |= {"LatentClass", "NaiveBayes", "Network", "Prior"}
MADE_BY_USERS |= {"BGe", "Dynamic", "Gaussian", "Logistic", "NoisyOR", "Ordinal", "Poisson"}


def arguments(function):
    """Names, with the position of those that can be given by position."""
    parameters = inspect.signature(function).parameters.values()
    return [
        f"{i}:{p.name}" if p.kind == p.POSITIONAL_OR_KEYWORD else p.name
        for i, p in enumerate(parameters)
        if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    ]


def surface(run):
    found = {}
    for name in dn.__all__:
        public = getattr(dn, name)
        found[name] = arguments(public) if name in MADE_BY_USERS or not inspect.isclass(public) else []
        for owner in getattr(public, "__mro__", ()):
            if owner.__module__.startswith("dirinet"):
                for key in {*vars(owner), *inspect.get_annotations(owner)}:
                    member = vars(owner).get(key)
                    if not key.startswith(("_", "set_")):
                        found[f"{name}.{key}"] = arguments(member) if inspect.isfunction(member) else []
    for line in run("--help")[1].partition("Commands:")[2].strip().splitlines():
        options = run(line.split()[0], "--help")[1].partition("Options:")[2]
        listed = re.findall(r"^  (-.*?)(?:  |$)", options, re.MULTILINE)
        found[f"dirinet {line.split()[0]}"] = re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(listed))
    return found


@pytest.mark.parametrize("record", RELEASED, ids=lambda path: path.parent.name)
def test_nothing_released_is_gone(run, record):
    today = surface(run)
    for name, released in json.loads(record.read_text()).items():
        assert name in today
        assert set(released) <= set(today[name]), name
