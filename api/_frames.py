"""Cases and coefficients as pandas frames, and coefficients as records and grids."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.network.base import Model
from dirinet.core.nodes.base import Distribution
from dirinet.core.nodes.noisy_or import NoisyOR
from dirinet.core.nodes.ordinal import Ordinal
from dirinet.reports.page import Grid

if TYPE_CHECKING:
    import pandas as pd


def column_of(model: Model, cases: Cases, name: str) -> Any:
    """One variable's values: numbers with NaN for a gap, or a categorical."""
    import pandas as pd

    v = model._position(name)
    if name in model.numeric:
        return np.where(cases.codes[v] == GAP, np.nan, cases.values(model._graph, v))
    is_graded = name in model.bins or isinstance(model._node_of.get(name), Ordinal | NoisyOR)
    return pd.Categorical.from_codes(cases.codes[v], model.declared_states[name], ordered=is_graded)


def cases_frame(model: Model, cases: Cases, include_hidden: bool) -> "pd.DataFrame":
    import pandas as pd

    shown = [name for name in model.variables if include_hidden or name not in model.hidden]
    return pd.DataFrame({name: column_of(model, cases, name) for name in shown})


def coded_index(names: Sequence[str], levels: Sequence[Any], codes: Any) -> "pd.Index":
    """Its levels keep their order, so that `unstack` does too. Sorting them would also be slow."""
    import pandas as pd

    index = pd.MultiIndex(levels, codes, names=names, verify_integrity=False)
    return index if len(names) > 1 else index.get_level_values(0)


def with_interval(frame: "pd.DataFrame", prob: float, **attributes: Any) -> "pd.DataFrame":
    frame.attrs = {"interval": f"{100 * prob:g}% equal-tailed", **attributes}
    return frame


def coefficient_frame(node: Distribution, columns: Mapping[str, Floats]) -> "pd.DataFrame":
    """By term, after a level for each parent or state that has coefficients of its own."""
    import pandas as pd

    given, keys = _coefficient_keys(node)
    codes, levels = zip(*(pd.factorize(column) for column in keys.T), strict=True)
    frame = pd.DataFrame(dict(columns), coded_index([*given, "term"], levels, codes), copy=True)
    return frame.rename_axis(columns=node.modelled or None)


def coefficient_records(node: Distribution, columns: Mapping[str, Floats]) -> list[dict[str, Any]]:
    return [
        {"given": dict(label.given), "term": label.term, **dict(zip(columns, values, strict=True))}
        for label, *values in zip(node.labels, *columns.values(), strict=True)
    ]


def coefficient_grid(node: Distribution, columns: Mapping[str, Floats]) -> Grid:
    given, keys = _coefficient_keys(node)
    kind = ": ".join(filter(None, (node.node.tag, node.modelled)))
    rows = np.column_stack([keys, *columns.values()]).tolist()
    return Grid([*given, f"{node.name} ({kind})", *columns], rows)


def _coefficient_keys(node: Distribution) -> tuple[list[str], np.ndarray]:
    """What has coefficients of its own; and for each coefficient the states of those, and then its term."""
    given = [name for label in node.labels[:1] for name, _ in label.given]
    keys = [[*(dict(label.given).get(name, "") for name in given), label.term] for label in node.labels]
    return given, np.array(keys, object).reshape(-1, len(given) + 1)


def known_coefficients(model: Model, name: str) -> "pd.DataFrame":
    """Those of a model that has tables."""
    node = model._layout.node(name)
    return coefficient_frame(node, {"value": (model.tables or model._refuse_without_tables())[node.name]})
