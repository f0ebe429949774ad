"""A trace as HTML and as text: the diagnosis, the timeline and the largest call sites."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nbtensor.core.numbers import format_bytes, format_share, plural
from nbtensor.memory.diagnosis import MOST_OOMS, TraceFinding, segments_at
from nbtensor.memory.segments import fragmentation
from nbtensor.memory.trace import Trace
from nbtensor.pictures import palette, timeline
from nbtensor.render import markup
from nbtensor.render.grid import MUTED, Grid, Heading, meter, number_cell
from nbtensor.render.markup import Image, escape, muted, row, tag
from nbtensor.views.memory.parts import WIDTH, site_cell

HEIGHT, PLOT_WIDTH = 130, WIDTH - 64
SITE_ROWS = 8
_FIGURES = Heading("count", "44px"), Heading("bytes", "62px"), Heading("", "minmax(0,1.3fr)")


def focus(trace: Trace) -> tuple[int, str]:
    """The moment whose call sites are listed first."""
    if trace.ooms:
        return trace.ooms[-1].moment, "the OOM"
    return (trace.peak_moment, "the peak") if trace.events > 1 else (trace.events, "the end")


def coloured_sites(trace: Trace, findings: Sequence[TraceFinding]) -> list[int]:
    """The sites with a colour of their own. The oldest come first, to lie at the bottom."""
    growing = [finding.site for finding in findings if finding.site is not None]
    largest = [site for site, _, _ in trace.by_site(focus(trace)[0])]
    lasting = [site for site, _, _ in trace.by_site(trace.events)]
    chosen = list(dict.fromkeys(growing[:1] + largest[:3] + lasting[:3] + largest))[
        : len(timeline.COLOURS) - 1
    ]
    return sorted(chosen, key=lambda site: int(trace.birth[trace.site == site].min()))


def scale_top(trace: Trace) -> int:
    moments = np.array([0, *(change.moment for change in trace.changes)])
    reserved = int(trace.reserved_at(moments).max()) if trace.has_segments else 0
    return max(reserved, int(trace.live.max()))


def timeline_image(trace: Trace, sites: Sequence[int], top: int, width: int, height: int) -> Image:
    moments = timeline.column_moments(trace.live, width)
    layers = [trace.bytes_over_time(trace.site == site)[moments] for site in sites]
    rest = trace.live[moments] - sum(layers)

    def column(moment: int) -> int:
        return min(width - 1, int((moment + 0.5) * width / len(trace.live)))

    return timeline.draw(
        [*enumerate(layers), (len(timeline.COLOURS) - 1 if sites else 0, rest)],
        trace.reserved_at(moments) if trace.has_segments else None,
        top,
        height,
        peak=int(trace.live[moments].argmax()) if sites else None,
        ooms=[column(oom.moment) for oom in trace.ooms],
    )


def _facts(trace: Trace) -> str:
    if trace.events <= 1 and trace.has_segments:
        return "no history was recorded, only the state at the end"
    words = plural(trace.events, "event")
    if trace.times is not None:
        words += f" in {(trace.times[-1] - trace.times[0]) / 1e6:.3g} s"
    if not trace.has_segments:
        return f"{words}; only torch tensors made while recording"
    return words + (f"; {format_bytes(trace.live[0])} live before them" if trace.live[0] else "")


def segment_words(trace: Trace, moment: int) -> str:
    segments = segments_at(trace, moment)
    reserved, free, stranded, largest = fragmentation(segments)
    share = f" ({format_share(stranded, reserved)} of reserved)" if reserved else ""
    return (
        f"{plural(len(segments), 'segment')}, {format_bytes(reserved)}; {format_bytes(free)} free, "
        f"of which {format_bytes(stranded)} fragmented{share}; "
        f"largest free block {format_bytes(largest)}"
    )


def _earlier_ooms(trace: Trace) -> list[str]:
    count = len(trace.ooms) - MOST_OOMS
    return [f"{plural(count, 'earlier allocation')} also failed"] if count > 0 else []


def trace_text(trace: Trace, findings: Sequence[TraceFinding]) -> list[str]:
    moment, name = focus(trace)
    lines = [_facts(trace), *(f"{r.message}. {r.explanation}" for r in findings)]
    lines += [*_earlier_ooms(trace), f"live at {name}: {format_bytes(trace.live[moment])}"]
    for site, held, count in trace.by_site(moment)[:SITE_ROWS]:
        place, source, _ = trace.sites[site]
        lines.append(f"  {format_bytes(held):>9} {count:>6,}×  {place}  {source}".rstrip())
    if trace.has_segments:
        lines.append(f"at the end: {segment_words(trace, trace.events)}")
    return lines


def trace_html(trace: Trace, findings: Sequence[TraceFinding]) -> str:
    sites = coloured_sites(trace, findings)
    parts = [
        row(markup.pills([each], "nbt-finding"), style="margin-top:3px")
        + tag("div", escape(each.explanation), "font-size:12px;line-height:18px;margin:1px 0 4px")
        for each in findings
    ]
    parts += [tag("div", muted(words)) for words in _earlier_ooms(trace)]
    figure = _timeline_html(trace, sites) if trace.events > 1 else ""
    legend = [muted(_facts(trace))]
    if figure and trace.has_segments:
        legend.append(markup.swatch("rgba(128,128,128,.25)", "reserved"))
    if figure:
        legend.append(muted("○ peak"))
    if figure and trace.spans:
        legend.append(muted("above: annotations"))
    if trace.ooms:
        legend.append(markup.swatch(palette.COLOURS[palette.NAN], "out of memory"))
    caption = row(legend, "nbt-caption", style="font-size:11px;line-height:16px")
    parts.append(tag("div", figure + caption + _sites_html(trace, sites), "", "nbt-trace"))
    if trace.has_segments:
        words = tag("div", muted(segment_words(trace, trace.events)), "font-size:12px")
        parts.append(markup.section("segments", words, "nbt-segments", is_open=False))
    return "".join(parts)


def _timeline_html(trace: Trace, sites: Sequence[int]) -> str:
    top = scale_top(trace)
    picture = timeline_image(trace, sites, top, PLOT_WIDTH, HEIGHT)
    ends = tag("div", format_bytes(top)) + " " + tag("div", "0")
    axis = f"{markup.SMALL};line-height:13px;white-space:nowrap;display:flex;flex-direction:column;"
    labels = tag("div", ends, axis + "justify-content:space-between")
    image = markup.image(picture, "live bytes over time", f"min-width:0;height:{HEIGHT}px")
    return tag("div", image + labels, "display:flex;gap:5px;margin:4px 0 2px")


def _sites_html(trace: Trace, coloured: Sequence[int]) -> str:
    moment, name = focus(trace)
    sites = trace.by_site(moment)
    heading = f"live at {name}: {format_bytes(trace.live[moment])}"
    grid = Grid(Heading(heading, "minmax(0,7fr)", is_number=False), *_FIGURES)
    rows = [grid.titles()]
    for site, held, count in sites[:SITE_ROWS]:
        colour = timeline.COLOURS[coloured.index(site) if site in coloured else -1]
        cells = [
            site_cell(*trace.sites[site][:2]),
            number_cell(f"{count:,}", MUTED),
            number_cell(format_bytes(held)),
            meter(held, sites[0][1] or 1, colour),
        ]
        rows.append(grid.row(cells, "nbt-site"))
    if rest := sites[SITE_ROWS:]:
        total = format_bytes(sum(held for _, held, _ in rest))
        rows.append(tag("div", muted(f"… {len(rest):,} more, {total}"), "font-size:12px"))
    return "".join(rows)
