"""Automatic display.

The hook is on the MIME-bundle formatter: it sees only what is displayed for itself, so tensors
inside containers print as they did, and its text wins over a Parameter's own ``__repr__``.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from nbtensor.core.log import logger
from nbtensor.core.options import options
from nbtensor.extension.safe_repr import safe_text
from nbtensor.live import host
from nbtensor.views.output import Bundle
from nbtensor.views.tensor import View

# By name, so that loading the extension imports none of these libraries.
_ARRAYS = (
    ("torch", "Tensor"),
    ("torch.nn.utils.rnn", "PackedSequence"),
    ("numpy", "ndarray"),
    ("scipy.sparse._base", "_spbase"),
)
_CONTAINERS = (
    *(("builtins", name) for name in ("list", "tuple", "dict", "set", "frozenset")),
    *(("builtins", name) for name in ("dict_values", "dict_items")),
    ("collections", "deque"),
    ("types", "SimpleNamespace"),
)
_RICH_METHODS = tuple(
    f"_repr_{kind}_" for kind in ("mimebundle", "html", "markdown", "latex", "svg", "png", "jpeg")
)

Printer = Callable[[Any], Any]


def install(shell: Any, undo: ExitStack) -> None:
    formatter = shell.display_formatter.mimebundle_formatter
    for types, display in ((_ARRAYS, _display_array), (_CONTAINERS, _display_as_usual)):
        for module, name in types:
            path = f"{module}.{name}"
            earlier = formatter.pop(path, None)
            formatter.for_type(path, partial(display, shell, earlier))
            if earlier:
                undo.callback(formatter.for_type, path, earlier)
            undo.callback(formatter.pop, path, None)


def _has_own_display(shell: Any, x: Any) -> bool:
    """Whether a subclass draws itself, or the user has registered a printer for it."""
    if any(getattr(type(x), method, None) for method in _RICH_METHODS):
        return True
    subclasses = [kind for kind in type(x).__mro__[:-1] if _key(kind) not in _ARRAYS]
    return any(
        kind in formatter.type_printers or _key(kind) in formatter.deferred_printers
        for mime, formatter in shell.display_formatter.formatters.items()
        if mime != "text/plain"
        for kind in subclasses
    )


def _key(kind: type) -> tuple[str, str]:
    return kind.__module__, kind.__name__


def _display_array(shell: Any, earlier: Printer | None, x: Any) -> Any:
    if options.enabled and not _has_own_display(shell, x):
        try:
            return View(x)._bundle(
                html=host.shows_html(), transport=host.transport(), seconds=options.time_budget
            )
        except Exception:
            logger.warning("could not show a %s", type(x).__name__, exc_info=True)
    return _display_as_usual(shell, earlier, x)


def _display_as_usual(shell: Any, earlier: Printer | None, x: Any) -> Bundle | Any:
    """What IPython would do without us, unless that would crash the kernel."""
    if text := safe_text(x):
        return {"text/plain": text}
    if earlier:
        return earlier(x)
    if getattr(type(x), "_repr_mimebundle_", None):
        return x._repr_mimebundle_(include=None, exclude=None)
    return None
