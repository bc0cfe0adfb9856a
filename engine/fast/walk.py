"""Kernels that give gaps values, and change them one at a time. `engine/forms.py` has the notation.

A change touches only the uses that read the gap, and in those only its own columns. So a pass is linear in
the gaps, however many a family has. Every move keeps P(gaps | the rest of their case, θ) exactly:

    a category       is drawn from its conditional distribution
    a normal number  is drawn from the normal that its linear uses make. If that falls outside a slice of the
                     others, which is as likely from anywhere in the slice, it takes an elliptical step
                     instead (Murray, Adams and MacKay, 2010)
    a count          takes a slice step (Neal, 2003), and so does the logarithm of a gamma number
    a whole piece    is proposed afresh from parents to children, which leaps between modes

`held` is the matrices of all the families, end to end. A *reader* is a use with a member that is a gap, and
a gap's first reader is the use in which it is the child.
"""

# ruff: noqa: NPY002

import math
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.kernels import inner_kernel, kernel
from dirinet.core.nodes.counts import LARGEST_LOG_MEAN
from dirinet.core.nodes.gamma import STIRLING_SHAPE
from dirinet.core.nodes.gaussian_prior import LOG_ROOT_TWO_PI
from dirinet.core.nodes.normal import LARGEST_LOG
from dirinet.engine.forms import (
    BY_STATE,
    GAMMA,
    LOGISTIC,
    NEGATIVE_BINOMIAL,
    NOISY_OR,
    NORMAL,
    ORDINAL,
    POWER_OF_LOG,
    SPLINE,
    TABLE,
)
from dirinet.engine.multinomial import seed_kernels

_MOST_SHRINKS = 100


@inner_kernel(error_model="numpy", forceinline=True)
def _column(held: Floats, forms: Any, entry: Any, at: int, n: int) -> float:
    constants = forms[4]
    product = 1.0
    for i in range(entry.first, entry.end):
        factor = forms[3][i]
        x = held[at + factor.row * n]
        if factor.kind == BY_STATE:
            product *= constants[factor.at + int(x)]
        elif factor.kind == SPLINE:
            product *= _spline(constants, factor.at, factor.size, x)
        else:
            x = ((np.log(x) if factor.kind == POWER_OF_LOG else x) - factor.centre) / factor.spread
            for _ in range(factor.size):
                product *= x
    return product


@inner_kernel()
def _spline(constants: Floats, first: int, n_knots: int, x: float) -> float:
    within = min(max(x, constants[first]), constants[first + n_knots - 1])
    knot = 0
    while knot < n_knots - 2 and within >= constants[first + knot + 1]:
        knot += 1
    value = slope = 0.0
    for power in range(4):
        slope = slope * (within - constants[first + knot]) + value
        value = value * (within - constants[first + knot]) + constants[first + n_knots + 4 * knot + power]
    return value + slope * (x - within)


@inner_kernel(forceinline=True)
def _add_to_eta(held: Floats, point: Floats, form: Any, entry: Any, at: int, n: int, column: float) -> None:
    if entry.place >= 0:
        place = entry.place + int(held[at + entry.index_row * n])
        for line in range(form.lines):
            held[at + (form.eta + line) * n] += column * point[place + line * entry.line_step]


@inner_kernel(error_model="numpy", forceinline=True)
def _put(held: Floats, point: Floats, forms: Any, reader: Any, value: float) -> None:
    form = forms[0][reader.family]
    member = forms[1][reader.member]
    at = reader.at
    n = reader.n
    held[at] += member.stride * (value - held[at + member.row * n])
    held[at + member.row * n] = value
    for line in range(form.lines * member.is_index):
        held[at + (form.eta + line) * n] = 0.0
    for i in range(
        form.first if member.is_index else member.first, form.end if member.is_index else member.end
    ):
        entry = forms[2][i]
        column = _column(held, forms, entry, at, n)
        _add_to_eta(
            held, point, form, entry, at, n, column - held[at + entry.row * n] * (1 - member.is_index)
        )
        held[at + entry.row * n] = column


@inner_kernel(error_model="numpy", forceinline=True)
def _residual(held: Floats, form: Any, reader: Any) -> float:
    return held[reader.at + (form.eta - 1) * reader.n] - held[reader.at + form.eta * reader.n]


@inner_kernel(error_model="numpy")
def _softplus(x: float) -> float:
    return max(x, 0.0) + math.log(1 + math.exp(-abs(x)))


@inner_kernel(error_model="numpy")
def _log_density(held: Floats, point: Floats, form: Any, reader: Any) -> float:
    own = form.own + int(held[reader.at])
    if form.response == TABLE:
        return point[own]
    n = reader.n
    lines = reader.at + form.eta * n
    y = held[lines - n]
    if form.response == NORMAL:
        unit = math.log(form.spread) + LOG_ROOT_TWO_PI + form.in_logs * (form.centre + form.spread * y)
        return -(((y - held[lines]) * math.exp(-point[own])) ** 2) / 2 - point[own] - unit
    if form.response == GAMMA:  # y is the logarithm
        shape = math.exp(-2 * point[own])
        apart = y - held[lines]
        peak = shape * (-2 * point[own] - 1) - math.lgamma(shape)
        peak = peak if shape < STIRLING_SHAPE else -point[own] - LOG_ROOT_TWO_PI - 1 / (12 * shape)
        return peak + shape * (apart - math.expm1(min(apart, LARGEST_LOG))) - y
    state = int(y)
    if form.response == LOGISTIC:
        total = 0.0
        for line in range(form.lines):
            total += _softplus(held[lines + line * n] - total)
        return (held[lines + (state - 1) * n] if state else 0.0) - total
    if form.response == NOISY_OR:
        upper = held[lines + state * n] if state < form.lines else 0.0
        lower = held[lines + (state - 1) * n] if state else -math.inf
        return upper + np.log(-math.expm1(min(lower - upper, 0.0)))
    eta = held[lines]
    if form.response == ORDINAL:
        upper = point[own + state] if state < form.n_states - 1 else math.inf
        lower = point[own + state - 1] if state else -math.inf
        return np.log(-math.expm1(lower - upper)) - _softplus(eta - upper) - _softplus(lower - eta)
    if form.response == NEGATIVE_BINOMIAL and point[own] > -10:
        size = math.exp(-2 * point[own])
        eta += 2 * point[own]
        ways = math.lgamma(y + size) - math.lgamma(size) - math.lgamma(y + 1)
        return ways + y * eta - (y + size) * (max(eta, 0.0) + math.log1p(math.exp(-abs(eta))))
    return y * eta - math.exp(eta) - math.lgamma(y + 1)


@inner_kernel(error_model="numpy", forceinline=True)
def _tried(held: Floats, point: Floats, forms: Any, readers: Any, value: float, weighed: int) -> float:
    """Put a value in a gap. Gives the log density of no readers, the curved or all: `weighed` 0 to 2."""
    total = 0.0
    for i in range(len(readers)):
        reader = readers[i]
        _put(held, point, forms, reader, value)
        if weighed > forms[1][reader.member].is_linear:
            total += _log_density(held, point, forms[0][reader.family], reader)
    return total


@inner_kernel(forceinline=True)
def _value(held: Floats, forms: Any, reader: Any) -> float:
    return held[reader.at + forms[1][reader.member].row * reader.n]


@inner_kernel(forceinline=True)
def _positive(logarithm: float) -> float:
    return math.exp(min(max(logarithm, -LARGEST_LOG), LARGEST_LOG))


@inner_kernel(error_model="numpy", forceinline=True)
def _number(form: Any, standardised: float) -> float:
    x = form.centre + form.spread * standardised
    return _positive(x) if form.in_logs else x


@inner_kernel(error_model="numpy")
def _state(held: Floats, point: Floats, forms: Any, readers: Any, uniform: float, logs: Floats) -> float:
    """A quantile of a category given these readers."""
    n_states = forms[0][readers[0].family].n_states
    top = -math.inf
    for state in range(n_states):
        logs[state] = _tried(held, point, forms, readers, float(state), 2)
        top = max(top, logs[state])
    total = 0.0
    for state in range(n_states):
        total += math.exp(logs[state] - top)
        logs[state] = total
    for state in range(n_states - 1):
        if logs[state] > uniform * total:
            return float(state)
    return n_states - 1.0


@inner_kernel(error_model="numpy", forceinline=True)
def _move_normal(held: Floats, point: Floats, forms: Any, readers: Any) -> None:
    own = forms[0][readers[0].family]
    now = held[readers[0].at + (own.eta - 1) * readers[0].n]
    precision = pull = level = 0.0
    for i in range(len(readers)):
        reader = readers[i]
        form = forms[0][reader.family]
        if not forms[1][reader.member].is_linear:
            level += _log_density(held, point, form, reader)
            continue
        residual = _residual(held, form, reader)
        slope = 1.0
        if i:
            _put(held, point, forms, reader, _number(own, now + 1))
            slope = _residual(held, form, reader) - residual
        weight = slope * math.exp(-2 * point[form.own + int(held[reader.at])])
        precision += weight * slope
        pull -= weight * residual
    mean = now + pull / precision
    sd = 1 / math.sqrt(precision)
    level += math.log(1 - np.random.random())
    if _tried(held, point, forms, readers, _number(own, mean + sd * np.random.standard_normal()), 1) >= level:
        return
    other = sd * np.random.standard_normal()
    angle = 2 * math.pi * np.random.random()
    low = angle - 2 * math.pi
    high = angle
    for _ in range(_MOST_SHRINKS):
        tried = mean + (now - mean) * math.cos(angle) + other * math.sin(angle)
        if _tried(held, point, forms, readers, _number(own, tried), 1) >= level:
            return
        low = angle if angle < 0 else low
        high = high if angle < 0 else angle
        angle = low + (high - low) * np.random.random()


@inner_kernel(error_model="numpy")
def _count_moments(held: Floats, point: Floats, form: Any, reader: Any) -> tuple[float, float]:
    """Its mean, and the reciprocal of its size."""
    mean = math.exp(min(held[reader.at + form.eta * reader.n], LARGEST_LOG_MEAN))
    return mean, math.exp(2 * point[form.own]) if form.response == NEGATIVE_BINOMIAL else 0.0


@inner_kernel(error_model="numpy")
def _move_in_slice(held: Floats, point: Floats, forms: Any, readers: Any) -> None:
    """What moves is the logarithm of a gamma number, or a number whose floor is the count and which has the
    same density. The bracket spans six sd."""
    form = forms[0][readers[0].family]
    is_gamma = form.response == GAMMA
    value = _value(held, forms, readers[0])
    level = _tried(held, point, forms, readers, value, 2) + math.log(1 - np.random.random())
    if is_gamma:
        now = math.log(value)
        level += now
        width = 6 * math.exp(point[form.own]) * math.sqrt(1 + math.exp(2 * point[form.own]))
    else:
        mean, extra = _count_moments(held, point, form, readers[0])
        now = value + np.random.random()
        width = 3 + 6 * math.sqrt(mean + extra * mean**2)
    low = now - width * np.random.random()
    high = low + width
    low = low if is_gamma else max(low, 0.0)
    for _ in range(_MOST_SHRINKS):
        tried = low + (high - low) * np.random.random()
        value = _positive(tried) if is_gamma else np.floor(tried)
        if _tried(held, point, forms, readers, value, 2) + is_gamma * tried >= level:
            return
        low = tried if tried < now else low
        high = high if tried < now else tried


@inner_kernel(error_model="numpy")
def _log_gamma_draw(shape: float, normal: float) -> float:
    """The log of a gamma number with mean 1, by Marsaglia and Tsang (2000). Their first proposal is nearly
    always taken, so a `normal` that is evenly spread gives draws that are too."""
    d = shape + (shape < 1) - 1 / 3
    while True:
        v = (1 + normal / math.sqrt(9 * d)) ** 3
        if not (v <= 0 or math.log(1 - np.random.random()) > normal**2 / 2 + d * (1 - v + math.log(v))):
            return np.log(d * v / shape) + (math.log(1 - np.random.random()) / shape if shape < 1 else 0.0)
        normal = np.random.standard_normal()


@inner_kernel(error_model="numpy")
def _tilted(below: Floats, n_states: int, tilts: Floats, uniform: float) -> float:
    """A quantile of a category whose chances, with the running sums `below`, are multiplied by the `tilts`.
    The plain chances are left in their place."""
    plain = below[n_states - 1]
    total = last = 0.0
    for state in range(n_states):
        chance = (below[state] - last) / plain
        last = below[state]
        total += chance * tilts[state]
        below[state], tilts[state] = total, chance
    state = 0
    while state < n_states - 1 and below[state] <= uniform * total:
        state += 1
    return float(state)


@inner_kernel(error_model="numpy")
def _from_parents(
    held: Floats,
    point: Floats,
    forms: Any,
    readers: Any,
    uniform: float,
    normal: float,
    logs: Floats,
    tilts: Floats,
) -> None:
    reader = readers[0]
    form = forms[0][reader.family]
    if uniform < 0:
        value = normal
    elif form.n_states:
        value = _state(held, point, forms, readers[:1], uniform, logs)
        if len(tilts):
            value = _tilted(logs, form.n_states, tilts, uniform)
    elif form.response == NORMAL:
        sd = math.exp(point[form.own + int(held[reader.at])])
        value = _number(form, held[reader.at + form.eta * reader.n] + sd * normal)
    elif form.response == GAMMA:
        value = _positive(
            held[reader.at + form.eta * reader.n] + _log_gamma_draw(math.exp(-2 * point[form.own]), normal)
        )
    else:
        mean, extra = _count_moments(held, point, form, reader)
        value = float(np.random.poisson(mean * np.random.gamma(1 / extra, extra) if extra else mean))
    _tried(held, point, forms, readers, value, 0)


@inner_kernel(error_model="numpy")
def _log_densities(held: Floats, point: Floats, forms: Any, uses: Any) -> float:
    total = 0.0
    for i in range(len(uses)):
        total += _log_density(held, point, forms[0][uses[i].family], uses[i])
    return total


@kernel(error_model="numpy")
def refresh(held: Floats, point: Floats, forms: Any, matrices: Any, columns: bool) -> None:
    """Work out η at a new point; and first the `columns`, if asked."""
    for matrix in matrices:
        form = forms[0][matrix.family]
        n = matrix.n
        held[matrix.at + form.eta * n : matrix.at + (form.eta + form.lines) * n] = 0.0
        for entry in forms[2][form.first : form.end]:
            column = held[matrix.at + entry.row * n :]
            for use in range(n if columns else 0):
                column[use] = _column(held, forms, entry, matrix.at + use, n)
            if entry.index_row or matrix.member:
                for use in range(n):
                    _add_to_eta(held, point, form, entry, matrix.at + use, n, column[use])
            elif entry.place >= 0:
                for line in range(form.lines):
                    eta = held[matrix.at + (form.eta + line) * n :]
                    coefficient = point[entry.place + line * entry.line_step]
                    for use in range(n):
                        eta[use] += coefficient * column[use]


@kernel(error_model="numpy")
def leap(
    held: Floats, point: Floats, forms: Any, links: Any, noise: Floats, bars: Floats, seed: int, tilts: Floats
) -> Floats:
    """Draw each piece's gaps from their parents, by the uniform and normal `noise`. Gives the log density of
    its observed uses. The draw is undone unless that has risen by the piece's bar. A negative uniform makes
    the normal the value itself. Any `tilts` (gaps, states) are for `_tilted`."""
    seed_kernels(seed)
    readers, reader_starts, gap_starts, observed, observed_starts, most_states = links
    logs = np.empty(most_states)
    before = np.empty(len(reader_starts))
    found = np.empty(len(bars))
    for piece in range(len(bars)):
        uses = observed[observed_starts[piece] : observed_starts[piece + 1]]
        bar = bars[piece] + _log_densities(held, point, forms, uses) if bars[piece] > -math.inf else -math.inf
        for gap in range(gap_starts[piece], gap_starts[piece + 1]):
            own = readers[reader_starts[gap] : reader_starts[gap + 1]]
            before[gap] = _value(held, forms, own[0])
            _from_parents(
                held, point, forms, own, noise[0, gap], noise[1, gap], logs, tilts[min(gap, len(tilts) - 1)]
            )
        found[piece] = _log_densities(held, point, forms, uses)
        for gap in range(gap_starts[piece], gap_starts[piece + 1] if found[piece] < bar else 0):
            _tried(held, point, forms, readers[reader_starts[gap] : reader_starts[gap + 1]], before[gap], 0)
    return found


@kernel(error_model="numpy")
def walk(
    held: Floats, point: Floats, forms: Any, readers: Any, starts: Ints, most_states: int, seed: int
) -> None:
    """Move each gap in turn."""
    seed_kernels(seed)
    logs = np.empty(most_states)
    for gap in range(len(starts) - 1):
        own = readers[starts[gap] : starts[gap + 1]]
        form = forms[0][own[0].family]
        if form.n_states:
            _tried(held, point, forms, own, _state(held, point, forms, own, np.random.random(), logs), 0)
        elif form.response == NORMAL:
            _move_normal(held, point, forms, own)
        else:
            _move_in_slice(held, point, forms, own)
