"""The No-U-Turn sampler, on the likelihood with the gaps summed out.

nutpie runs it, unless finite rows depend on the continuous ones. Then PyMC's own NUTS alternates with a
discrete step, which nutpie cannot do. Nor can nutpie run with no tuning.
"""

import math
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from dirinet.core.arrays import Floats
from dirinet.learning.samplers.chains import Monitor, OverBudgetError, Trace, thinned_stats
from dirinet.learning.samplers.conditionals import Conditionals, State, kernel_seed
from dirinet.learning.samplers.joint_density import Density

STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "tree_depth": "depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
}
"""nutpie's names for the statistics, by ArviZ's."""
_PYMC_STATS = STATS | {"lp": "model_logp", "n_steps": "tree_size"}


class NutsChain:
    """Each call of `advance` tunes afresh, from where the last one ended."""

    size = 1
    price = 1.0

    def __init__(
        self, conditionals: Conditionals, start: State, rng: np.random.Generator, target_accept: float
    ) -> None:
        self.conditionals = conditionals
        self.rng = rng
        self.target_accept = target_accept
        self.most_passes = math.inf
        self._other_passes = 0
        self._over_budget = False
        self.start = start
        self.density: Density | None = None

    @property
    def passes(self) -> int:
        return self._other_passes + (self.density.calls if self.density else 0)

    def advance(self, tune: int, draws: int, thin: int, monitor: Monitor) -> Trace:
        if self.density is None:
            self.density, self.log_theta = Density(self.conditionals, self.start), self.start.log_theta
            self.position = self.density.first_position(self.start, self.rng)
        suits_nutpie = tune and self.density.size and not self.conditionals.linked_finite
        run = self._run_nutpie if suits_nutpie else self._alternate
        kept, stats = run(self.density, tune, draws * thin, thin, monitor)
        log_theta, shared = (np.array(part).T for part in zip(*kept, strict=True))
        by_draw = {name: values[None] for name, values in thinned_stats(stats, thin).items()}
        return Trace(log_theta[:, None], shared[:, None], by_draw)

    def _run_nutpie(self, density: Density, tune: int, steps: int, thin: int, monitor: Monitor) -> Any:
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

        positions = []
        seen = 0
        others = self.log_theta
        start = self.position

        def log_density(position: Floats) -> tuple[float, Floats]:
            with np.errstate(all="ignore"):  # a step too far is a divergence, and is counted as one
                value, gradient = density(position, others)
            return float(value), gradient

        def after_step(position: Floats) -> dict[str, Floats]:
            """Keep only the draws that are wanted. nutpie would store them all."""
            nonlocal seen
            seen += 1
            self._check_budget(seen / (tune + steps))
            if seen > tune and (seen - tune) % thin == 0:
                positions.append(position.copy())
            return {"nothing": np.zeros(1)}

        model = from_pyfunc(
            *(
                density.size,
                lambda: log_density,
                lambda *_: after_step,
                [np.dtype(float)],
                [(1,)],
                ["nothing"],
            ),
            make_initial_point_fn=lambda _: start.copy(),
        )
        settings = {
            "tune": tune,
            "draws": steps,
            "target_accept": self.target_accept,
            "seed": kernel_seed(self.rng),
        }
        sampler = nutpie.sample(
            model, chains=1, cores=1, progress_bar=False, return_raw_trace=True, blocking=False, **settings
        )
        result = None
        ticked = 0
        try:
            while result is None:
                with suppress(TimeoutError):
                    result = sampler.wait(timeout=0.05)
                now = seen
                self._tick(monitor, now - ticked)
                ticked = now
        finally:
            if result is None:
                sampler.cancel()
        table = pa.record_batch(result.get_arrow_trace()[1][0])
        stats = {ours: table[theirs].to_numpy(zero_copy_only=False)[tune:] for ours, theirs in STATS.items()}
        self.position = positions[-1]
        return [self._completed(density, position) for position in positions], stats

    def _alternate(self, density: Density, tune: int, steps: int, thin: int, monitor: Monitor) -> Any:
        """NUTS given the finite rows, and then each linked finite row given the rest."""
        method = self._pymc_nuts(density) if density.size else None
        kept = []
        reports = []
        for step in range(-tune, steps):
            if method is not None:
                if step == 0:
                    method.stop_tuning()
                with np.errstate(all="ignore"):  # a step too far is a divergence, and is counted as one
                    point, (report,) = method.step({"position": self.position})
                self.position = point["position"]
                self.log_theta = density.point(self.position, self.log_theta)
                reports.append([report[name] for name in _PYMC_STATS.values()])
            for row in self.conditionals.linked_finite:
                self._other_passes += self.conditionals.redraw_candidate(self.log_theta, row, self.rng)
            if step >= 0 and (step + 1) % thin == 0:
                kept.append(self._completed(density, self.position))
            self._check_budget((tune + step + 1) / (tune + steps))
            self._tick(monitor, 1)
        return kept, dict(zip(_PYMC_STATS, map(np.array, zip(*reports[tune:], strict=True)), strict=False))

    def _pymc_nuts(self, density: Density) -> Any:
        """It calls the compiled density from Python, so nothing is compiled for this problem and chain."""
        import pymc as pm
        from pytensor.compile import Mode

        from dirinet.models.likelihood_op import PythonDensity
        from dirinet.models.nodes import in_double_precision

        log_density = PythonDensity(lambda position: density(position, self.log_theta))
        with in_double_precision(), pm.Model(model=None):
            pm.Potential("density", log_density(pm.Flat("position", shape=density.size))[0])
            return pm.NUTS(
                initial_point={"position": self.position},
                target_accept=self.target_accept,
                rng=self.rng.spawn(1)[0],
                compile_kwargs={"mode": Mode("py", "fast_run")},
            )

    def _completed(self, density: Density, position: Floats) -> tuple[Floats, Floats]:
        """The unknown cells and the pools' states. The finite rows that NUTS leaves out are drawn."""
        conditionals = self.conditionals
        shared = position[density.n_splits : density.n_tables]
        log_theta = density.point(position, self.log_theta)
        for row in self._unlinked_finite:
            conditionals.redraw_candidate(log_theta, row, self.rng)
        return log_theta[conditionals.problem.unknowns], shared

    @cached_property
    def _unlinked_finite(self) -> list[int]:
        return sorted(set(self.conditionals.prior.finite) - set(self.conditionals.linked_finite))

    def _check_budget(self, done: float) -> None:
        """Give up early on a pace that is far too slow. The first steps of tuning are allowed more."""
        self._over_budget |= self.passes > self.most_passes * min(1, 0.1 + 2 * done)

    def _tick(self, monitor: Monitor, steps: int) -> None:
        monitor.tick(steps)
        if self._over_budget:
            raise OverBudgetError
