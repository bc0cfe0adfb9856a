"""The explorer: one offline page in which a click enters a finding and every belief moves."""

import base64
import math
import zlib
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.atomic import PathLike, replacing
from dirinet.core.display.drawing import Arc, diagram, placed, text_width
from dirinet.core.network.conditions import Likelihood
from dirinet.core.network.looks import Look
from dirinet.core.text import byte_size, counted
from dirinet.engine.findings import Findings
from dirinet.engine.sweep import TINY
from dirinet.questions.answers import SHARE_THAT_DECIDES
from dirinet.questions.diagnosis.explorer import Exploration, Part
from dirinet.questions.diagnosis.induction import knowledge
from dirinet.questions.diagnosis.information import ROUNDING
from dirinet.questions.diagnosis.laws import are_logged
from dirinet.questions.draws import FEW_EFFECTIVE_DRAWS
from dirinet.reports.page import Embedded, Section, asset, hash_of, render

_SCRIPTS = ("engine", "plan", "simulation", "decisions", "findings", "cards", "panels", "viewport", "main")
# A card's size in pixels, which the style sheet is told. Past the most rows, its states scroll.
_CARD = {"heading": 27, "line": 17, "row": 23, "padding": 5, "rows": 12}
_NARROWEST = 176
_WIDEST = 340
_CASES_A_BLOCK = 256
_THRESHOLDS = {
    "tiny": TINY,
    "rounding": ROUNDING,
    "mostly": SHARE_THAT_DECIDES,
    "fewDraws": FEW_EFFECTIVE_DRAWS,
}
_GUIDE = "Click a state to enter it as a finding, and again to withdraw it. Every bar has its interval."

type Json = dict[str, Any]


class Explorer:
    """A page of beliefs. It displays in a notebook, and `save` writes it to a file.

    `html` is its text, and `draws` the number of the posterior's draws that it holds.
    """

    def __init__(
        self,
        found: Exploration,
        findings: Findings,
        *,
        title: str,
        subtitle: str,
        prob: float,
        target: int | None,
        notes: Sequence[str] = (),
        only_observes: bool = False,
    ) -> None:
        self._title = title
        self._n_variables = len(found.parts)
        self.draws = found.draws.shape[1]
        network = found.network
        cards = _cards(found)
        names = [card["name"] for card in cards]
        arcs = [Arc(names[p], card["name"]) for card in cards if not card["linked"] for p in card["parents"]]
        sizes = {card["name"]: _fit(card) for card in cards}
        middles = {name: look.position for name, look in network.looks.items() if look.position}
        drawn = placed(sizes, arcs, middles) if middles.keys() >= sizes.keys() else diagram(sizes, arcs)
        for card, (x, y) in zip(cards, drawn.corners, strict=True):
            card.update(x=round(x), y=round(y))
        data = {
            "variables": cards,
            "decisions": [names.index(network.variables[v]) for v in knowledge(network, {})],
            "termWeights": found.term_weights.tolist(),
            "arrays": _arrays(found),
            "opening": _address(findings)
            + ([] if target is None else [("target", network.variables[target])]),
            "thresholds": _THRESHOLDS,
            "prob": prob,
        }
        script = "\n".join(asset(f"explorer-{name}.js") for name in _SCRIPTS)
        self._script_hash = hash_of(script)
        self.html = render(
            "explorer.html",
            title=title,
            subtitle=subtitle,
            notes=[*notes, *found.notes],
            draws=self.draws,
            all_draws=found.all_draws,
            is_exact=len(found.term_weights) > 0,
            is_simulated=found.plan is None,
            has_numbers=any(part.shape for part in found.parts),
            groups=network.groups,
            only_observes=only_observes,
            has_worths=bool(network.decisions or network.utilities),
            linked=any(card["linked"] for card in cards),
            interval=f"{100 * prob:g}%",
            card=_CARD,
            diagram=drawn,
            data=data,
            style=asset("explorer.css"),
            script=script,
            script_hash=self._script_hash,
        )

    def save(self, path: PathLike) -> None:
        """Write the page, whole or not at all."""
        with replacing(path) as scratch:
            scratch.write_bytes(self.html.encode(errors="replace"))

    def _section(self) -> Section:
        """For a report."""
        return Section("Explorer", _GUIDE, [Embedded(self.html, self._script_hash, self._title)])

    def _repr_html_(self) -> str:
        return render("fragment.html", title="", parts=self._section().parts)

    def __repr__(self) -> str:
        draws = f" and {counted(self.draws, 'draw')}" if self.draws else ""
        return f"<Explorer of {counted(self._n_variables, 'variable')}{draws}, {byte_size(len(self.html))}>"


def _cards(found: Exploration) -> list[Json]:
    """Of the variables, and then of the utilities."""
    network = found.network
    names = [*(network.variables[part.variable] for part in found.parts), *network.utilities]
    index = {name: i for i, name in enumerate(names)}
    cards: list[Json] = [
        {
            "name": name,
            "title": network.looks.get(name, Look()).title or name,
            "parents": [index[parent] for parent in network.parents(name)],
            "hidden": name in network.hidden,
            "linked": name in network.links,
            "kind": "decision" if name in network.decisions else "chance",
            "table": [0, 0],
        }
        for name in names
    ]
    spans = pairwise(accumulate((part.size for part in found.parts), initial=0))
    for at, (card, part, (start, stop)) in enumerate(zip(cards, found.parts, spans, strict=False)):
        labels = network.looks.get(card["name"], Look()).labels
        card |= _ranges(part) if part.shape else {"states": network.states(card["name"])}
        card |= {"labels": [labels.get(state, state) for state in card["states"]], "table": [start, stop]}
        if found.plan:
            card["cut"] = [found.plan.cuts[at].start, found.plan.cuts[at].stop]
        else:
            card["law"] = _law(part, start, len(card["parents"]), len(card["states"]))
    for name, values in network.utilities.items():
        span = [float(values.min()), float(values.max())]
        cards[index[name]] |= {
            "kind": "utility",
            "states": ["worst", "best"],
            "labels": ["expected"],
            "span": span,
        }
    return cards


def _law(part: Part, start: int, n_parents: int, n_states: int) -> Json:
    """A whole table is a law of one term."""
    if (law := part.law) is None:
        return {"terms": [[start, list(range(n_parents))]], "knots": [None] * n_parents, "width": n_states}
    logged = are_logged(law.node)
    spaced = (np.log(own) if is_logged else own for own, is_logged in zip(law.knots, logged, strict=True))
    knots = zip(law.node.parents, spaced, strict=True)
    described = {
        "terms": list(zip(accumulate(map(law.size, law.terms), initial=start), law.terms, strict=False)),
        "knots": [None if axis.states else own.tolist() for axis, own in knots],
        "logged": logged,
        "groupEffects": law.group_effects,
        "width": law.width,
        "scale": law.scale.name,
        "order": law.scale.order,
    }
    if part.shape:
        axes, scores = part.shape
        described |= {
            "shapeKnots": [axis.tolist() for axis in axes],
            "shape": scores.round(6).ravel().tolist(),
        }
    return described


def _ranges(part: Part) -> Json:
    """A number's rows: a few ranges between round edges."""
    assert part.law is not None
    assert part.seen is not None
    is_whole = part.law.node.node.is_whole
    is_positive = part.law.scale.name == "log"
    edges = _edges(part.seen, is_whole, is_positive)
    ends = [(a, b - is_whole) for a, b in pairwise([0, *edges])]
    states = [f"{a:.12g}" if a == b else f"{a:.12g} to {b:.12g}" for a, b in ends]
    states[0] = states[0] if is_positive else f"under {edges[0]:.12g}"
    number = {"edges": [edge - is_whole / 2 for edge in edges], "whole": is_whole, "positive": is_positive}
    return {"states": [*states, f"{edges[-1]:.12g} or more"], "number": number}


def _edges(seen: Floats, is_whole: bool, is_positive: bool) -> list[float]:
    """Evenly spaced, or like 1, 2, 5, 10 for a number with a long tail."""
    low, median, high = np.quantile(seen, [0.04, 0.5, 0.96])
    if is_positive and high > 4 * max(median, is_whole):
        low = max(low, is_whole, high / 1e6)
        steps = (1, 2, 5) if high < 200 * low else (1,)
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        edges = (float(f"{step}e{power}") for power in powers for step in steps)
        return [edge for edge in edges if low <= edge <= high]
    least = max((high - low) / 6, is_whole, abs(high) * 1e-9)
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
    first = max(round(low / step), 1 if is_positive else -math.inf)
    return [float(f"{step * i:.12g}") for i in range(int(first), int(max(round(high / step), first)) + 1)]


def _fit(card: Json) -> tuple[int, int]:
    """Give a card the width of its longest text, and as many lines as its title then needs."""
    title = 1.3 * text_width(card["title"]) + 80
    figures = 92 if card["kind"] == "chance" else 215
    widest = max(
        1.15 * max(map(text_width, card["labels"])) + figures, 280 if "number" in card else _NARROWEST
    )
    card["width"] = round(min(max(widest, min(title, 260)), _WIDEST))
    card["lines"] = 1 if title <= card["width"] + 1 else min(math.ceil(1.1 * title / (card["width"] - 50)), 4)
    rows = min(len(card["labels"]), _CARD["rows"]) + 2 * ("number" in card)
    heading = _CARD["heading"] + (card["lines"] - 1) * _CARD["line"]
    return card["width"], heading + rows * _CARD["row"] + _CARD["padding"]


def _arrays(found: Exploration) -> dict[str, tuple[str, str]]:
    arrays = {
        "withoutData": _packed(found.without_data, "u1"),
        "logMean": _packed(found.mean, "f8"),
        "logTerms": _packed(found.terms, "f8"),
        "logDraws": _packed(found.draws, "f8" if found.network.numeric or found.network.utilities else "f4"),
    }
    if found.plan:
        return arrays | {
            "program": _packed(found.plan.program, "u4"),
            "constants": _packed(found.plan.constants, "f8"),
        }
    from scipy.stats import qmc

    n_effects = sum(len(part.law.group_effects) for part in found.parts if part.law)
    uniforms = qmc.Sobol(len(found.parts) + n_effects, rng=0).random(_CASES_A_BLOCK)
    return arrays | {"uniforms": _packed(uniforms * 2**16, "u2")}


def _packed(values: Floats | np.ndarray, kind: str) -> tuple[str, str]:
    """Column by column."""
    return kind, base64.b64encode(zlib.compress(values.T.astype(f"<{kind}").tobytes())).decode()


def _address(findings: Findings) -> list[tuple[str, str]]:
    """The findings to open with, as the page writes them in its address."""
    network = findings.network
    names = network.variables
    pairs = [(f"do.{names[v]}", network.states(names[v])[states[0]]) for v, states in findings.do.items()]
    pairs += [(f"do.{names[v]}", repr(float(number))) for v, number in findings.set_to.items()]
    seen = []
    for v, finding in findings.given.items():
        if isinstance(finding, Likelihood):
            seen.append((f"likelihood.{names[v]}", ",".join(map(repr, finding.by_state))))
        elif v not in findings.do:
            seen += [(f"is.{names[v]}", network.states(names[v])[state]) for state in finding]
    for v, within in findings.ranges.items():
        is_whole = network._node_of[names[v]].is_whole
        low, high = within.edges(is_whole)
        text = f"<= {high}" if low == -math.inf else f">= {low + is_whole}"
        seen.append((f"is.{names[v]}", f"{low + is_whole} to {high}" if high - low < math.inf else text))
    return seen + pairs
