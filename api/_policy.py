"""`Policy`: the best rule for each decision of an influence diagram."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet._frames import coded_index
from dirinet._progress import shows_progress
from dirinet.core.arrays import Floats
from dirinet.core.atomic import PathLike
from dirinet.core.display.drawing import network_svg
from dirinet.core.errors import DirinetError
from dirinet.core.labels import position, several
from dirinet.core.text import figure
from dirinet.core.validate import interval_tails
from dirinet.questions.diagnosis.decisions import chances_of_being_best, expected_regrets
from dirinet.questions.diagnosis.policies import BestPolicy, TableWorth
from dirinet.questions.draws import interval_of
from dirinet.reports import policies
from dirinet.reports.page import (
    Graph,
    Grid,
    Headline,
    Lazy,
    Meter,
    Part,
    Picture,
    Section,
    number_text,
    opening,
    write_page,
)
from dirinet.reports.result import Result
from dirinet.reports.words import joined, percent

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MOST_RULES_SHOWN = 100
_SHOWN_IN_ORDER = ("choice", "chance_best", "regret", "probability", "utility", "lower", "upper", "margin")
_ROUNDING = 1e-12


@shows_progress
class Policy(Result):
    """The rules that give the next case the highest expected utility. Made by `policy`."""

    def __init__(self, source: Any, best: BestPolicy, expected_utility: Any) -> None:
        """`source` is what was asked: a `Posterior`, or the methods of a network."""
        self._source = source
        self._best = best
        self._network = best.network
        self._is_uncertain = best.source.solution is not None
        self.expected_utility = expected_utility
        """Of all the utilities together: a float, or from a posterior an `Answer`."""

    @property
    def decisions(self) -> tuple[str, ...]:
        """Those that the findings leave open, in the order that they are made."""
        return tuple(self._network.variables[v] for v in self._best.induction.effects)

    def rule(self, decision: str, *, prob: float = 0.95) -> "pd.DataFrame":
        """A frame by situation: the states of what is known by then, and can matter.

        It has the `choice`; the `probability` of the situation under this policy; the choice's `utility`,
        which sums those that the decision can affect; and its `margin` over the next best option. From a
        posterior it has the other columns of `options` too. Impossible situations are left out.
        """
        import pandas as pd

        variable = self._decision(decision)
        rule = self._best.rule(variable)
        chosen = (np.arange(len(rule.choices)), rule.choices)
        others = rule.utilities.copy()
        others[chosen] = -np.inf
        columns = {
            "choice": np.take(self._network.states(decision), rule.choices),
            "probability": self._best.chances(variable),
            "utility": rule.utilities[chosen],
            "margin": np.maximum(rule.utilities[chosen] - others.max(axis=1), 0),
        }
        columns |= {name: values[chosen] for name, values in self._uncertainty(variable, prob).items()}
        return pd.DataFrame(columns, self._index(rule.known, rule.situations))

    def options(self, decision: str, *, prob: float = 0.95) -> "pd.DataFrame":
        """A frame by situation and option, with each one's `utility` if the later rules are followed.

        From a posterior it has its interval, `lower` to `upper`; `chance_best`, the share of the draws in
        which the option is the best; and `regret`, what it loses on average against the best of each draw.
        For those two, the later decisions are the best for each draw as well.
        """
        import pandas as pd

        variable = self._decision(decision)
        rule = self._best.rule(variable)
        columns = {"utility": rule.utilities, **self._uncertainty(variable, prob)}
        situations, options = np.indices(rule.utilities.shape).reshape(2, -1)
        index = self._index([*rule.known, variable], np.column_stack([rule.situations[situations], options]))
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)

    def value_of(self, variable: Any, *, before: str | None = None) -> Any:
        """What it is worth, in utility, to observe a variable or a list of them: a float, or an `Answer`.

        It is seen `before` that decision, or else before the first that it does not follow from.
        """
        variables = list(map(self._network._position, several(variable)))
        informed = self._best.knowing(variables, None if before is None else self._decision(before))
        gain = self._source._answer_to(str(informed), informed) - self.expected_utility
        return (
            gain
            if self._rounded(self._forecast_of(gain))
            else self._source._answer_to(f"{informed} - {self._best}", 0.0)
        )

    @cached_property
    def value_of_tables(self) -> float:
        """What knowing all the tables would add to the expected utility: the most that more data could."""
        return self._rounded(self._best.worth_of_all_tables()) if self._is_uncertain else 0.0

    def tables(self, *, prob: float = 0.95) -> "pd.DataFrame":
        """A frame by table, of those that are uncertain and that the policy reads, the most useful first.

        `worth` is what knowing it would add to the expected utility, and `lower` to `upper` the interval of
        the expected utility when it alone varies. Both hold the other tables at their means.
        """
        import pandas as pd

        tails = interval_tails(prob)
        rows = [
            (self._rounded(own.worth), *interval_of(own.utilities, tails)) for own in self._worths.values()
        ]
        frame = pd.DataFrame(rows, pd.Index(self._worths, name="table"), ["worth", "lower", "upper"], float)
        return frame.sort_values("worth", ascending=False, kind="stable")

    def plot(self, *, prob: float = 0.95) -> "Figure":
        """A tornado plot of `tables`."""
        if (tables := self.tables(prob=prob)).empty:
            raise DirinetError(
                "The policy reads no uncertain table, so it has no tornado plot. Ask a posterior, such as "
                "`fit(network, prior=Expert(network, 10))`."
            )
        return policies.tornado(tables, self._forecast_of(self.expected_utility))

    def report(self, path: PathLike, **options: Any) -> None:
        """Write one offline HTML page. A posterior's policy takes the options of `Posterior.report`."""
        if self._is_uncertain:
            self._source.report(path, questions=[self], **options)
            return
        title = options.pop("title", None)
        if options:
            raise DirinetError(f"`{next(iter(options))}` is for the report of a posterior's policy.")
        guide = "Rectangles are decisions, and hexagons utilities."
        graph = Section("Graph", guide, [Graph(network_svg(self._source._draws.network))])
        write_page(path, str(title or "Policy report"), [opening([self._headline()]), self._section(), graph])

    def _decision(self, name: object) -> int:
        return self._network._position(self.decisions[position(name, self.decisions, "an open decision")])

    def _index(self, variables: list[int], codes: np.ndarray) -> "pd.Index":
        import pandas as pd

        names = [self._network.variables[v] for v in variables]
        return (
            coded_index(names, list(map(self._network.states, names)), codes.T) if names else pd.RangeIndex(1)
        )

    def _uncertainty(self, decision: int, prob: float) -> dict[str, Floats]:
        """Columns of shape (situations, options)."""
        tails = interval_tails(prob)
        if not self._is_uncertain:
            return {}
        followed = self._best.option_draws(decision, knowing_tables=False)
        informed = self._best.option_draws(decision, knowing_tables=True)
        columns = np.full((4, *followed.shape[:2]), np.nan)
        for at, defined in enumerate(~np.isnan(followed[:, 0])):
            if defined.any():
                own = informed[at][:, defined]
                columns[:2, at] = interval_of(followed[at][:, defined], tails)
                columns[2:, at] = [chances_of_being_best(own), expected_regrets(own)]
        return dict(zip(("lower", "upper", "chance_best", "regret"), columns, strict=True))

    @cached_property
    def _worths(self) -> dict[str, TableWorth]:
        return self._best.worth_of_each_table() if self._is_uncertain else {}

    def _forecast_of(self, value: Any) -> float:
        return value._values.predictive if self._is_uncertain else value

    def _rounded(self, worth: float) -> float:
        return worth if worth > _ROUNDING * np.abs(self._best.forecast.utility).max() else 0.0

    # As a result

    @property
    def _title(self) -> str:
        return f"Best policy given {self._best.findings}" if self._best.findings.variables else "Best policy"

    def _parts(self, prob: float = 0.95, *, with_notes: bool = True) -> list[Part]:
        value = f"Expected utility {figure(self._forecast_of(self.expected_utility))}"
        rules = [self._grid(decision, prob) for decision in self.decisions]
        if not self._is_uncertain:
            return [f"{value}, with the tables taken as known.", *rules]
        answer = self.expected_utility
        lower, upper = map(figure, interval_of(answer._defined, interval_tails(prob)))
        parts: list[Part] = [
            f"{value} ({'exact' if answer.is_exact else 'approximate'}); {100 * prob:g}% equal-tailed "
            f"interval {lower} to {upper} ({len(answer._defined):,} draws).",
            *(answer.notes if with_notes else ()),
            *rules,
        ]
        if not (tables := self.tables(prob=prob)).empty:
            parts.append(
                f"Knowing all the tables would add about {self.value_of_tables:.2g} to the expected utility. "
                "By table, with the interval when it alone varies:"
            )
            parts.append(Grid.of(tables, most_rows=_MOST_RULES_SHOWN, rest="See `tables()`."))
            parts.append(Lazy(lambda: [Picture.of(self.plot(prob=prob), policies.TORNADO_CAPTION)]))
        return parts

    def _grid(self, decision: str, prob: float) -> Grid:
        """A decision that has one situation shows all its options."""
        frame = self.rule(decision, prob=prob)
        caption = f"Rule for {decision}"
        if frame.index.names == [None]:
            caption += f": choose {frame['choice'].iloc[0]}"
            frame = self.options(decision, prob=prob).sort_values("utility", ascending=False, kind="stable")
        marks = ["" if chance else "muted" for chance in frame.get("probability", ())]
        for name in {"probability", "chance_best"}.intersection(frame):
            frame[name] = [Meter(share) if share == share else None for share in frame[name]]
        frame = frame[[name for name in _SHOWN_IN_ORDER if name in frame]]
        frame.columns = frame.columns.str.replace("_", " ")
        return Grid.of(
            frame, caption, marks=marks, most_rows=_MOST_RULES_SHOWN, rest="See `rule()`, or --json."
        )

    @property
    def _main_answers(self) -> dict[str, Any]:
        return {"expected utility": self.expected_utility}

    def _headline(self, title: str = "") -> Headline:
        steps = []
        for decision in self.decisions:
            rule = self.rule(decision)
            choices = list(dict.fromkeys(rule["choice"][rule["probability"] > 0]))
            how = (
                f"by its rule, once {joined(rule.index.names)} is known" if choices[1:] else f"“{choices[0]}”"
            )
            steps.append(f"{decision} {how}")
        advice = f"It is best to choose {', then '.join(steps)}. " if steps else ""
        worth = f"The expected utility is {number_text(self._forecast_of(self.expected_utility))}"
        if not self._is_uncertain:
            return Headline(f"{advice}{worth}.", title, "The tables are taken as known.")
        lower, upper = map(number_text, interval_of(self.expected_utility._defined, interval_tails(0.95)))
        detail = [f"The findings are {self._best.findings}."] * bool(self._best.findings.variables)
        for decision in self.decisions[:1]:
            rule = self.rule(decision)
            chance = percent((rule["chance_best"] * rule["probability"]).sum())
            detail.append(f"The choice of {decision} is the right one with probability {chance}.")
        return Headline(f"{advice}{worth} (95% interval {lower} to {upper}).", title, " ".join(detail))

    def _section(self) -> Section:
        """A report shows the notes with its answers."""
        guide = policies.GUIDE + (policies.UNCERTAINTY_GUIDE if self._is_uncertain else "")
        return Section(self._title, guide, self._parts(with_notes=False))

    def _as_dict(self, prob: float = 0.95) -> dict[str, Any]:
        def records(frame: "pd.DataFrame") -> list[dict[str, Any]]:
            names = [name for name in frame.index.names if name is not None]
            situations = frame.index.to_frame(index=False)[names].to_numpy().tolist()
            rows = zip(situations, frame.to_dict("records"), strict=True)
            return [{"situation": dict(zip(names, states, strict=True)), **row} for states, row in rows]

        utility = self.expected_utility
        return {
            "findings": str(self._best.findings),
            "expected_utility": utility._as_dict(prob) if self._is_uncertain else utility,
            "rules": {decision: records(self.rule(decision, prob=prob)) for decision in self.decisions},
            "value_of_tables": self.value_of_tables,
            "tables": self.tables(prob=prob).reset_index().to_dict("records"),
        }
