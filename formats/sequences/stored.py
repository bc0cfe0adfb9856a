"""A hidden Markov model in a stored posterior. The names of the keys here are a stored format."""

from typing import Any

from dirinet.core.sequences.dynamic import Columns
from dirinet.core.sequences.model import Channel, MarkovModel
from dirinet.formats.tables.options import WEIGHTS_FORGOTTEN


def to_document(model: MarkovModel) -> dict[str, Any]:
    columns = model._columns
    return {
        "states": model.states,
        "channels": [{"name": c.name, "symbols": c.symbols, "cuts": c.cuts} for c in model._channels],
        "columns": {"sequence": columns.sequence, "state": columns.state, "time": columns.time},
        "schedule": columns.schedule,
        "reading": dict(model.reading),
        "theta": model._theta if model.tables else None,
    }


def from_document[M: MarkovModel](document: dict[str, Any], kind: type[M]) -> M:
    channels = [
        Channel(c["name"], tuple(c["symbols"]), c["cuts"] and tuple(c["cuts"])) for c in document["channels"]
    ]
    schedule = document["schedule"] and tuple(document["schedule"])
    columns, reading = (
        Columns(**document["columns"], schedule=schedule),
        document.get("reading", WEIGHTS_FORGOTTEN),
    )
    model = kind(document["states"])._settled(channels, columns, reading=reading)
    return model if document["theta"] is None else model._with_theta(document["theta"])
