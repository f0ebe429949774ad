"""The public functions. Each imports what it needs when called, so importing nbtensor is cheap."""

from __future__ import annotations

import sys
import threading
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from nbtensor.core import printing
from nbtensor.core.lists import Listed, is_listed
from nbtensor.core.summary import Summary
from nbtensor.live import host
from nbtensor.sources import describe
from nbtensor.views.memory.report import MemoryReport
from nbtensor.views.tensor import View

if TYPE_CHECKING:
    from nbtensor.views.memory.difference import MemoryDifference

_output_lock = threading.RLock()


def view(
    x: Any,
    *,
    name: str | None = None,
    message: str | None = None,
    dims: str | Sequence[str] | None = None,
    labels: Mapping[Any, Any] | None = None,
    lod: Any = None,
    lengths: Any = None,
    image: bool = False,
    mean: Any = None,
    std: Any = None,
    embed: bool = False,
    **style: Any,
) -> View:
    """A view of the whole of ``x``, with no time budget.

    ``dims`` names its axes, and ``labels`` maps an axis to a label for each index.
    ``lod`` (offsets) or ``lengths`` divides its rows into sequences; a flat list is one level.
    ``image`` shows it as pictures, undoing a normalisation by ``mean`` and ``std``.
    ``embed`` puts the values in the output, so a saved notebook stays interactive.
    ``detail``, ``precision``, ``max_values`` and ``colormap`` override the options of those names.
    """
    words = {"name": name, "message": message, "dims": dims, "labels": labels}
    form = {"lod": lod, "lengths": lengths, "image": image, "mean": mean, "std": std}
    return View(x, **words, **form, embed=embed, **style)


def show(x: Any, **arguments: Any) -> None:
    """Display ``view(x, ...)`` now. Outside a notebook, print its text.

    With a ``style``, print ``to_text(x, ...)`` wherever it runs.
    """
    if "style" in arguments or not host.shows_html():
        text = to_text(x, **arguments) if "style" in arguments else repr(view(x, **arguments))
        with _output_lock:
            sys.stdout.write(text.removesuffix("\n") + "\n")
            sys.stdout.flush()
        return
    from IPython.display import display

    bundle = view(x, **arguments)._repr_mimebundle_()
    with _output_lock:
        display(bundle, raw=True)


def _printable(x: Any, lod: Any, lengths: Any) -> printing.Printable:
    if is_listed(x):
        return Listed.of(x, lod=lod, lengths=lengths)
    source = describe(x, lod=lod, lengths=lengths)
    from nbtensor.scan.printable import PrintableSource

    return PrintableSource(source)


def summarize(x: Any, *, lod: Any = None, lengths: Any = None) -> Summary:
    """Read all of ``x`` for its exact statistics and findings."""
    return _printable(x, lod, lengths).summary()


def to_text(
    x: Any,
    *,
    style: str = "full",
    name: str | None = None,
    message: str | None = None,
    lod: Any = None,
    lengths: Any = None,
    max_values: int | None = None,
    precision: int | None = None,
    fields: Collection[str] | None = None,
) -> str:
    """``x`` as text: a summary (``"line"``), that and some values (``"full"``), or ``"paddle"``.

    ``max_values=-1`` prints all values. In Paddle's format, ``precision`` counts decimals, and
    ``fields`` chooses among lod, shape, layout and dtype.
    """
    return printing.write(
        _printable(x, lod, lengths),
        style=style,
        name=name,
        message=message,
        max_values=max_values,
        precision=precision,
        fields=fields,
    )


def compare(actual: MemoryReport, expected: MemoryReport) -> MemoryDifference:
    """``compare(after, before)``: what changed between two memory reports."""
    from nbtensor.views.memory.difference import MemoryDifference

    if not (isinstance(actual, MemoryReport) and isinstance(expected, MemoryReport)):
        kinds = f"{type(actual).__name__} and {type(expected).__name__}"
        raise TypeError(f"compare takes two memory reports, not {kinds}")
    return MemoryDifference(actual._state, expected._state)


def to_html(x: Any, **arguments: Any) -> str:
    """The card of ``view(x, ...)``: HTML that needs no script, style sheet or kernel."""
    return str(view(x, **arguments)._bundle(html=True)["text/html"])
