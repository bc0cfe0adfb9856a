"""The arguments of `check_fit`, which the report shares."""

from collections.abc import Mapping
from typing import Any, Unpack

from dirinet._inputs import read_model_cases
from dirinet.checks.fit import findings as fit
from dirinet.core.errors import DirinetError
from dirinet.core.validate import Seed, generator, whole_number
from dirinet.formats.sequences import SequenceReading
from dirinet.learning.groups import filled_within_groups, for_reading
from dirinet.posterior.fitted import Fitted
from dirinet.reports.trust.fit_check import FitCheck

_FEWEST_REPLICATES = 100
"""With fewer, no pair could reach the level at which it fails."""


def check_fit(
    fitted: Fitted,
    data: Any = None,
    *,
    replicates: int = fit.REPLICATES,
    max_cases: int = fit.MOST_CASES,
    seed: Seed = None,
    **reading: Unpack[SequenceReading],
) -> FitCheck:
    rng = generator(seed)
    replicates = whole_number(replicates, "replicates", least=_FEWEST_REPLICATES)
    max_cases = whole_number(max_cases, "max_cases")
    refuse_reading_without_data(data, reading)
    whole = fitted.whole
    cases = whole.cases
    if data is not None and fitted.model.groups:
        model, cases, _ = read_model_cases(for_reading(whole.model), data, **reading)
        cases = filled_within_groups(model, cases)
        for name in model.groups:  # the checks only ask which cases belong together
            cases.codes[model._position(name)] %= len(whole.model._states_of(name))
    elif data is not None:
        cases = read_model_cases(fitted.model, data, **reading)[1]
    if cases is None:
        raise DirinetError(
            "This posterior does not hold its cases. "
            f"{fitted.lack_of_cases or 'It was loaded, or they were too many to keep.'} Give them, or "
            "held-out ones, as `data`."
        )
    return FitCheck(fitted, fit.check_fit(whole, cases, rng, replicates, max_cases))


def refuse_reading_without_data(data: Any, reading: Mapping[str, Any]) -> None:
    if data is None and reading:
        raise DirinetError(
            f"The option {next(iter(reading))!r} is unknown, or says how to read `data`: none is given."
        )
