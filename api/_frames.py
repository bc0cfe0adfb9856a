"""Cases and coefficients as pandas frames."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.network.base import Model
from dirinet.core.nodes.base import Distribution
from dirinet.core.nodes.noisy_or import NoisyOR
from dirinet.core.nodes.ordinal import Ordinal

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


def coefficient_frame(node: Distribution, columns: Mapping[str, Floats]) -> "pd.DataFrame":
    """By term, after a level for each parent or state that has coefficients of its own."""
    import pandas as pd

    names = [*(name for name, _ in node.labels[0].given), "term"] if node.labels else ["term"]
    keys = [(*(dict(own.given).get(name, "") for name in names[:-1]), own.term) for own in node.labels]
    levels = [pd.factorize(np.array([key[i] for key in keys], object)) for i in range(len(names))]
    index = pd.MultiIndex([level for _, level in levels], [codes for codes, _ in levels], names=names)
    frame = pd.DataFrame(dict(columns), index if len(names) > 1 else index.get_level_values(0), copy=True)
    return frame.rename_axis(columns=node.modelled or None)


def known_coefficients(model: Model, name: str) -> "pd.DataFrame":
    """Those of a model that has tables."""
    node = model._layout.nodes[model._layout.node_index(name)]
    return coefficient_frame(node, {"value": (model.tables or model._refuse_without_tables())[node.name]})
