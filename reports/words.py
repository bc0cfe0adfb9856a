"""Questions and their answers in plain sentences, for a reader who knows no notation."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dirinet.core.network.conditions import Likelihood
from dirinet.core.network.model import Network
from dirinet.core.network.ranges import Range
from dirinet.engine.findings import Findings
from dirinet.questions.answers import Expression, Operation
from dirinet.questions.mixed.questions import as_asked
from dirinet.questions.mixed.targets import Target
from dirinet.reports.page import number_text


class Line(NamedTuple):
    median: float
    lower: float
    upper: float


class Phrases(NamedTuple):
    """A quantity in one setting; or, with the `symbol` "-" or "/", its contrast between two."""

    quantity: str
    is_chance: bool
    settings: Sequence[str]
    symbol: str = ""

    @property
    def title(self) -> str:
        what = {"": "The", "-": "The difference in the", "/": "The ratio of the"}[self.symbol]
        return f"{what} {self.quantity} {', against that '.join(self.settings)}"

    def figure(self, value: float) -> str:
        return percent(value) if self.is_chance else number_text(value)

    def sentence(self, line: Line) -> str:
        first = self.settings[0]
        second = self.settings[-1]
        if not self.symbol:
            size, start, end = map(self.figure, line)
            return f"The {self.quantity} is {size} {first} (95% interval {start} to {end})."
        if self.symbol == "/":
            size, start, end = map(number_text, line)
            text = f"{size} times as high {first} as {second} (95% interval {start} to {end})"
        else:
            median, lower, upper = (value * (100 if self.is_chance else 1) for value in line)
            width = upper - lower
            digits = f",.{max(0, 1 - math.floor(math.log10(width)))}f" if 1e-4 < width < math.inf else ""
            least, most = (upper, lower) if upper < 0 else (lower, upper)
            size, start, end = (number_text(abs(value), digits) for value in (median, least, most))
            ends = f"{start} lower to {end} higher" if lower < 0 <= upper else f"{start} to {end}"
            way = "percentage points " * self.is_chance + ("lower" if median < 0 else "higher")
            text = f"{size} {way} {first} than {second} (95% interval {ends})"
        is_open = line.lower <= (self.symbol == "/") <= line.upper
        return f"The {self.quantity} is {text}." + " The direction is not settled." * is_open


def phrases_of(expression: Expression | None) -> Phrases | None:
    """None unless it is one question, or the difference or ratio of two about the same quantity."""
    if asked := as_asked(expression):
        target, findings = asked
        return Phrases(quantity(findings.network, target), target.number is None, [setting(findings)])
    if isinstance(expression, Operation) and expression.symbol in ("-", "/"):
        found = [
            phrases
            for own in (expression.left, expression.right)
            if as_asked(own) and (phrases := phrases_of(own))
        ]
        if len(found) == 2 and found[0].quantity == found[1].quantity:
            return found[0]._replace(settings=[own.settings[0] for own in found], symbol=expression.symbol)
    return None


def quantity(network: Network, target: Target) -> str:
    if target.number is not None:
        return f"mean of {network.variables[target.number]}"
    return f"chance that {_statements(network, {**target.states, **target.ranges})}"


def setting(findings: Findings) -> str:
    network = findings.network
    held = {**findings.do, **{v: Range(number, number) for v, number in findings.set_to.items()}}
    done = _statements(network, held, "set to")
    seen = _statements(network, {**findings.given, **findings.ranges})
    return " ".join(filter(None, [done and f"with {done}", seen and f"when {seen}"])) or "overall"


def percent(share: float) -> str:
    return "over 99.9%" if 0.9995 <= share < 1 else f"{number_text(100 * share)}%"


def joined(items: Sequence[str], most: int = 8) -> str:
    """For example "a, b and c"."""
    *first, last = [*items[: most - 1], f"{len(items) - most + 1} more"] if items[most:] else items or [""]
    return f"{', '.join(first)} and {last}" if first else last


def _statements(network: Network, conditions: Mapping[int, Any], verb: str = "is") -> str:
    names = network.variables
    texts = [f"{names[v]} {verb} {_value(network, names[v], own)}" for v, own in conditions.items()]
    return joined(texts, len(texts))


def _value(network: Network, name: str, condition: Any) -> str:
    if isinstance(condition, Likelihood):
        return "partly known"
    if not isinstance(condition, Range):
        return " or ".join(f"“{network.states(name)[state]}”" for state in condition)
    if condition.is_point:
        return f"{condition.low:.12g}"
    ends = {
        "at least" if condition.with_low else "over": condition.low,
        "at most" if condition.with_high else "under": condition.high,
    }
    return " and ".join(f"{words} {end:.12g}" for words, end in ends.items() if abs(end) < math.inf)
