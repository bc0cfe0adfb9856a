"""dirinet score"""

from dataclasses import replace

from dirinet.cli import options, structure_options
from dirinet.cli.model_flags import Flags
from dirinet.cli.output import show, show_json
from dirinet.formats.tables import Reading


def command(
    model: options.Model,
    data: options.Data,
    reading: Reading,
    flags: Flags,
    score: structure_options.Score = "auto",
    ess: structure_options.Ess = 1,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Score a graph on data: a natural logarithm, and higher is better."""
    from dirinet._inputs import as_network
    from dirinet._structure.search import scored
    from dirinet.learning.structure.choice import ScoreChoice

    # The score decides how bare numbers depend on their parents, so --numeric goes to it.
    network = as_network(replace(flags, numeric=()).model(model, reading))
    choice = ScoreChoice.of(structure_options.parse_score(score, network), ess)
    (value, approximation), name, summary = scored(network, data, choice, flags.numeric, seed, reading)
    approximation = approximation or ("from survey weights" if summary.is_survey else "")
    if as_json:
        show_json({"score": value, "name": name, "is_exact": not approximation, "data": vars(summary)})
    else:
        scale = {"bic": "LL − p/2 · log N; ", "aic": "LL − p; "}.get(str(choice.tables), "")
        how = f"approximate: {approximation}" if approximation else "exact"
        show(f"Data: {summary}.\n{name} score {value:.4f} ({scale}{how}; higher is better)")
