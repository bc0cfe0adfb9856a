"""`Effects`: every pair of a treatment's levels."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dirinet._effect import Effect
from dirinet.core.atomic import PathLike
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import label, several
from dirinet.reports.page import Grid, Part
from dirinet.reports.result import Result

if TYPE_CHECKING:
    import pandas as pd

_EACH_ALONE = "Each interval is for its own pair. Among many pairs, some will exclude “no effect” by chance."


class Effects(Result):
    """Made by `Posterior.effects`. `effects["b", "a"]` is the `Effect` of b against a; a loop gives each."""

    def __init__(self, by_pair: dict[tuple[str, ...], Effect]) -> None:
        self._by_pair = by_pair

    def __getitem__(self, pair: Any) -> Effect:
        if (key := tuple(map(label, several(pair)))) not in self._by_pair:
            pairs = listing(" against ".join(own) for own in self._by_pair)
            raise DirinetError(f"There is no pair {pair!r:.60}. The pairs are {pairs}.")
        return self._by_pair[key]

    def __iter__(self) -> Iterator[Effect]:
        return iter(self._by_pair.values())

    def __len__(self) -> int:
        return len(self._by_pair)

    @property
    def uncorrected(self) -> "Effects":
        return Effects({pair: effect.uncorrected for pair, effect in self._by_pair.items()})

    def table(self, prob: float = 0.95) -> "pd.DataFrame":
        """Each effect's `table`, by (treated, control, answer)."""
        import pandas as pd

        tables = {pair: effect.table(prob) for pair, effect in self._by_pair.items()}
        return pd.concat(tables, names=["treated", "control", "answer"])

    def report(self, path: PathLike, **options: Any) -> None:
        """Write one offline HTML page about them. The options are those of `Posterior.report`."""
        from dirinet._report import write_report

        write_report(next(iter(self))._fitted, path, questions=self, **options)

    @property
    def _title(self) -> str:
        contrast = next(iter(self))._analysis.contrast
        name = contrast.names([contrast.treatment])[0]
        return f"Effects on {contrast.outcome_text}{contrast.when} of each pair of levels of {name}"

    def _parts(self, prob: float = 0.95) -> list[Part]:
        rows = [
            [*pair, name, *line]
            for pair, effect in self._by_pair.items()
            for name, line in effect._summaries(prob).items()
            if name in ("difference", "ratio")
        ]
        columns = ["treated", "control", "", "median", "lower", "upper"]
        notes = dict.fromkeys(note for effect in self for note in effect.notes)
        return [Grid(columns, rows, f"With {100 * prob:g}% equal-tailed intervals"), *notes, _EACH_ALONE]

    def _as_dict(self, prob: float = 0.95) -> dict[str, Any]:
        return {"effects": [effect._as_dict(prob) for effect in self]}
