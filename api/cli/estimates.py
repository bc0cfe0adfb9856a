"""How the commands that make an estimate show it."""

from typing import TYPE_CHECKING

from dirinet._posterior import _MOST_CELLS_SHOWN
from dirinet.core.text import text_table

if TYPE_CHECKING:
    from dirinet._estimate import Estimate


def estimate_json(result: "Estimate") -> dict[str, object]:
    tables = {
        table.name: {
            "parents": {axis.name: axis.states for axis in table.parents},
            "states": table.states,
            "p": result.model.tables[table.name],
        }
        for table in result.model._layout.tables
    }
    fields = {name: value for name, value in vars(result).items() if name not in ("model", "_data")}
    coefficients = {
        node.name: [
            {"given": dict(label.given), "term": label.term, "value": value}
            for label, value in zip(node.labels, result.model.tables[node.name].tolist(), strict=True)
        ]
        for node in result.model._layout.nodes
    }
    return fields | {"data": result._data, "tables": tables, "coefficients": coefficients}


def estimate_text(result: "Estimate") -> str:
    layout = result.model._layout
    parts = ["\n".join(result._lines())]
    if is_large := layout.n_cells > _MOST_CELLS_SHOWN:
        parts[0] += f"\nThe tables have {layout.n_cells:,} cells: see --json or -o FILE."
    for table in () if is_large else layout.tables:
        names = map(layout.describe_row, range(table.rows.start, table.rows.stop))
        values = result.model.tables[table.name].reshape(table.n_rows, -1).tolist()
        rows = [
            [name, *row, ("undetermined" if name in result.undetermined else "")]
            for name, row in zip(names, values, strict=True)
        ]
        parts.append(text_table(["", *table.states, ""], rows))
    for node in layout.nodes:
        named = zip(map(str, node.labels), result.model.tables[node.name].tolist(), strict=True)
        parts.append(text_table([f"{node.name} ({node.node.tag})", "value"], named))
    return "\n\n".join(parts)
