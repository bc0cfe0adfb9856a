"""A move for the states of pools, with their rows integrated out: Hamiltonian Monte Carlo, compiled.

It works in the coordinates z in which Laplace's approximation is a standard normal. That normal's motion is
a rotation, which is exact, so only what is *left over* of the log density needs steps (Shahbaba, Lan, Johnson
and Neal, *Split Hamiltonian Monte Carlo*, 2014). A poor approximation makes the move slow, but never wrong.
`analytic/pooled.py` is the plain twin of the density.
"""

# ruff: noqa: NPY002

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dirinet.analytic.pooled import GRID, Laplace, laplace
from dirinet.core.arrays import Floats, Ints, starts_of
from dirinet.core.kernels import inner_kernel, kernel
from dirinet.core.priors.pools import FREEDOM, SCALE, Pool
from dirinet.engine.multinomial import seed_kernels
from dirinet.posterior.pools import Pools

_ACCEPTANCE = 0.85
_MOST_STEPS = 32
_FIRST, _SPACING, _POINTS = float(GRID[0]), float(GRID[1] - GRID[0]), len(GRID)
_KEPT_APART = 7
"""Stirling's series is used from here on, where it is good to 10⁻¹⁰."""


class _Packed(NamedTuple):
    """The arrays of several pools, each flat and end to end."""

    starts: Ints
    """(pools + 1, 5) in the next five arrays."""
    cells: Ints
    terms: Ints
    """By place in a state, its term. The strength and the intercept have 0."""
    columns: Floats
    contrasts: Floats
    basis: Floats
    """Each is followed by its inverse."""
    path: Floats
    """(2, grid, places in the states) the shifts and widths. That of the strength is not used."""
    numbers: Floats
    """(pools, 4) the mean and sd of log s in the prior, and in the approximation."""
    n_states: Ints


class PoolMove:
    """Tuned to some counts. If they will not change, only the `occupied` rows are laid out."""

    def __init__(self, pools: Pools, counts: Floats, *, occupied: bool = False) -> None:
        self.pools = pools
        self.fits = [
            laplace(pool, counts[cells]) for pool, cells in zip(pools.prior.pools, pools.cells, strict=True)
        ]
        kept = [counts[cells].any(axis=1) | (not occupied) for cells in pools.cells]
        self._packed = _packed(pools.prior.pools, pools.cells, kept, self.fits)

    def first_steps(self) -> Floats:
        """The step of each pool, which a chain keeps and tunes."""
        return np.ones(len(self.fits))

    def run(
        self,
        shared: Floats,
        steps: Floats,
        counts: Floats,
        rng: np.random.Generator,
        *,
        n: int = 1,
        tunes: bool = False,
        level: float = 1.0,
    ) -> tuple[Floats, Floats]:
        """(n, parameters) the next states, and (pools,) what was left over at the first.

        They keep the approximation times exp(`level` · what is left over), which at level 1 is the
        posterior given the `counts`.
        """
        return _run(self._packed, shared, steps, counts, n, tunes, level, int(rng.integers(2**32)))

    def scattered(self, rng: np.random.Generator) -> Floats:
        """A draw from the approximation."""
        return np.concatenate([fit.state(rng.standard_normal(1 + len(fit.basis))) for fit in self.fits])

    def exponents(self, shared: Floats) -> Floats:
        """(cells,) as `Pools.exponents` gives them for one state."""
        return _exponents(self._packed, shared, self.pools.prior.alpha.copy())

    @cached_property
    def log_constant(self) -> float:
        """What the kernel leaves out of log(prior · likelihood / approximation), over all the pools."""
        total = 0.0
        for pool, fit in zip(self.pools.prior.pools, self.fits, strict=True):
            nothing = np.append(math.log(pool.strength), np.zeros(pool.size - 1))[:, None]
            total += pool.log_density(nothing)[0] + pool.shape[-1] * math.log(pool.shape[-1])
            total += fit.log_volume
        return total


def _packed(
    pools: Sequence[Pool], cells: Sequence[Ints], kept: Sequence[np.ndarray], fits: Sequence[Laplace]
) -> _Packed:
    parts = [
        [own[rows] for own, rows in zip(cells, kept, strict=True)],
        [np.searchsorted(pool.term_starts, np.arange(pool.size), side="right") for pool in pools],
        [pool.columns(pool.settings[rows]) for pool, rows in zip(pools, kept, strict=True)],
        [pool.contrasts for pool in pools],
        [np.array([fit.basis, np.linalg.inv(fit.basis)]) for fit in fits],
    ]
    return _Packed(  # type: ignore[misc]
        np.column_stack([starts_of([own.size for own in part]) for part in parts]),
        *(np.concatenate([own.ravel() for own in part]) for part in parts),
        path=np.concatenate([np.insert([fit.shifts, fit.widths], 0, 0, axis=2) for fit in fits], axis=2),
        numbers=np.array(
            [(math.log(p.strength), p.spread, f.mean, f.sd) for p, f in zip(pools, fits, strict=True)]
        ),
        n_states=np.array([pool.shape[-1] for pool in pools]),
    )


@kernel(error_model="numpy")
def _run(
    packed: _Packed,
    shared: Floats,
    steps: Floats,
    counts: Floats,
    n: int,
    tunes: bool,
    level: float,
    seed: int,
) -> tuple[Floats, Floats]:
    seed_kernels(seed)
    found = np.empty((n, len(shared)))
    first_values = np.zeros(len(steps))
    for i in range(len(steps)):
        first = packed.starts[i, 1]
        size = packed.starts[i + 1, 1] - first
        work = np.empty((11, 2 * size))
        z, pull, state, new_z, new_pull, new_state, momentum = (
            work[0], work[1], work[2], work[3], work[4], work[5], work[6]
        )  # fmt: skip
        _whiten(packed, i, shared[first : first + size], z)
        value = first_values[i] = _left_over(packed, i, counts, z, state, pull, work)
        for draw in range(n):
            angle = math.pi / 2 * (0.7 + 0.6 * np.random.random())
            step = steps[i] * (0.3 if np.random.random() < 0.1 else 1.0)  # small ones leave a narrow place
            n_steps = min(math.ceil(angle / step), _MOST_STEPS)
            step = min(angle / n_steps, step)
            cos, sin = math.cos(step), math.sin(step)
            log_ratio = -level * value
            for j in range(size):
                momentum[j] = np.random.standard_normal()
                new_z[j] = z[j]
                new_pull[j] = pull[j]
                log_ratio += (z[j] ** 2 + momentum[j] ** 2) / 2
            new_value = value
            for _ in range(n_steps):
                for j in range(size):
                    kicked = momentum[j] + level * step / 2 * new_pull[j]
                    momentum[j] = cos * kicked - sin * new_z[j]
                    new_z[j] = cos * new_z[j] + sin * kicked
                new_value = _left_over(packed, i, counts, new_z, new_state, new_pull, work)
                for j in range(size):
                    momentum[j] += level * step / 2 * new_pull[j]
            log_ratio += level * new_value
            for j in range(size):
                log_ratio -= (new_z[j] ** 2 + momentum[j] ** 2) / 2
            chance = math.exp(min(log_ratio, 0.0)) if math.isfinite(log_ratio) else 0.0
            if np.random.random() < chance:
                value = new_value
                z, new_z, pull, new_pull, state, new_state = new_z, z, new_pull, pull, new_state, state
            if tunes:
                steps[i] = min(steps[i] * math.exp(0.15 * (chance - _ACCEPTANCE)), 2.1)
            for j in range(size):
                found[draw, first + j] = state[j]
    return found, first_values


@inner_kernel(inline="always")
def _on_grid(z: float) -> tuple[int, float, float]:
    """The point of the grid before z, how far z is toward the next, and the slope of that."""
    place = (z - _FIRST) / _SPACING
    if not 0 <= place < _POINTS - 1:
        return (_POINTS - 2, 1.0, 0.0) if place > 0 else (0, 0.0, 0.0)
    return int(place), place - int(place), 1 / _SPACING


@inner_kernel(inline="always")
def _along(path: Floats, which: int, point: int, part: float, at: int) -> tuple[float, float]:
    """A shift or a width, and its change from this point to the next."""
    change = path[which, point + 1, at] - path[which, point, at]
    return path[which, point, at] + part * change, change


@inner_kernel(error_model="numpy")
def _whiten(packed: _Packed, i: int, state: Floats, z: Floats) -> None:
    """Fill in the z of a state."""
    first = packed.starts[i, 1] + 1
    n = len(state) - 1
    inverse = packed.starts[i, 4] + n * n
    z[0] = (state[0] - packed.numbers[i, 2]) / packed.numbers[i, 3]
    point, part, _ = _on_grid(z[0])
    for j in range(n):
        total = _dot(packed.basis[inverse + j * n :], state[1:], n)
        total -= _along(packed.path, 0, point, part, first + j)[0]
        z[1 + j] = total / _along(packed.path, 1, point, part, first + j)[0]


@inner_kernel(error_model="numpy", fastmath={"contract", "reassoc"})
def _left_over(
    packed: _Packed, i: int, counts: Floats, z: Floats, state: Floats, pull: Floats, work: Floats
) -> float:
    """The log density of z beyond a standard normal's. It fills in the `state`, and the gradient `pull`."""
    first = packed.starts[i, 1] + 1
    n = packed.starts[i + 1, 1] - first
    basis = packed.starts[i, 4]
    gradient = work[7]
    state[0] = packed.numbers[i, 2] + packed.numbers[i, 3] * z[0]
    point, part, slope = _on_grid(z[0])
    value = z[0] ** 2 / 2
    for j in range(n):
        width = _along(packed.path, 1, point, part, first + j)[0]
        pull[j] = _along(packed.path, 0, point, part, first + j)[0] + width * z[1 + j]
        value += z[1 + j] ** 2 / 2 + math.log(width)
    for j in range(n):
        state[1 + j] = _dot(packed.basis[basis + j * n :], pull, n)
    value += _log_joint(packed, i, counts, state, gradient, work)
    for k in range(n):
        pull[1 + k] = 0.0
    for j in range(n):
        _add(pull[1:], gradient[1 + j], packed.basis[basis + j * n :], n)
    pull[0] = gradient[0] * packed.numbers[i, 3] + z[0]
    for j in range(n):
        shift = _along(packed.path, 0, point, part, first + j)[1]
        width, widening = _along(packed.path, 1, point, part, first + j)
        pull[0] += slope * (pull[1 + j] * (shift + widening * z[1 + j]) + widening / width)
        pull[1 + j] = pull[1 + j] * width + z[1 + j]
    return value


@inner_kernel(error_model="numpy", fastmath={"contract", "reassoc"})
def _log_joint(
    packed: _Packed, i: int, counts: Floats, state: Floats, gradient: Floats, work: Floats
) -> float:
    """log prior + log-likelihood, up to a constant. It fills in the `gradient`."""
    first = packed.starts[i, 1]
    size = packed.starts[i + 1, 1] - first
    n_states = packed.n_states[i]
    width = (size - 1) // (n_states - 1)
    effects = work[8]
    slopes = work[9]
    shares = work[10]
    pulls = work[10, n_states:]
    _effects(packed, i, state, effects)
    level = (state[0] - packed.numbers[i, 0]) / packed.numbers[i, 1]
    value = -(level**2) / 2
    gradient[0] = -level / packed.numbers[i, 1]
    for at in range(width * n_states):
        slopes[at] = 0.0
    for x in range(n_states):
        shares[x] = effects[x * width]
    _normalise(shares, n_states)
    for x in range(n_states):
        value += math.log(shares[x])
        slopes[x * width] = 1 - n_states * shares[x]

    strength = math.exp(state[0])
    cells = packed.cells[packed.starts[i, 0] : packed.starts[i + 1, 0]]
    product = 1.0  # of factors whose logarithm is yet to be taken
    for row in range(len(cells) // n_states):
        own = cells[row * n_states :]
        cases = 0.0
        for x in range(n_states):
            cases += counts[own[x]]
        if cases == 0:
            continue
        columns = packed.columns[packed.starts[i, 2] + row * width :]
        _means(columns, width, effects, shares, n_states)
        rising, factor, of_row = _gamma_ratio(strength, cases)
        value -= rising
        product /= factor
        total = 0.0
        for x in range(n_states):
            rising, factor, pulls[x] = _gamma_ratio(strength * shares[x], counts[own[x]])
            value += rising
            product *= factor
            total += pulls[x]
            if not 1e-50 < product < 1e50:
                value += math.log(product)
                product = 1.0
        gradient[0] += total - of_row
        for x in range(n_states):
            _add(slopes[x * width :], pulls[x] - shares[x] * total, columns, width)
    value += math.log(product)

    for at in range(size - 1):
        j, line = divmod(at, n_states - 1)
        gradient[1 + at] = 0.0
        for x in range(n_states):
            contrast = packed.contrasts[packed.starts[i, 3] + x * (n_states - 1) + line]
            gradient[1 + at] += slopes[x * width + j] * contrast
    start = n_states
    while start < size:
        stop = start
        squares = 0.0
        while stop < size and packed.terms[first + stop] == packed.terms[first + start]:
            squares += state[stop] ** 2
            stop += 1
        power = FREEDOM + stop - start
        value -= power / 2 * math.log1p(squares / (FREEDOM * SCALE**2))
        for at in range(start, stop):
            gradient[at] -= power * state[at] / (FREEDOM * SCALE**2 + squares)
        start = stop
    return value


@kernel(error_model="numpy")
def _exponents(packed: _Packed, shared: Floats, alpha: Floats) -> Floats:
    for i in range(len(packed.n_states)):
        state = shared[packed.starts[i, 1] : packed.starts[i + 1, 1]]
        n_states = packed.n_states[i]
        width = (len(state) - 1) // (n_states - 1)
        effects = np.empty(width * n_states)
        shares = np.empty(n_states)
        _effects(packed, i, state, effects)
        strength = math.exp(state[0])
        for row, cell in enumerate(range(packed.starts[i, 0], packed.starts[i + 1, 0], n_states)):
            _means(packed.columns[packed.starts[i, 2] + row * width :], width, effects, shares, n_states)
            for x in range(n_states):
                alpha[packed.cells[cell + x]] = max(strength * shares[x], 1e-250)
    return alpha


@inner_kernel(inline="always")
def _effects(packed: _Packed, i: int, state: Floats, effects: Floats) -> None:
    """By state of the child and column."""
    n_states = packed.n_states[i]
    lines = n_states - 1
    width = (packed.starts[i + 1, 1] - packed.starts[i, 1] - 1) // lines
    for x in range(n_states):
        contrasts = packed.contrasts[packed.starts[i, 3] + x * lines :]
        for j in range(width):
            effects[x * width + j] = _dot(contrasts, state[1 + j * lines :], lines)


@inner_kernel(inline="always")
def _dot(left: Floats, right: Floats, n: int) -> float:
    total = 0.0
    for k in range(n):
        total += left[k] * right[k]
    return total


@inner_kernel(inline="always")
def _add(total: Floats, times: float, values: Floats, n: int) -> None:
    for k in range(n):
        total[k] += times * values[k]


@inner_kernel(inline="always")
def _means(columns: Floats, width: int, effects: Floats, shares: Floats, n_states: int) -> None:
    for x in range(n_states):
        shares[x] = _dot(columns, effects[x * width :], width)
    _normalise(shares, n_states)


@inner_kernel(inline="always")
def _normalise(logits: Floats, n: int) -> None:
    top = logits[0]
    for x in range(1, n):
        top = max(top, logits[x])
    total = 0.0
    for x in range(n):
        logits[x] = math.exp(logits[x] - top) if logits[x] != top else 1.0
        total += logits[x]
    for x in range(n):
        logits[x] /= total


@inner_kernel(error_model="numpy")
def _rising(start: float, n: int) -> tuple[float, float]:
    """start · (start + 1) ⋯ with n factors, and the slope of its logarithm."""
    product = 1.0
    slope = 0.0
    for k in range(n):
        slope = slope * (start + k) + product
        product *= start + k
    return product, slope / product


@inner_kernel(error_model="numpy", fastmath={"contract", "arcp"})
def _gamma_ratio(start: float, steps: float) -> tuple[float, float, float]:
    """Γ(start + steps) / Γ(start) as exp(value) · factor, and the slope of its logarithm in log `start`."""
    is_product = steps <= _KEPT_APART and steps == math.floor(steps)
    shift = int(steps) if is_product else math.ceil(max(_KEPT_APART - start, 0))
    factor, slope = _rising(start, shift)
    if is_product:
        return 0.0, factor, start * slope
    above, slope_above = _rising(start + steps, shift)
    low = start + shift
    high = low + steps
    ratio = math.log(high / low) if low < 1e4 else math.log1p(steps / low)  # the first is quicker
    value = (high - 0.5) * ratio + steps * (math.log(low) - 1)
    digammas = ratio + slope - slope_above
    for sign, x in ((1.0, 1 / high), (-1.0, 1 / low)):
        y = x * x
        value += sign * x * (1 / 12 - y * (1 / 360 - y * (1 / 1260 - y / 1680)))
        digammas -= sign * (x / 2 + y * (1 / 12 - y * (1 / 120 - y * (1 / 252 - y / 240))))
    return value, factor / above, start * digammas
