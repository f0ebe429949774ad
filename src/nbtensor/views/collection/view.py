"""The view of a collection. What needs numpy is imported when it is first used."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nbtensor.core.options import STYLE_OPTIONS
from nbtensor.views.output import Bundle
from nbtensor.views.progress_bar import progress_bar
from nbtensor.views.tensor.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from nbtensor.live.widgets import Channel
    from nbtensor.views.collection.table import CollectionTable


class CollectionView(View):
    def _check(self) -> None:
        asked = {key for key, value in self._given.items() if value is not False}
        for argument in sorted(asked - {*STYLE_OPTIONS, "name", "message", "embed"}):
            raise TypeError(f"{argument} goes with one tensor, not with a {type(self._x).__name__}")

    def _table(self, seconds: float | None = None) -> CollectionTable:
        from nbtensor.views.collection.table import CollectionTable
        from nbtensor.views.tensor.card import Style

        with progress_bar("reading", when=seconds is None):
            return CollectionTable(self._x, Style.of(self._given), seconds)

    def widget(self) -> Channel:
        """The live table as an anywidget. It keeps the tensors until it is closed."""
        from nbtensor.views.table.presenter import table_widget

        return table_widget(self._table())

    def plot(self, ax: Axes | None = None) -> Figure:
        """Each tensor's std, largest magnitude and gradient norm, as a matplotlib figure."""
        from nbtensor.views.table.plot import plot_columns

        figure: Figure = plot_columns(self._table().listing(), ("std", "max |x|", "‖grad‖"), ax)
        return figure

    def _text(self, style: str, *, every_row: bool) -> str:
        from nbtensor.render.table import heading_text, table_text_rows
        from nbtensor.views.table.presenter import table_text

        listing = self._table().listing()
        if style == "line":
            return heading_text(listing)
        return table_text_rows(listing, None) if every_row else table_text(listing)

    def _bundle(
        self, *, html: bool, transport: str = "none", seconds: float | None = None
    ) -> Bundle:
        from nbtensor.views.table.presenter import table_bundle

        transport = "embedded" if self._given.get("embed") else transport
        return table_bundle(self._table(seconds), html=html, transport=transport)
