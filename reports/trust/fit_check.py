"""`FitCheck`: whether a model fits its cases."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dirinet.checks.fit.bearing import Bearings
from dirinet.checks.fit.findings import FALSE_ALARMS, Findings
from dirinet.checks.fit.missing_terms import p_text
from dirinet.checks.fit.pairs import PairChecks
from dirinet.core.data.cases import GAP
from dirinet.core.errors import DirinetError, Note, listing
from dirinet.core.text import counted
from dirinet.engine.data.case_inference import describe_value
from dirinet.posterior.fitted import Fitted
from dirinet.reports.page import COUNT, Grid, Lazy, Panel, Part, Picture, number_text, remarks
from dirinet.reports.result import Result
from dirinet.reports.words import joined

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_SHOWN = 10
_PAIRS_GUIDE = (
    "G² measures how far a pair is from the independence that the graph claims, in the cases and in "
    f"replicates drawn from the model. p allows for the pairs' number; up to {FALSE_ALARMS:g} fails."
)
_RESIDUALS_GUIDE = (
    "A bivariate residual measures how far a pair's two-way table is from the one that the model expects, "
    "beyond what other tables could mend. A large one means that the pair is dependent within hidden classes."
)
_ASSUMPTIONS_GUIDE = (
    "Whether a regression lacks a term, a number has its node's shape, the coefficients suit the "
    "cases, tied variables are alike, and a table is constant over time."
)
_SHAPES_GUIDE = (
    "Above, residuals should form an even band, with no curve or funnel. Below, those of a normal variable "
    "lie on the line, as do those of a Poisson count with a mean over about 5."
)
_CASES_GUIDE = (
    "Look here for errors of entry. “Typical” is the log probability of simulated cases with the same gaps. "
    "Among n cases, a few are as rare as 1 in n by chance."
)
_VARIABLES_GUIDE = (
    "Each value is predicted from the rest of its case. A log-loss below the baseline, which ignores the "
    "other variables, shows that they help. The worst bin is the least calibrated."
)


class _Failure(NamedTuple):
    """Of one variable's family, or of a pair."""

    variables: tuple[str, ...]
    text: str

    def bears_on(self, bearings: Bearings) -> bool:
        return bearings is None or any(
            (own.has_pair if self.variables[1:] else own.has_family)(*self.variables) for own in bearings
        )


class FitCheck(Result):
    """Checks of a fitted model against cases. Made by `Posterior.check_fit`."""

    def __init__(self, fitted: Fitted, findings: Findings) -> None:
        self._fitted = fitted
        self._found = findings
        self._names = findings.names

    @property
    def fits(self) -> bool:
        """Whether no check raised a warning."""
        return not self.warnings

    @property
    def warnings(self) -> tuple[str, ...]:
        """A sentence for each check that failed, and one if the model leaves nothing to check."""
        return (*self._failures(), *([self._saturation()] if self._found.is_saturated else []))

    @property
    def notes(self) -> tuple[str, ...]:
        """Which cases were used, and what is approximate."""
        return self._found.notes

    @property
    def missing_arcs(self) -> list[tuple[str, str]]:
        """Arcs between the pairs that fail, the strongest first. One missing arc can make several fail."""
        return [(self._names[a], self._names[b]) for a, b in self._found.missing_arcs]

    @property
    def missing_terms(self) -> list[tuple[str, str]]:
        """(variable, term) for each interaction or curve that a regression lacks, as `terms=` takes it."""
        return [(one.variable, one.term) for one in self._found.assumptions if one.term]

    @property
    def assumptions(self) -> "pd.DataFrame":
        """Each `check` of a node, a tie or constancy over time, the failures first, with an adjusted `p`."""
        found = self._found.assumptions
        return _frame(
            {key: [getattr(one, key) for one in found] for key in ("variable", "check", "term", "p")}
        )

    @property
    def table(self) -> "pd.DataFrame":
        """Pairs with no arc, the worst first: G² `observed` and `replicated`, `z`, and an adjusted `p`."""
        return self._pairs_frame(self._found.pairs)

    @property
    def residuals(self) -> "pd.DataFrame":
        """Bivariate residuals of the pairs around hidden variables, with the columns of `table`."""
        return self._pairs_frame(self._found.residuals)

    def _pairs_frame(self, checks: PairChecks) -> "pd.DataFrame":
        sources, targets, observed, replicated, z, p = checks
        names = np.array(self._names, dtype=object)
        ends = {"from": names[sources], "to": names[targets]}
        return _frame(ends | {"observed": observed, "replicated": replicated, "z": z, "p": p})

    @property
    def rows(self) -> "pd.DataFrame":
        """The rows, those whose counts least suit their posterior first: `cases`, and an adjusted `p`."""
        rows, p = self._found.rows
        solution = self._fitted.solution
        cases = solution.problem.prior.sums(solution.counts)[rows]
        return _frame({"row": list(map(solution.layout.describe_row, rows.tolist())), "cases": cases, "p": p})

    @property
    def surprising_cases(self) -> "pd.DataFrame":
        """The cases that the model least expects, each beside simulated cases that have the same gaps."""
        found = self._found.surprises
        cases = self._found.cases
        return _frame(
            {
                "case": [cases.describe(one.case) for one in found],
                "count": [one.weight for one in found],
                "log probability": [one.log_probability for one in found],
                "typical": [one.typical for one in found],
                "share as rare": [one.rarer for one in found],
                "oddest value": [self._value_in(one.case, one.variable) for one in found],
                "its probability": [one.probability for one in found],
                "values": [self._values(one.case) for one in found],
            }
        )

    @property
    def calibration(self) -> "pd.DataFrame":
        """By bin: the number of held-out `predictions`, their mean, the `observed` rate and its `error`."""
        return _frame(self._found.curve._asdict())

    @property
    def variables(self) -> "pd.DataFrame":
        """By variable, the least calibrated first: held-out log-loss, a baseline, and its worst bin."""
        found = self._found.variables
        return _frame(
            {
                "variable": [self._names[v] for v in found.variables],
                "cases": found.cases,
                "log-loss": found.log_loss,
                "baseline": found.baseline,
                "worst bin": [
                    self._value(v, state) for v, state in zip(found.variables, found.states, strict=True)
                ],
                "predicted": found.predicted,
                "observed": found.observed,
                "p": found.p,
            }
        )

    def plot(self) -> "Figure":
        """The worst pairs and the calibration curve, as a matplotlib figure."""
        from dirinet.reports.figures import new_figure

        figure, ((left, right),) = new_figure(10, 3.3, 1, 2, width_ratios=[3, 2])
        self._draw_pairs(left)
        self._draw_curve(right)
        return figure

    def _draw_pairs(self, ax: Any) -> None:
        from dirinet.reports.figures import GREY, RED, plain

        pairs = self._sharpest()[:_SHOWN]
        places = np.arange(len(pairs))
        ax.barh(places, pairs["z"], color=np.where(pairs["p"] <= FALSE_ALARMS, RED, GREY).tolist() or GREY)
        ax.set_yticks(places, [f"{plain(a, 24)} → {plain(b, 24)}" for a, b in pairs[["from", "to"]].values])
        ax.set(ylim=(max(len(pairs), 5) - 0.4, -0.6), xlabel="standard deviations too dependent")

    def _draw_curve(self, ax: Any) -> None:
        from dirinet.reports.figures import BLUE, GREY

        curve = self._found.curve
        ax.set_visible(bool(len(curve.predicted)))
        ax.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
        ax.errorbar(curve.predicted, curve.observed, 2 * curve.error, fmt="o", color=BLUE, markersize=4)
        ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel="predicted probability")
        ax.set_ylabel("how often it happened, ± 2 errors")

    def plot_residuals(self) -> "Figure":
        """The residuals of up to five numeric variables, the worst first, as a matplotlib figure."""
        from dirinet.reports.trust.residual_plots import MOST_PLOTTED, residuals_figure

        if not self._found.shapes:
            raise DirinetError("No numeric variable has enough cases for a plot of residuals. See `plot`.")
        return residuals_figure(sorted(self._found.shapes, key=lambda shape: shape.p)[:MOST_PLOTTED])

    # Words

    def _value(self, variable: int, code: int) -> str:
        return f"{self._names[variable]}={self._fitted.model._states_of(self._names[variable])[code]}"

    def _value_in(self, case: int, variable: int) -> str:
        return (
            f"{self._names[variable]}={describe_value(self._fitted.model, self._found.cases, variable, case)}"
        )

    def _values(self, case: int) -> str:
        known = np.flatnonzero(self._found.cases.codes[:, case] != GAP)
        return ", ".join(self._value_in(case, v) for v in known.tolist())

    def _sharpest(self) -> "pd.DataFrame":
        """The bivariate residuals, if there are any and no other pair fails; else the pairs with no arc."""
        return self.residuals if len(self._found.residuals.p) and not any(self._arcs()) else self.table

    def _failures(self, bearings: Bearings = None, *, harmless: bool = False) -> list[str]:
        """The worst of each kind, among those that can move some answers; or among the `harmless` rest."""
        assumptions = [one for one in self._found.assumptions if one.warning]
        terms = [[_Failure((one.variable,), one.warning)] for one in assumptions if one.term]
        others = [[_Failure((one.variable,), one.warning)] for one in assumptions if not one.term]
        texts = []
        for kind in (*terms, self._dependences(), self._arcs(), *others, self._conflicts(), self._biases()):
            failing = [one for one in kind if one.bears_on(bearings) != harmless]
            more = f" In all, {len(failing):,} such checks fail; one change may mend several."
            texts += [one.text + more * (len(failing) > 1) for one in failing[:1]]
        return texts

    def _saturation(self) -> str:
        return (
            "The model has no degrees of freedom: it has a parameter for every probability that can be "
            "observed. So these checks cannot test its graph, and it has not passed them."
        )

    def _failing(self, checks: PairChecks) -> list[tuple[str, str]]:
        """They are the first."""
        ends = np.column_stack(checks[:2])[checks.p <= FALSE_ALARMS].tolist()
        return [(self._names[a], self._names[b]) for a, b in ends]

    def _dependences(self) -> Iterator[_Failure]:
        found = self._found.residuals
        for at, (a, b) in enumerate(self._failing(found)):
            yield _Failure(
                (a, b),
                f"{a} and {b} depend on each other beyond what {listing(self._found.unseen, most=3)} "
                f"explains: their bivariate residual is {number_text(found.observed[at])}, where replicates "
                f"average {number_text(found.replicated[at])}. Join them by an arc, combine them, or add a "
                "class.",
            )

    def _arcs(self) -> Iterator[_Failure]:
        """Those that the residuals have not named. A count is given only if it shows the fault by itself."""
        pairs = self._found.pairs
        excess = self._found.excess
        named = set(map(frozenset, self._failing(self._found.residuals)))
        for at, (a, b) in enumerate(self._failing(pairs)):
            shown = f"they depend on each other beyond what the graph allows ({p_text(pairs.p[at])})."
            if not at and excess and excess.observed - excess.expected > 2 * excess.expected**0.5:
                first = self._value(pairs.sources[0], excess.source_state)
                shown = (
                    f"{first} and {self._value(pairs.targets[0], excess.target_state)} occur together in "
                    f"{counted(round(excess.observed), 'case')}, where the graph expects "
                    f"{number_text(excess.expected)}."
                )
            elif self._fitted.model.hidden:
                shown += " More hidden states may do as well."
            if frozenset((a, b)) not in named:
                yield _Failure((a, b), f"An arc may be missing between {a} and {b}: {shown}")

    def _conflicts(self) -> Iterator[_Failure]:
        layout = self._fitted.solution.layout
        rows, p = self._found.rows
        for at, row in enumerate(rows[p <= FALSE_ALARMS].tolist()):
            where = f" in the row {layout.describe_row(row)!r}"
            if not at and (worst := self._found.conflict):
                where = (
                    f": it holds P({layout.describe_cell(worst.cell)}) at {number_text(worst.held)}, where "
                    f"the cases show {number_text(worst.shown)}"
                )
            name = layout.names[layout.table_of_row[row]]
            yield _Failure((name,), f"The prior conflicts with the data{where}.")

    def _biases(self) -> Iterator[_Failure]:
        found = self._found.variables
        for at in np.flatnonzero(found.p <= FALSE_ALARMS):
            value = self._value(found.variables[at], found.states[at])
            yield _Failure(
                (self._names[found.variables[at]],),
                f"Predictions are not calibrated: where {value} is given about {found.predicted[at]:.0%}, it "
                f"happens {found.observed[at]:.0%} of the time.",
            )

    def _all_clear(self) -> str:
        found = self._found
        checked = [
            (f"{counted(len(found.pairs.p), 'pair')} with no arc", len(found.pairs.p)),
            (counted(len(found.rows.p), "row"), len(found.rows.p)),
            (counted(len(found.assumptions), "other assumption"), found.assumptions),
            (f"predictions of {counted(len(found.variables.p), 'variable')}", len(found.variables.p)),
        ]
        listed = joined([text for text, has_any in checked if has_any])
        return f"No check fails{listed and ': '}{listed}. Few cases can hide a real fault."

    # Presentation

    @property
    def _title(self) -> str:
        return "Checks of the model's fit"

    def _pictures(self, with_cases: bool) -> list[Part]:
        from dirinet.reports.figures import NARROW, new_figure

        parts: list[Part] = []
        for draw, has_any, caption in (
            (self._draw_pairs, len(self._found.pairs.p), "The pairs with no arc that fit worst. Red fails."),
            (self._draw_curve, len(self._found.curve.predicted), "Good predictions lie on the diagonal."),
        ):
            if has_any:
                figure, ((ax,),) = new_figure(NARROW, 3)
                draw(ax)
                parts.append(Picture.of(figure, caption))
        if self._found.shapes and with_cases:
            parts.append(Picture.of(self.plot_residuals(), _SHAPES_GUIDE))
        return parts

    def _parts(
        self, with_cases: bool = True, with_values: bool = False, bearings: Bearings = None
    ) -> list[Part]:
        """The tables that have no failure are folded."""
        from dirinet.reports.posterior.overview import without_folders

        cases = self.surprising_cases[: None if with_cases else 0].copy()
        cases["case"] = cases["case"].map(without_folders)
        cases = cases if with_values and len(self._names) <= 10 else cases.drop(columns="values")
        figures = dict.fromkeys(["observed", "replicated", "z", "log probability", "typical"], ",.1f")
        untested = [Note(self._saturation(), "info")] if self._found.is_saturated else []
        notes: list[Part] = [*map(Note, self._failures(bearings)), *untested]
        if harmless := self._failures(bearings, harmless=True):
            notes.append(Panel("Failures that cannot move the answers", remarks(harmless), is_open=False))
        parts: list[Part] = [
            *(notes or [Note(self._all_clear(), "good")]),
            Lazy(lambda: self._pictures(with_cases)),
        ]
        most = max(2 * _SHOWN, len(self.missing_arcs))
        for title, guide, frame, formats in (
            ("Other assumptions", _ASSUMPTIONS_GUIDE, self.assumptions, {"p": ".3f"}),
            ("Bivariate residuals", _RESIDUALS_GUIDE, self.residuals[:most], figures | {"p": ".3f"}),
            ("Pairs with no arc", _PAIRS_GUIDE, self.table[:most], figures | {"p": ".3f"}),
            (
                "The most surprising cases",
                _CASES_GUIDE,
                cases,
                figures | {"share as rare": ".3f", "count": COUNT},
            ),
            ("Predictions by variable", _VARIABLES_GUIDE, self.variables, {}),
        ):
            if len(frame):
                marks = [("warning" if p <= FALSE_ALARMS else "") for p in frame.get("p", ())]
                parts.append(
                    Panel(
                        title,
                        [guide, Grid.of(frame, formats=formats, marks=marks)],
                        is_open=frame is cases or (any(marks) and not bearings),
                    )
                )
        return [*parts, " ".join(self.notes)]


def _frame(columns: dict[str, Any]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns)
