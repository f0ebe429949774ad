"""See a whole tensor in Jupyter, and where its trouble is. Start with ``%load_ext nbtensor``."""

from typing import Any

from nbtensor.api import compare, dump, load, show, summarize, to_html, to_text, view, watch
from nbtensor.core.errors import NbtensorError
from nbtensor.core.log import configure_from_environment
from nbtensor.core.options import options, value_checks
from nbtensor.core.summary import Finding, Stats, Summary
from nbtensor.models.forks import fork_guard
from nbtensor.models.guards import assert_close, assert_finite, assert_same_device
from nbtensor.versions import show_versions
from nbtensor.views.comparison import Comparison
from nbtensor.views.memory.report import MemoryReport, load_snapshot, memory_summary, record_memory
from nbtensor.views.tensor import View
from nbtensor.views.watch import Watch

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "Finding",
    "MemoryReport",
    "NbtensorError",
    "Stats",
    "Summary",
    "View",
    "Watch",
    "assert_close",
    "assert_finite",
    "assert_same_device",
    "compare",
    "dump",
    "fork_guard",
    "load",
    "load_snapshot",
    "memory_summary",
    "options",
    "record_memory",
    "show",
    "show_versions",
    "summarize",
    "to_html",
    "to_text",
    "view",
    "watch",
]


def load_ipython_extension(shell: Any) -> None:
    from nbtensor import extension

    extension.load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from nbtensor import extension

    extension.unload(shell)


def _check_colormap(name: str) -> None:
    if name != "auto":
        from nbtensor.pictures.palette import ramp

        ramp(name, 2)


value_checks["colormap"] = _check_colormap
configure_from_environment()
