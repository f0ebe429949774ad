"""The view of one tensor. What needs numpy is imported when it is first used."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from nbtensor.core.options import STYLE_OPTIONS, check, suggest
from nbtensor.views.output import Bundle, Output

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from nbtensor.live.widgets import Channel
    from nbtensor.sources.base import Source
    from nbtensor.views.tensor.card import Style

_ARGUMENTS = (
    "name",
    "message",
    "dims",
    "labels",
    "lod",
    "lengths",
    "image",
    "mean",
    "std",
    "embed",
)


class View(Output):
    """A tensor, ready to display. It holds the tensor, and reads it each time it is shown."""

    def __init__(self, x: Any, **arguments: Any) -> None:
        for unknown in arguments.keys() - {*STYLE_OPTIONS, *_ARGUMENTS}:
            hint = suggest(unknown, [*STYLE_OPTIONS, *_ARGUMENTS])
            raise TypeError(f"a view takes no argument {unknown!r}. {hint}")
        self._x, self._title = x, str(arguments.get("name") or "Tensor")
        self._given = {key: value for key, value in arguments.items() if value is not None}
        for option in self._given.keys() & STYLE_OPTIONS:
            check(option, self._given[option])

    def _check(self) -> None:
        """Refuse bad arguments now, and not when the view is displayed."""
        self._prepared()

    def widget(self) -> Channel:
        """The live view as an anywidget, with ``selection``, ``clicked`` and ``update(x)``.

        It keeps the tensor's memory until it is updated or closed.
        """
        from nbtensor.views.tensor.presenter import showing
        from nbtensor.views.tensor.widget import TensorWidget

        return TensorWidget(self._x, partial(showing, self._given))

    def plot(self, ax: Axes | None = None) -> Figure:
        """The picture as a matplotlib figure, drawn in ``ax`` if one is given."""
        from nbtensor.views.tensor.plot import plot_source

        figure: Figure = plot_source(*self._prepared(), ax)
        return figure

    def _bundle(
        self, *, html: bool, transport: str = "none", seconds: float | None = None
    ) -> Bundle:
        from nbtensor.views.tensor.presenter import tensor_bundle

        transport = "embedded" if self._given.get("embed") else transport
        return tensor_bundle(*self._prepared(), html=html, transport=transport, seconds=seconds)

    def _prepared(self) -> tuple[Source, Style]:
        from nbtensor.views.tensor.presenter import prepare

        return prepare(self._x, self._given)
