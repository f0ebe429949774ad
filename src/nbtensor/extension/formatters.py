"""Automatic display.

The hook is on the MIME-bundle formatter: it sees only what is displayed for itself, and its text
wins over a Parameter's own ``__repr__``.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from nbtensor.containers.kinds import holds_tensors
from nbtensor.containers.safe_text import safe_text
from nbtensor.core.log import logger
from nbtensor.core.options import options
from nbtensor.live import host
from nbtensor.sources import LIBRARIES
from nbtensor.views.collection.view import CollectionView
from nbtensor.views.output import Bundle, for_ipython
from nbtensor.views.tensor.view import View

# By name, so that loading the extension imports none of these libraries.
_ARRAYS = tuple((each.module, each.name) for each in LIBRARIES if each.automatic)
_CONTAINERS = (
    *(("builtins", name) for name in ("list", "tuple", "dict", "set", "frozenset")),
    *(("builtins", name) for name in ("dict_values", "dict_items")),
    *(("collections", name) for name in ("deque", "UserDict", "UserList")),
    ("types", "SimpleNamespace"),
    ("builtins", "mappingproxy"),
    ("torch.nn.modules.module", "Module"),
    ("paddle.nn.layer.layers", "Layer"),
)
_RICH_METHODS = tuple(
    f"_repr_{kind}_" for kind in ("mimebundle", "html", "markdown", "latex", "svg", "png", "jpeg")
)

Printer = Callable[[Any], Any]


class _WithDataclasses(dict[type, Printer]):
    """IPython's table of printers, which can't say "any dataclass" by a type."""

    printer: Printer

    def __contains__(self, kind: object) -> bool:
        return super().__contains__(kind) or _is_plain_dataclass(kind)

    def __missing__(self, kind: type) -> Printer:
        return self.printer


def _is_plain_dataclass(kind: Any) -> bool:
    own = any(hasattr(kind, method) for method in _RICH_METHODS)
    return "__dataclass_fields__" in vars(kind) and not own


def install(shell: Any, undo: ExitStack) -> None:
    formatter = shell.display_formatter.mimebundle_formatter
    for types, kind in ((_ARRAYS, View), (_CONTAINERS, CollectionView)):
        for module, name in types:
            path = f"{module}.{name}"
            earlier = formatter.pop(path, None)
            formatter.for_type(path, partial(_display, shell, kind, earlier))
            if earlier:
                undo.callback(formatter.for_type, path, earlier)
            undo.callback(formatter.pop, path, None)
    formatter.type_printers = printers = _WithDataclasses(formatter.type_printers)
    printers.printer = partial(_display, shell, CollectionView, None)
    undo.callback(lambda: setattr(formatter, "type_printers", dict(formatter.type_printers)))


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


def _display(shell: Any, kind: type[View], earlier: Printer | None, x: Any) -> Any:
    plain = shell.display_formatter.formatters["text/plain"]
    bundle = _our_bundle(shell, kind, x)
    if bundle is None:
        if earlier:
            return earlier(x)
        own = getattr(type(x), "_repr_mimebundle_", None)
        return own and x._repr_mimebundle_(include=None, exclude=None)
    if kind is CollectionView:
        _outrank_pretty_printer(shell, plain, id(x), bundle["text/plain"])
    return for_ipython(bundle)


def _outrank_pretty_printer(shell: Any, plain: Any, key: int, text: str) -> None:
    """IPython's printers for lists and dicts would replace our text, but not one for the object."""

    def forget() -> None:
        plain.singleton_printers.pop(key, None)
        shell.events.unregister("post_execute", forget)

    def print_once(_x: Any, printer: Any, _cycle: bool) -> None:
        forget()
        printer.text(text)

    plain.singleton_printers[key] = print_once
    shell.events.register("post_execute", forget)


def _our_bundle(shell: Any, kind: type[View], x: Any) -> Bundle | None:
    if options.enabled:
        try:
            if (kind is View or holds_tensors(x)) and not _has_own_display(shell, x):
                return kind(x)._bundle(
                    html=host.shows_html(), transport=host.transport(), seconds=options.time_budget
                )
        except Exception:
            logger.warning("could not show a %s", type(x).__name__, exc_info=True)
    # Whatever IPython would do without us, unless that would crash the kernel.
    text = safe_text(x)
    return {"text/plain": text} if text else None
