"""The public functions. Each imports what it needs when called, so importing nbtensor is cheap."""

from __future__ import annotations

import sys
import threading
from typing import Any

from nbtensor.core.options import check, options
from nbtensor.core.summary import Summary
from nbtensor.core.text import full_text, summary_line
from nbtensor.live import host
from nbtensor.sources import describe
from nbtensor.views.tensor import View

_output_lock = threading.RLock()


def view(x: Any, *, name: str | None = None, message: str | None = None, **style: Any) -> View:
    """A view of the whole of ``x``, with no time budget.

    ``detail``, ``precision``, ``max_values`` and ``colormap`` override the options of those names.
    """
    return View(x, name=name, message=message, **style)


def show(x: Any, **arguments: Any) -> None:
    """Display ``view(x, ...)`` now. Outside a notebook, print its text."""
    shown = view(x, **arguments)
    if not host.shows_html():
        text = repr(shown)
        with _output_lock:
            sys.stdout.write(text + "\n")
            sys.stdout.flush()
        return
    from IPython.display import display

    bundle = shown._repr_mimebundle_()
    with _output_lock:
        display(bundle, raw=True)


def summarize(x: Any) -> Summary:
    """Read all of ``x`` for its exact statistics and findings."""
    from nbtensor.scan.survey import Survey

    return Survey(describe(x)).run().reading().summary


def to_text(
    x: Any,
    *,
    style: str = "full",
    name: str | None = None,
    message: str | None = None,
    max_values: int | None = None,
    precision: int | None = None,
) -> str:
    """``x`` as text: a summary line (``"line"``), or that and some values (``"full"``)."""
    from nbtensor.scan.lookup import read_excerpt

    if style not in ("full", "line"):
        raise ValueError(f"style must be 'full' or 'line', not {style!r}")
    precision = options.precision if precision is None else precision
    max_values = options.max_values if max_values is None else max_values
    check("precision", precision)
    check("max_values", max_values)
    if style == "line":
        return summary_line(summarize(x), name=name, message=message, precision=precision)
    excerpt = read_excerpt(describe(x), max_values)
    return full_text(summarize(x), excerpt, name=name, message=message, precision=precision)


def to_html(x: Any, **arguments: Any) -> str:
    """The card of ``view(x, ...)``: HTML that needs no script, style sheet or kernel."""
    return str(view(x, **arguments)._bundle(html=True)["text/html"])
