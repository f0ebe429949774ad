"""The card of a probe: its findings, the heatmaps of dependence, and the tree of layers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nbtensor.core.axes import ceil_div
from nbtensor.core.numbers import clip, clip_start, format_bytes, format_count, format_index, plural
from nbtensor.explain.probe.results import Dependence, Probed, ProbedLayer
from nbtensor.live.delivery import Presenter
from nbtensor.pictures import palette
from nbtensor.render import markup
from nbtensor.render.figure import Figure, figure_html
from nbtensor.render.findings import findings_html, findings_lines, gaps_html
from nbtensor.render.markup import ACCENT, MONO, SMALL, escape, muted, row, tag, with_code

_MOST_ROWS = 160
_MOST_SHAPES = 2
_MOST_CELLS = 128
_LEVELS = 33
_PICTURE = 96
_DECADES = 3
_HEADINGS = ("layer", "output", "parameters", "FLOPs", "output size")
_COLUMNS = "display:grid;grid-template-columns:repeat(5,auto);justify-content:start;gap:0 18px"


class _Row(NamedTuple):
    layer: ProbedLayer
    name: str
    # How many blocks in a row are like it, itself included.
    repeats: int


def _blocks(layers: list[ProbedLayer]) -> Iterator[list[ProbedLayer]]:
    """Each of the outermost of these layers, with those that ran inside it."""
    starts = [at for at, each in enumerate(layers) if each.depth <= layers[0].depth]
    for start, end in zip(starts, [*starts[1:], len(layers)], strict=False):
        yield layers[start:end]


def _rows(layers: list[ProbedLayer], parent: str = "") -> Iterator[_Row]:
    """Numbered blocks that are alike in all but their names are listed once."""
    runs: list[list[list[ProbedLayer]]] = []
    for block in _blocks(layers):
        is_numbered = block[0].path.rpartition(".")[2].isdecimal()
        if runs and is_numbered and _likeness(runs[-1][0]) == _likeness(block):
            runs[-1].append(block)
        else:
            runs.append([block])
    for (first, *inside), *others in runs:
        name = first.path.removeprefix(f"{parent}.")
        if others:
            name += "–" + others[-1][0].path.rpartition(".")[2]
        yield _Row(first, name, 1 + len(others))
        yield from _rows(inside, first.path)


def _likeness(block: list[ProbedLayer]) -> list[object]:
    return [(each.kind, each.shapes, each.parameters, each.flops) for each in block]


def _cells(line: _Row) -> tuple[str, str, str, str, str]:
    """The class, and then the text of each column after the name."""
    layer = line.layer
    kind = f"{layer.kind}, each of {line.repeats}" if line.repeats > 1 else layer.kind
    shapes = ", ".join(map(format_index, layer.shapes[:_MOST_SHAPES]))
    more = len(layer.shapes[_MOST_SHAPES:])
    return (
        clip(kind, 48) + (f", {layer.calls:,} calls" if layer.calls > 1 else ""),
        shapes + (f" and {more:,} more" if more else ""),
        format_count(layer.parameters) if layer.parameters else "",
        format_count(layer.flops) if layer.flops else "",
        format_bytes(layer.output_bytes),
    )


class ProbePresenter(Presenter):
    def __init__(self, probed: Probed) -> None:
        self._probed = probed
        self._report = probed.report()
        rows = list(_rows(probed.layers))
        # The deepest levels go first, so that the last layers are never the ones left out.
        depth = max((each.layer.depth for each in rows), default=0)
        while depth > 1 and sum(each.layer.depth <= depth for each in rows) > _MOST_ROWS:
            depth -= 1
        self._rows = [each for each in rows if each.layer.depth <= depth][:_MOST_ROWS]
        self._left_out = len(rows) - len(self._rows)

    def _facts(self) -> list[str]:
        layers = self._probed.layers
        if not layers:
            return []
        whole = layers[0]
        parameters = f"{format_count(whole.parameters)} parameters"
        if self._probed.trainable != whole.parameters:
            parameters += f" ({format_count(self._probed.trainable)} trainable)"
        innermost = [
            a for a, b in zip(layers, [*layers[1:], whole], strict=True) if b.depth <= a.depth
        ]
        outputs = format_bytes(sum(each.output_bytes for each in innermost))
        # Only products of matrices and convolutions are counted.
        flops = [f"{format_count(whole.flops)} FLOPs"] if whole.flops else []
        return [parameters, *flops, f"{outputs} of activations"]

    def _footnote(self) -> str:
        left_out = plural(self._left_out, "more layer")
        return f"`.layers` has {left_out}." if self._left_out else ""

    def text(self) -> str:
        table = [_HEADINGS]
        for each in self._rows:
            kind, *rest = _cells(each)
            name = "  " * each.layer.depth + f"{clip_start(each.name, 60)} {kind}".strip()
            table.append((name, *rest))  # type: ignore[arg-type]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join(
                cell.ljust(width) if at < 2 else cell.rjust(width)
                for at, (cell, width) in enumerate(zip(cells, widths, strict=True))
            )
            for cells in table
        ]
        heading = ", ".join([f"probe of {self._probed.title}", *self._facts()])
        body = [*findings_lines(self._report), *lines, self._footnote()]
        return "\n  ".join([heading, *filter(None, body)])

    def card(self, *, in_own_file: bool = False) -> str:
        heading = row([tag("b", escape(clip(self._probed.title, 80))), *map(muted, self._facts())])
        pictures = row(
            map(_picture, self._probed.dependences), align="flex-end", style="gap:4px 28px"
        )
        small_print = self._footnote()
        footer = (
            tag("div", with_code(small_print), f"{SMALL};line-height:16px") if small_print else ""
        )
        verdict = findings_html(self._report) + gaps_html(self._report)
        return heading + verdict + pictures + self._table() + footer

    def _table(self) -> str:
        named = {each.path for each in self._report.findings if each.severity != "info"}
        total = self._probed.layers[0].flops if self._probed.layers else 0
        cells = [
            tag("span", text, SMALL + (";text-align:right" if at > 1 else ""))
            for at, text in enumerate(_HEADINGS)
        ]
        for each in self._rows:
            kind, shapes, parameters, flops, size = _cells(each)
            colour = ";color:#bd7b00;font-weight:700" if each.layer.path in named else ""
            name = tag("span", escape(clip_start(each.name, 60)), MONO + colour)
            share = each.layer.flops * each.repeats / total if total and each.layer.depth else 0
            bar = f";background:linear-gradient(to left,{ACCENT}44 {share:.0%},transparent 0)"
            cells += [
                tag("span", f"{name} {muted(kind)}", f"padding-left:{12 * each.layer.depth}px"),
                tag("span", shapes, MONO),
                tag("span", parameters, "text-align:right"),
                tag(
                    "span",
                    flops,
                    "text-align:right;min-width:84px" + (bar if share >= 0.005 else ""),
                ),
                tag("span", size, "text-align:right"),
            ]
        style = f"{_COLUMNS};font-size:12px;line-height:18px;white-space:nowrap;margin-top:6px"
        return markup.scrolling(tag("div", " ".join(cells), style))


def _picture(dependence: Dependence) -> str:
    changes = dependence.changes
    size = changes.shape[1]
    pool = ceil_div(size, _MOST_CELLS)
    cells = np.maximum.reduceat(changes, np.arange(0, size, pool), 1)
    with np.errstate(divide="ignore"):
        shades = (1 + np.log10(cells) / _DECADES).clip(0, 1)
    codes = np.where(cells > 0, palette.RAMP + np.rint(shades * (_LEVELS - 1)), palette.SHADE)
    width = _PICTURE if size == len(changes) else 3 * _PICTURE // 2
    if codes.shape[0] * width != codes.shape[1] * _PICTURE:
        # Jupyter keeps a picture's own proportions, whatever height it is given.
        down = np.arange(_PICTURE) * codes.shape[0] // _PICTURE
        codes = codes[down][:, np.arange(width) * codes.shape[1] // width]
    image = palette.encode(codes.astype(np.uint8), palette.ramp("middle", _LEVELS))
    unit = dependence.unit
    rows = "each" if size == len(changes) else f"{len(changes)} of {size:,}"
    figure = Figure(
        image._replace(width=width, height=_PICTURE),
        "1",
        "0.001",
        palette.colour_bar("middle", _LEVELS),
        f"down: {rows} {unit}{'' if rows == 'each' else 's'} of {clip(dependence.input, 24)}",
        legend=(("#80808040", "no change"),),
        quantity="change",
    )
    across = f"across: output {unit}s" + (f", the largest of each {pool}" if pool > 1 else "")
    title = tag("div", f"Which outputs change with which {unit}", "font-size:12px;margin-top:4px")
    return tag("div", title + figure_html(figure, across), "max-width:330px")
