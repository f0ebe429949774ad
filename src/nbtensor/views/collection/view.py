"""The view of a collection."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nbtensor.core.options import STYLE_OPTIONS
from nbtensor.live.delivery import own_widget
from nbtensor.views.collection.table import CollectionTable
from nbtensor.views.progress_bar import progress_bar
from nbtensor.views.table.plot import plot_columns
from nbtensor.views.tensor.card import Style
from nbtensor.views.tensor.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from nbtensor.live.widgets import Channel


class CollectionView(View):
    def _check(self) -> None:
        asked = {key for key, value in self._given.items() if value is not False}
        for argument in sorted(asked - {*STYLE_OPTIONS, "name", "message", "embed"}):
            raise TypeError(f"{argument} goes with one tensor, not with a {type(self._x).__name__}")

    def _present(self, seconds: float | None = None) -> CollectionTable:
        with progress_bar("reading", when=seconds is None):
            return CollectionTable(self._x, Style.of(self._given), seconds)

    def widget(self) -> Channel:
        """The live table as an anywidget. It keeps the tensors until it is closed."""
        return own_widget(self._present())

    def plot(self, ax: Axes | None = None) -> Figure:
        """Each tensor's std, largest magnitude and gradient norm, as a matplotlib figure."""
        return plot_columns(self._present().table, ("std", "max |x|", "‖grad‖"), ax)
