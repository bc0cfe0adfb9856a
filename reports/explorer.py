"""The explorer: one offline page in which a click enters a finding and every belief moves."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from dirinet.core.atomic import PathLike, replacing
from dirinet.core.display.drawing import Arc, diagram
from dirinet.core.text import byte_size, counted
from dirinet.engine.sweep import TINY
from dirinet.questions.answers import SHARE_THAT_DECIDES
from dirinet.questions.diagnosis.explorer import Exploration
from dirinet.questions.diagnosis.information import ROUNDING
from dirinet.questions.draws import FEW_EFFECTIVE_DRAWS
from dirinet.reports.page import Embedded, Section, asset, hash_of, render

_SCRIPTS = ("engine", "findings", "cards", "panels", "viewport", "main")
# A node's size in pixels, which the style sheet is told. Past the most rows, its states scroll.
_CARD = {"width": 184, "heading": 27, "row": 23, "padding": 5, "rows": 12}
_GUIDE = "Click a state to enter it as a finding, and again to withdraw it. Every bar has its interval."


class Explorer:
    """A page of beliefs. It displays in a notebook, and `save` writes it to a file.

    `html` is its text, and `draws` the number of the posterior's draws that it holds.
    """

    def __init__(
        self,
        exploration: Exploration,
        *,
        title: str,
        subtitle: str,
        prob: float,
        target: int | None,
        notes: Sequence[str] = (),
    ) -> None:
        self._title = title
        self._n_variables = len(exploration.places)
        self.draws = len(exploration.chosen)
        network = exploration.network
        names = [network.variables[place.variable] for place in exploration.places]
        sizes = {name: (_CARD["width"], _height(len(network.states(name)))) for name in names}
        drawn = diagram(sizes, [Arc(*arc) for arc in network.arcs if arc[1] in sizes])
        data = _model_data(exploration, names, drawn.corners) | _opening(exploration, target) | {"prob": prob}
        script = "\n".join(asset(f"explorer-{name}.js") for name in _SCRIPTS)
        self._script_hash = hash_of(script)
        self.html = render(
            "explorer.html",
            title=title,
            subtitle=subtitle,
            notes=[*notes, *exploration.notes],
            draws=self.draws,
            all_draws=exploration.all_draws,
            is_exact=len(exploration.term_weights) > 0,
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


def _height(n_states: int) -> int:
    return _CARD["heading"] + min(n_states, _CARD["rows"]) * _CARD["row"] + _CARD["padding"]


def _model_data(
    found: Exploration, names: list[str], corners: Sequence[tuple[float, float]]
) -> dict[str, Any]:
    network = found.network
    index = {name: i for i, name in enumerate(names)}
    variables = [
        {
            "name": name,
            "states": network.states(name),
            "parents": [index[parent] for parent in network.parents(name)],
            "hidden": name in network.hidden,
            "linked": any(name in parents for parents in network.links.values()),
            "table": [place.table.start, place.table.stop],
            "finding": place.finding.start,
            "x": round(x),
            "y": round(y),
        }
        for name, place, (x, y) in zip(names, found.places, corners, strict=True)
    ]
    return {
        "variables": variables,
        "termWeights": found.term_weights.tolist(),
        "thresholds": {
            "tiny": TINY,
            "rounding": ROUNDING,
            "mostly": SHARE_THAT_DECIDES,
            "fewDraws": FEW_EFFECTIVE_DRAWS,
        },
        "program": _packed(found.program, "<u4"),
        "logMean": _packed(found.log_mean, "<f8"),
        "withoutData": _packed(found.without_data, "u1"),
        "logTerms": _packed(found.log_terms.T, "<f8"),
        "logDraws": _packed(found.log_draws.T, "<f4"),
    }


def _opening(found: Exploration, target: int | None) -> dict[str, Any]:
    """The findings and the target for a page whose address names none."""
    index = {place.variable: i for i, place in enumerate(found.places)}
    findings: list[Any] = [[index[v], {"weights": weights}] for v, weights in found.seen.items()]
    findings += [[index[v], {"set": state}] for v, state in found.done.items()]
    return {"findings": findings, "target": None if target is None else index[target]}


def _packed(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(zlib.compress(values.astype(dtype).tobytes())).decode()
