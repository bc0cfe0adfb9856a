"""dirinet score"""

from dirinet.cli import options, structure_options
from dirinet.cli.output import show, show_json
from dirinet.formats.tables import Reading


def command(
    model: options.Model,
    data: options.Data,
    reading: Reading,
    score: structure_options.Score = "bdeu",
    ess: structure_options.Ess = 1,
    numeric: structure_options.Numeric = None,
    hidden: options.Hidden = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Score a graph on data: a natural logarithm, and higher is better."""
    from dirinet._structure.search import scored
    from dirinet.learning.structure.choice import ScoreChoice

    network = options.parse_model(model, hidden)
    choice = ScoreChoice.of(structure_options.parse_score(score, network), ess)
    numbers = structure_options.parse_names(numeric)
    (value, approximation), name, summary = scored(network, data, choice, numbers, seed, reading)
    approximation = approximation or ("from survey weights" if summary.is_survey else "")
    if as_json:
        show_json({"score": value, "name": name, "is_exact": not approximation, "data": vars(summary)})
    else:
        scale = {"bic": "LL − p/2 · log N; ", "aic": "LL − p; "}.get(str(choice.tables), "")
        how = f"approximate: {approximation}" if approximation else "exact"
        show(f"Data: {summary}.\n{name} score {value:.4f} ({scale}{how}; higher is better)")
