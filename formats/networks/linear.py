"""Gaussian nodes as other programs hold them: a line and an sd for each setting of the categorical parents.

*Lines* have an axis for each categorical parent. The last axis holds the intercept, a slope for each numeric
parent, and the sd. Flat, they are the coefficients of `Gaussian(by="all")`.
"""

import re
from collections.abc import Sequence

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.core.nodes.gaussian import GaussianDistribution
from dirinet.formats.networks.source import as_numbers

_NUMBER = r"(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+"
_TERM = re.compile(
    rf"([-+\s]*+)(?:({_NUMBER})(?:\s*+\*\s*+([\w.]++))?|([\w.]++)(?:\s*+\*\s*+(-?{_NUMBER}))?)\s*+"
)
_NORMAL = re.compile(r"normal\s*+\(([^(),]*+),([^(),]*+)\)", re.IGNORECASE)


def lines_of(network: Network, name: str, target: str) -> Floats:
    """Additive effects of categories, and their interactions with one number, are multiplied out."""
    node = network._bound(name)
    if not isinstance(node, GaussianDistribution) or node.terms.logged:
        raise DirinetError(
            f"{target} cannot hold the curves, logarithms or groups of {name!r}. A .toml file keeps "
            "everything."
        )
    categories = [at for at, axis in enumerate(node.parents) if axis.states]
    numbers = [at for at, axis in enumerate(node.parents) if not axis.states]
    shape = [len(node.axes[at].states) for at in categories]
    enforce(
        "table_cells", np.prod(shape, dtype=float) * (len(numbers) + 2), f"Laying out {name!r} for {target}"
    )
    codes = dict(zip(categories, np.indices(shape), strict=True))
    setting = np.zeros(shape, int)
    for at in node.settings.members:
        setting = setting * len(node.axes[at].states) + codes[at]
    given = network.tables[name].reshape(node.shape)
    lines = np.zeros((*shape, len(numbers) + 2))
    for i, (column, label) in enumerate(zip(node.terms._columns, node.terms.labels, strict=True)):
        factors = [at for at, power in column if at in numbers for _ in range(power)]
        if len(factors) > 1:
            raise DirinetError(
                f"{target} cannot hold the term {label!r} of {name!r}, since its means are linear. A .toml "
                "file keeps everything."
            )
        applies = np.all([codes[at] == state for at, state in column if at in codes], axis=0)
        lines[..., 1 + numbers.index(factors[0]) if factors else 0] += given[setting, i] * applies
    lines[..., -1] = given[setting, -1]
    return lines


def normals_as_text(lines: Floats, numbers: Sequence[str]) -> list[str]:
    """Hugin's "normal (mean, variance)" for each setting."""
    texts = []
    for intercept, *slopes, sd in (lines + 0.0).reshape(-1, lines.shape[-1]).tolist():
        terms = (f" {'-' if b < 0 else '+'} {abs(b)!r} * {x}" for b, x in zip(slopes, numbers, strict=True))
        short = float(f"{sd * sd:.15g}")
        variance = short if np.sqrt(short) == sd else sd * sd
        texts.append(f"normal ( {intercept!r}{''.join(terms)}, {variance!r} )")
    return texts


def normals_in(text: str, name: str, shape: tuple[int, ...], numbers: Sequence[str]) -> Floats:
    """The lines in such text, for categorical parents of this `shape`."""
    found = _NORMAL.findall(text)
    if len(found) != np.prod(shape) or _NORMAL.sub("", text).strip("() \t\n"):
        raise DirinetError(
            f"{name!r} needs `normal (mean, variance)` once for each setting of its discrete parents: "
            f"{np.prod(shape, dtype=int)} in all, and nothing else."
        )
    variances = as_numbers([variance for _, variance in found], f"A variance of {name!r}")
    if (variances <= 0).any():
        raise DirinetError(
            f"A variance of {name!r} is {variances.min():g}. Give it one above 0, however small."
        )
    means = [_linear(mean.strip(), name, numbers) for mean, _ in found]
    return np.column_stack([means, np.sqrt(variances)]).reshape(*shape, -1)


def _linear(text: str, name: str, numbers: Sequence[str]) -> Floats:
    """The intercept and slopes in "2 + 0.5 * A - B"."""
    line = np.zeros(1 + len(numbers))
    at = 0
    while at < len(text) or not at:
        term = _TERM.match(text, at)
        if not term or (at and not term[1]) or (term[3] or term[4]) not in (None, *numbers):
            raise DirinetError(
                f"The mean of {name!r} must be linear in its continuous parents, as in 2 + 0.5 * A, and "
                f"{text!r:.80} is not."
            )
        parent = term[3] or term[4]
        size = as_numbers([term[2] or term[5] or "1"], f"A mean of {name!r}")[0]
        line[1 + numbers.index(parent) if parent else 0] += (-1) ** term[1].count("-") * size
        at = term.end()
    return line
