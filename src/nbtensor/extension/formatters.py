"""Automatic display.

The hook is on the MIME-bundle formatter: it sees only what is displayed for itself, and its text
wins over a Parameter's own ``__repr__``.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from nbtensor.containers.kinds import KINDS, holds_tensors
from nbtensor.core.log import logger
from nbtensor.core.options import options
from nbtensor.live import host
from nbtensor.live.delivery import Bundle
from nbtensor.sources import LIBRARIES, is_array
from nbtensor.sources.safe_repr import is_safe_to_print

# By name, so that loading the extension imports none of these libraries.
_ARRAYS = tuple((each.module, each.name) for each in LIBRARIES if each.automatic)
_CONTAINERS = tuple((each.module, each.name) for each in KINDS if each.automatic)
_RICH_METHODS = tuple(
    f"_repr_{kind}_" for kind in ("mimebundle", "html", "markdown", "latex", "svg", "png", "jpeg")
)

Printer = Callable[[Any], Any]


class _WithDataclasses(dict[type, Printer]):
    """IPython's dict from type to printer, extended to match every plain dataclass."""

    printer: Printer

    def __contains__(self, kind: object) -> bool:
        return super().__contains__(kind) or _is_plain_dataclass(kind)

    def __missing__(self, kind: type) -> Printer:
        return self.printer


def _is_plain_dataclass(kind: Any) -> bool:
    return "__dataclass_fields__" in vars(kind) and not _draws_itself(kind)


def _draws_itself(kind: type) -> bool:
    """Whether the class has a rich display of its own that we should leave in place.

    That of a container library does not count, since it shows no values.
    """
    methods = filter(None, (getattr(kind, name, None) for name in _RICH_METHODS))
    homes = {str(getattr(method, "__module__", "")).partition(".")[0] for method in methods}
    return bool(homes - {module.partition(".")[0] for module, _ in _CONTAINERS})


def install(shell: Any, undo: ExitStack) -> None:
    """Registers our printers with ``shell``, and adds the steps that remove them to ``undo``."""
    formatter = shell.display_formatter.mimebundle_formatter
    for module, name in (*_ARRAYS, *_CONTAINERS):
        path = f"{module}.{name}"
        earlier = formatter.pop(path, None)
        formatter.for_type(path, partial(_display, shell, earlier))
        if earlier:
            undo.callback(formatter.for_type, path, earlier)
        undo.callback(formatter.pop, path, None)
    formatter.type_printers = printers = _WithDataclasses(formatter.type_printers)
    printers.printer = partial(_display, shell, None)
    undo.callback(lambda: setattr(formatter, "type_printers", dict(formatter.type_printers)))


def _has_own_display(shell: Any, x: Any) -> bool:
    """Whether a subclass draws itself, or the user has registered a printer for it."""
    if _draws_itself(type(x)):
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


def _display(shell: Any, earlier: Printer | None, x: Any) -> Any:
    """Returns our output for ``x``, or else that of the printer that was registered ``earlier``."""
    plain = shell.display_formatter.formatters["text/plain"]
    bundle = _our_bundle(shell, x)
    if bundle is None:
        if earlier:
            return earlier(x)
        own = getattr(type(x), "_repr_mimebundle_", None)
        return own and x._repr_mimebundle_(include=None, exclude=None)
    if not is_array(type(x)):
        _outrank_pretty_printer(shell, plain, id(x), bundle.data["text/plain"])
    return bundle.data, bundle.metadata


def _outrank_pretty_printer(shell: Any, plain: Any, key: int, text: str) -> None:
    """Makes ``text`` the plain text of the object whose id is ``key``, once.

    IPython's printers for lists and dicts would otherwise replace our text.
    """

    def forget() -> None:
        plain.singleton_printers.pop(key, None)
        shell.events.unregister("post_execute", forget)

    def print_once(_x: Any, printer: Any, _cycle: bool) -> None:
        forget()
        printer.text(text)

    plain.singleton_printers[key] = print_once
    shell.events.register("post_execute", forget)


def _our_bundle(shell: Any, x: Any) -> Bundle | None:
    """Returns our output for ``x``, or None to leave it to IPython.

    The views are imported here, so that loading the extension stays quick.
    """
    try:
        wanted = options.enabled and (is_array(type(x)) or holds_tensors(x))
        if wanted and not _has_own_display(shell, x):
            from nbtensor.views.collection.view import CollectionView
            from nbtensor.views.tensor.view import View

            view = (View if is_array(type(x)) else CollectionView)(x)
            return view._bundle(host.transport(), options.time_budget, html=host.shows_html())
    except Exception as error:
        if bundle := _of_a_failed_gpu(error):
            return bundle
        logger.warning("could not show a %s", type(x).__name__, exc_info=True)
    # Whatever IPython would do without us, unless that would crash the kernel.
    if is_safe_to_print(x) is not False:
        return None
    from nbtensor.containers.safe_text import safe_text

    return Bundle({"text/plain": safe_text(x)}, {})


def _of_a_failed_gpu(error: Exception) -> Bundle | None:
    """A display is often the first to wait for a kernel, and so to learn that it has failed."""
    if "torch" not in sys.modules:
        return None
    from nbtensor.sources.torch.devices import is_a_failed_assertion
    from nbtensor.views.explain.view import explanation_if_any

    explanation = explanation_if_any(error) if is_a_failed_assertion(error) else None
    return explanation._bundle("none", None, html=host.shows_html()) if explanation else None
