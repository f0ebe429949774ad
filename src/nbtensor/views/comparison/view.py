"""The result of ``compare``. What needs numpy is imported when it is first used."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nbtensor.core.options import options
from nbtensor.core.summary import Finding, Index
from nbtensor.views.output import Bundle, Output

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from nbtensor.comparison.pairs import CollectionResult, PairResult
    from nbtensor.live.widgets import Channel
    from nbtensor.views.comparison.table import PairsTable


class Comparison(Output):
    """True if the two match. Where they can't be compared, as for unequal shapes, figures are None.

    For collections the figures cover all pairs, and ``first_path`` and ``worst_path`` say which
    pairs ``first`` and ``worst`` index.
    """

    _title = "Comparison"

    def __init__(self, result: PairResult | CollectionResult, *, in_order: bool = False) -> None:
        """``in_order`` says that each pair was computed from those before it."""
        from nbtensor.comparison.pairs import CollectionResult

        many = result if isinstance(result, CollectionResult) else None
        pair = result.total() if isinstance(result, CollectionResult) else result
        self._many, self._pair, self._in_order = many, pair, in_order
        self.ok: bool = result.ok
        self.mismatched: int | None = pair.mismatched
        self.max_abs: Any = pair.max_abs
        self.max_rel: float | None = pair.max_rel
        self.rel_l2: float | None = pair.rel_l2
        self.first: Index | None = pair.first.position if pair.first else None
        self.worst: Index | None = pair.worst.position if pair.worst else None
        self.findings: tuple[Finding, ...] = pair.findings
        self.first_path: str | None = many.first_path if many else None
        self.worst_path: str | None = many.worst_path if many else None
        self.only_in_actual: tuple[str, ...] = many.only_in_actual if many else ()
        self.only_in_expected: tuple[str, ...] = many.only_in_expected if many else ()

    def __bool__(self) -> bool:
        return self.ok

    @property
    def pairs(self) -> dict[str, Comparison]:
        """For collections, the comparison of each path that both have."""
        collection = self._many.pairs if self._many else {}
        return {path: Comparison(pair) for path, pair in collection.items()}

    def _table(self) -> PairsTable:
        from nbtensor.views.comparison.table import PairsTable

        assert self._many
        return PairsTable(self._many, in_order=self._in_order)

    def plot(self, ax: Axes | None = None) -> Figure:
        """As a matplotlib figure: the difference, or for collections the error by layer."""
        from nbtensor.views.comparison import pair as pair_view
        from nbtensor.views.table.plot import plot_columns

        figure: Figure = (
            plot_columns(self._table().listing(), ("rel L2", "max abs"), ax)
            if self._many
            else pair_view.plot(self._pair, ax)
        )
        return figure

    def widget(self) -> Channel:
        """The live view as an anywidget. It keeps the tensors until it is closed."""
        from nbtensor.views.comparison import pair as pair_view
        from nbtensor.views.table.presenter import table_widget

        return table_widget(self._table()) if self._many else pair_view.widget(self._pair)

    def __repr__(self) -> str:
        from nbtensor.comparison.text import pair_lines

        if self._many:
            return super().__repr__()
        return "\n".join(pair_lines(self._pair, options.precision))

    def _bundle(self, *, html: bool, transport: str = "none") -> Bundle:
        from nbtensor.views.comparison import pair as pair_view
        from nbtensor.views.table.presenter import table_bundle

        if self._many:
            return table_bundle(self._table(), html=html, transport=transport)
        if not html:
            return {"text/plain": repr(self)}
        return pair_view.bundle(self._pair, repr(self), transport)
