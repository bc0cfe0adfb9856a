"""Questions about one case, which a network with tables and a posterior both answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet._frames import coded_index
from dirinet._progress import shows_progress
from dirinet.core.atomic import PathLike
from dirinet.core.errors import DirinetError, Note, issue, listing
from dirinet.core.labels import quote
from dirinet.core.network.model import Network
from dirinet.core.network.question_text import format_conditions, parse_beliefs
from dirinet.core.text import counted, figure
from dirinet.core.validate import interval_tails, whole_number
from dirinet.engine.findings import Findings, naming_conflicts
from dirinet.engine.queries import checked_question
from dirinet.questions.answers import Expression, evaluate
from dirinet.questions.diagnosis.beliefs import beliefs
from dirinet.questions.diagnosis.decisions import Payoffs, expectation, payoffs_by_state
from dirinet.questions.diagnosis.explanations import most_probable
from dirinet.questions.diagnosis.information import information
from dirinet.questions.draws import Draws, Spread, interval_of
from dirinet.questions.mixed.questions import label_of, mean_label, question_for
from dirinet.questions.mixed.targets import Target
from dirinet.questions.question import Values

if TYPE_CHECKING:
    import pandas as pd

    from dirinet._policy import Policy
    from dirinet.reports.explorer import Explorer


@dataclass(frozen=True)
class ProbableStates:
    """One explanation of the findings."""

    states: dict[str, str]
    probability: float
    """Of these states together, given the findings. A posterior's is the forecast for the next case."""
    lower: float | None
    upper: float | None
    """The interval of that probability over the draws. None from a plain network, like `chance_best`."""
    chance_best: float | None
    """The share of the draws in which no explanation at all is more probable."""
    is_exact: bool
    """Whether `probability` is free of Monte Carlo error."""
    is_proven: bool
    """Whether it is certain that the search missed no better explanation."""
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        text = figure(self.probability) + ("" if self.is_exact else " (approximate)")
        if self.lower is not None and self.upper is not None:
            text += f", interval {figure(self.lower)} to {figure(self.upper)}"
            text += f", best in {self.chance_best:.1%} of draws"
        states = format_conditions({name: [state] for name, state in self.states.items()}, {})
        return f"<{states}: {text}{'' if self.is_proven else '; its rank is not proven'}>"


@shows_progress
class Diagnosis:
    """`given` and `do` are dicts by variable, or text such as "xray=yes, age={old, middle}".

    In `given`, a list of states means any of them, and a dict of numbers by state is a likelihood finding.
    A numeric variable takes a number, or a range such as "<30" or (20, 30).
    """

    @property
    def _draws(self) -> Draws:
        raise NotImplementedError

    @property
    def _doubts(self) -> tuple[str, ...]:
        """What belongs with every result."""
        return ()

    @property
    def _origin(self) -> str:
        return "The tables are taken as known, so the bars have no intervals."

    def _about_group(
        self, given: Any, do: Any, question: Any = None, chosen: Any = ()
    ) -> "tuple[Diagnosis, Any, Any]":
        """What answers for any fitted group that is named, and `given` and `do` for that."""
        return self, given, do

    def beliefs(
        self, given: Any = None, do: Any = None, *, variables: Any = None, prob: float = 0.95
    ) -> "pd.DataFrame":
        """Every variable's distribution, or that of some `variables`, given findings and interventions.

        A frame by (variable, state). A network's has `probability`. A posterior's has `predictive`, the
        forecast for the next case, and `mean`, `sd`, `lower` and `upper` over the draws. A number has
        the rows "mean" and "sd" in place of states. `.attrs` has
        `findings_probability`, its logarithm and interval, `is_exact` and `notes`.
        """
        self, findings = self._about(given, do)
        return self._beliefs(findings, variables, prob)

    def most_probable(
        self, given: Any = None, over: Any = None, n: int = 1, *, do: Any = None, prob: float = 0.95
    ) -> list[ProbableStates]:
        """The `n` most probable settings of the variables `over`, best first, with the others summed out.

        By default they are all the variables that are not known. Each result has `.states` and
        `.probability`; from a posterior also `.lower`, `.upper` and `.chance_best`. `.is_exact` and
        `.is_proven` say whether its probability and its rank are certain.
        """
        self, findings = self._about(given, do)
        tails = interval_tails(prob)
        network = findings.network
        found = most_probable(
            self._judging(findings), findings, _positions(network, over, "over"), whole_number(n, "n")
        )
        names = [network.variables[v] for v in found.variables]
        notes = self._told(found.notes)
        drawn: Any = [(None, None, None)] * len(found.settings)
        if found.draws is not None and found.chance_best is not None:
            drawn = np.column_stack([*interval_of(found.draws, tails), found.chance_best]).tolist()
        return [
            ProbableStates(
                {name: network.states(name)[state] for name, state in zip(names, setting, strict=True)},
                probability,
                lower,
                upper,
                best,
                found.is_exact,
                found.is_proven,
                notes,
            )
            for setting, probability, (lower, upper, best) in zip(
                found.settings, found.probabilities.tolist(), drawn, strict=True
            )
        ]

    def information(
        self, target: str, given: Any = None, do: Any = None, *, among: Any = None, prob: float = 0.95
    ) -> "pd.DataFrame":
        """Which finding to get next: each variable's mutual information with `target`, best first.

        A frame by variable, of those `among`, or else of all that are neither hidden nor known. It has
        `bits`, and their `share` of the target's entropy. A posterior's also has `lower` and `upper` for the
        bits, and `chance_best`, the share of the draws in which the variable tells most.
        """
        import pandas as pd

        self, findings = self._about(given, do)
        tails = interval_tails(prob)
        network = findings.network
        found = information(
            self._judging(findings), findings, network._position(target), _positions(network, among, "among")
        )
        columns = {"bits": found.bits, "share": (found.bits / (found.entropy or 1.0)).clip(max=1.0)}
        if found.draws is not None and found.chance_best is not None:
            spread = Spread.of(found.draws, tails)
            columns |= {"lower": spread.lower, "upper": spread.upper, "chance_best": found.chance_best}
        frame = pd.DataFrame(
            columns, pd.Index([network.variables[v] for v in found.variables], name="variable")
        )
        frame = frame.sort_values("bits", ascending=False, kind="stable")
        frame.attrs = {"target": network._name(target), "entropy": found.entropy}
        frame.attrs |= self._attributes(findings, found.is_exact, found.notes, prob)
        return frame

    def policy(self, given: Any = None) -> "Policy":
        """The best rule for each `Decision`, with nothing forgotten; from a posterior, for the next case.

        `given` is what is known before any decision that is still open, and the options already taken.
        """
        from dirinet._policy import Policy
        from dirinet.questions.diagnosis.policies import BestPolicy

        findings = Findings.of(self._draws.network, given)
        with naming_conflicts(self._draws.mean):
            best = BestPolicy(self._judging(findings), findings)
        self._told(())
        return Policy(self, best, self._answer_to(str(best), best))

    def explore(
        self,
        path: PathLike | None = None,
        *,
        given: Any = None,
        do: Any = None,
        target: str | None = None,
        variables: Any = None,
        draws: int | None = None,
        prob: float = 0.95,
        title: str | None = None,
    ) -> "Explorer":
        """An offline page in which a click enters a finding: written to `path`, or shown in a notebook.

        It opens with `given`, `do` and `target`. With `variables`, it holds only those and their ancestors.
        `draws` is how many of a posterior's it holds: by default 400, or down to 200 in a large network.
        """
        from dirinet.questions.diagnosis.explorer import exploration
        from dirinet.reports.explorer import Explorer

        _ = interval_tails(prob)
        network = self._draws.network
        findings = Findings.of(network, given, do)
        asked = self if findings.do or findings.set_to else self._about_group(None, None)[0]
        aim = None if target is None else network._position(target)
        if (shown := _positions(network, variables, "variables")) and aim is not None:
            shown.append(aim)
        found = exploration(
            asked._draws, findings, shown, None if draws is None else whole_number(draws, "draws", least=40)
        )
        size = counted(len(network.variables), "variable")
        if len(found.parts) < len(network.variables):
            size = f"{len(found.parts)} of {size}"
        title = str(title or "Beliefs")
        subtitle = f"{size}. {self._origin}"
        page = Explorer(
            found,
            findings,
            title=title,
            subtitle=subtitle,
            prob=prob,
            target=aim,
            notes=self._doubts,
            only_observes=asked is not self,
        )
        if path is not None:
            page.save(path)
        return page

    def _about(self, given: Any, do: Any) -> "tuple[Diagnosis, Findings]":
        self, given, do = self._about_group(given, do)
        return self, Findings.of(self._draws.network, given, do)

    def _judging(self, findings: Findings) -> Draws:
        return replace(self._draws, network=findings.network)

    def _beliefs_asked_by(
        self, question: Any, given: Any, do: Any, prob: float = 0.95
    ) -> "pd.DataFrame | None":
        """The answer to a question that names no state; None for any other."""
        if not isinstance(question, str) or (parsed := parse_beliefs(question)) is None:
            return None
        self, given, do = self._about_group(given, do, question)
        return self._beliefs(Findings.of(self._draws.network, given, do, parsed[1:]), parsed[0], prob)

    def _beliefs(self, findings: Findings, variables: Any, prob: float) -> "pd.DataFrame":
        import pandas as pd

        source = self._judging(findings)
        tails = interval_tails(prob)
        network = findings.network
        shown = _positions(network, variables, "variables") or list(network._askable)
        found = beliefs(source, findings, shown)
        columns = {"probability": found.predictive}
        if (defined := found.defined) is not None:
            columns = {"predictive": found.predictive, **Spread.of(defined, tails)._asdict()}
        frame = pd.DataFrame(columns, _by_state(network, shown))
        frame.attrs = self._attributes(findings, found.is_exact, found.notes, prob)
        frame.attrs["findings_probability"] = float(np.exp(found.log_evidence))
        frame.attrs["log_findings_probability"] = found.log_evidence
        if any(
            r.is_point and not network._node_of[network.variables[v]].is_whole
            for v, r in findings.ranges.items()
        ):
            frame.attrs["is_density"] = True
        if found.log_evidence_draws is not None:
            frame.attrs["findings_interval"] = tuple(
                np.quantile(np.exp(found.log_evidence_draws), tails).tolist()
            )
        return frame

    def _expect(self, name: Any, given: Any, do: Any, values: Any) -> Any:
        self, findings = self._about(given, do)
        network = self._draws.network
        variables = _positions(network, name, "name") or [network._position(name)]
        names = [network.variables[v] for v in variables]
        if values is None and len(names) == 1 and names[0] in network.numeric:
            return self._expected(quote(names[0]), findings, [(Target.mean_of(variables[0]), 1.0)])
        if values is None:
            raise DirinetError(
                f"{listing(names)} has states, and no numbers to average. Say what each state is worth, "
                "with `values=`."
            )
        what = f"value of {', '.join(map(quote, names))}"
        payoffs = payoffs_by_state(network, variables, values)
        return self._expected(what, findings, payoffs)

    def _expected(self, what: str, findings: Findings, payoffs: Payoffs) -> Any:
        """A float from a network, and an `Answer` from a posterior."""
        with naming_conflicts(self._draws.mean):
            return self._answer_to(
                mean_label(findings, what), expectation(findings, payoffs, self._draws.n_points)
            )

    def _answer_to(self, label: str, expression: Expression) -> Any:
        return self._evaluated(label, expression).predictive

    def _evaluated(self, label: str, expression: Expression) -> Values:
        values = evaluate(expression, None)
        issue(map(Note, values.notes), label)
        return values

    def _query(self, event: Any, given: Any, do: Any) -> Any:
        """A probability; or beliefs, if no state is named."""
        frame = self._beliefs_asked_by(event, given, do)
        return self._probability(event, given, do) if frame is None else frame

    def _probability(self, event: Any, given: Any = None, do: Any = None) -> Any:
        """A float from a network, and an `Answer` from a posterior."""
        self, given, do = self._about_group(given, do, event)
        states, ranges, findings = checked_question(self._draws.network, event, given, do)
        with naming_conflicts(self._draws.mean):
            question = question_for(findings, target := Target(states, ranges), self._draws.n_points)
            return self._answer_to(label_of(findings, target), question)

    def _attributes(
        self, findings: Findings, is_exact: bool, notes: Sequence[str], prob: float
    ) -> dict[str, Any]:
        attributes = {
            "findings": str(findings),
            "is_exact": is_exact and not self._doubts,
            "notes": self._told(notes),
        }
        if (solution := self._draws.solution) is None:
            return attributes
        return attributes | {"interval": f"{100 * prob:g}% equal-tailed", "draws": solution.n_draws}

    def _told(self, notes: Sequence[str]) -> tuple[str, ...]:
        """A frame does not show its notes, so each is a warning too."""
        told = tuple(map(Note, (*notes, *self._doubts)))
        issue(told)
        return told


def _by_state(network: Network, variables: Sequence[int]) -> "pd.Index":
    names = [network.variables[v] for v in variables]
    states: dict[str, int] = {}
    rows = [
        (i, states.setdefault(s, len(states)))
        for i, name in enumerate(names)
        for s in network.declared_states.get(name, ("mean", "sd"))
    ]
    return coded_index(["variable", "state"], [names, list(states)], np.array(rows).T)


def _positions(network: Network, names: Any, argument: str) -> list[int] | None:
    """Of one name or several; None for None."""
    if names is None:
        return None
    several = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    positions = [network._position(name) for name in several]
    if not positions or len(set(positions)) < len(positions):
        raise DirinetError(
            f"`{argument}` must name at least one variable, and none twice; got {names!r:.80}."
        )
    return positions
