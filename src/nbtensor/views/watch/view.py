"""A watch over a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nbtensor.core.errors import NbtensorError
from nbtensor.live.delivery import own_widget
from nbtensor.sources import is_a
from nbtensor.sources.base import Source, unreadable
from nbtensor.views.output import Output
from nbtensor.views.table.plot import plot_columns
from nbtensor.views.watch.table import WatchTable
from nbtensor.watching.records import Record, RecordLog

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from nbtensor.live.widgets import Channel
    from nbtensor.watching.hooks import Hooks


class Watch(Output):
    """Records while its ``with`` block runs, and shows what it has recorded."""

    def __init__(self, module: Any, *, keep_bytes: int, max_steps: int) -> None:
        if not is_a(module, "torch.nn", "Module"):
            raise TypeError(f"watch takes a torch.nn.Module, not {type(module).__name__}")
        self._module, self._title = module, type(module).__name__
        self._log = RecordLog(keep_bytes=keep_bytes, max_steps=max_steps)
        self._hooks: Hooks | None = None

    def __enter__(self) -> Watch:
        from nbtensor.watching.hooks import Hooks

        if self._module is None:
            raise NbtensorError("a watch records once: call watch() again")
        # What is shown afterwards must not keep the model alive.
        self._hooks, self._module = Hooks(self._module, self._log), None
        try:
            self._hooks.install()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        hooks, self._hooks = self._hooks, None
        if hooks:
            hooks.remove()

    @property
    def records(self) -> list[Record]:
        """In execution order: the first step, that of ``first_nonfinite``, and the latest ones."""
        return [line.record for line in self._log.lines()]

    @property
    def first_nonfinite(self) -> Record | None:
        """Where a module first turned finite input into NaN or an infinity."""
        return self._log.culprit

    def _present(self, seconds: float | None = None) -> WatchTable:
        return WatchTable(self._title, self._log, started=self._module is None)

    def _copies(self) -> dict[str, Source]:

        if not self._log.keep_bytes:
            raise NbtensorError("watches are compared by their values: use watch(model, keep=True)")
        return {
            line.record.path: line.copy
            or unreadable(line.record.summary, "it was not kept; raise keep_bytes")
            for line in self._log.lines()
        }

    def plot(self, ax: Axes | None = None) -> Figure:
        """Each record's std and largest magnitude, as a matplotlib figure."""
        return plot_columns(self._present().table, ("std", "max |x|"), ax)

    def widget(self) -> Channel:
        """The live table as an anywidget."""
        return own_widget(self._present())
