"""A table as HTML. What has no room in the card is left as a gap, which the live view fills."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from functools import cached_property

from nbtensor.core.findings import worst_first
from nbtensor.core.numbers import clip, clip_path, clip_start, plural
from nbtensor.render import markup
from nbtensor.render.grid import MUTED, Grid, Heading, code_cell, gap, text_cell
from nbtensor.render.markup import escape, muted, pill, row, stored_bytes, tag
from nbtensor.render.table import (
    PAGE,
    Column,
    Group,
    Item,
    Table,
    arrange,
    group_cell,
    hidden_in,
    in_sight,
)

_MOST_RISEN = 6
_LONGEST_NAME = 42
_LONGEST_LAYER = 68
# More lines than this go in a box that scrolls, and so does a longer text.
_MOST_LINES = 24
_BOX_PIXELS = 500
_LONGEST_TEXT = 800
_CODE_PIXELS = 7.3
_DIGIT_PIXELS = 7.8
_GAP = 12
PICTURE_PIXELS = 64
# In a narrow pane the names give way, down to this, so that the figures stay in sight.
_NARROWEST_NAMES = 220
_PAGE_ROWS = 40
# A fold and a gap in it.
_FOLD_BYTES = 260
_UNBROKEN = "display:inline-block;text-indent:0"

Level = Sequence[int | Group]


class TableCard:
    """Writes the HTML of a table, and later the rows that its live view asks for."""

    def __init__(self, table: Table) -> None:
        self.table = table
        risen, others = table.in_order()
        # Gaps name a level by its place here. The first is kept for the latest search.
        self._levels: list[Level | Group] = [[], risen, table.outline or others]
        if not (table.outline or table.in_full):
            self._levels[2] = Group("", others)
        # The layers that are in sight, and their lines.
        self._layers = list(
            itertools.islice(in_sight(table.outline), None if table.in_full else PAGE)
        )
        self._paid_for: dict[int, str] = {}
        self._columns = table.titled
        self._places: dict[int, int] = {}
        self._room = 0.0
        # Widths come from a sample, since there may be too many rows to write them all.
        numbers = [*risen[:100], *others[:100], *others[:: max(1, len(others) // 200)]]
        self._widths = self._measure([table.items[number] for number in numbers])
        names = f"minmax({min(_NARROWEST_NAMES, self._widths[0])}px,{self._widths[0]}px)"
        headings = [Heading("name", names, is_number=False, sortable=True)]
        for column, width in zip(self._columns, self._widths[1:], strict=True):
            kind = column.kind
            headings.append(
                Heading(column.title, f"{width}px", kind == "number", kind != "picture")
            )
        self._grid = Grid(*headings)
        # A row of text takes the room of the figures, so that its name is as wide as theirs.
        self._only_text = all(item.text for item in table.items)
        figures = 0 if self._only_text else sum(width + _GAP for width in self._widths[1:])
        self._text_tracks = f"{names} minmax({max(0, figures - _GAP)}px,1fr)"

    def _measure(self, items: list[Item]) -> list[int]:
        """Returns the width in pixels of the names and of each column, judging by ``items``."""
        longest = max((len(item.path) for item in items), default=0)
        widths = [_CODE_PIXELS * (max(6, min(_LONGEST_NAME, longest)) + 2)]
        if self.table.outline:
            lengths = [2 * g.depth + len(f"{g.label}  {g.caption}") for g in self._layers]
            widths = [_CODE_PIXELS * (min(_LONGEST_LAYER, max(longest + 16, *lengths)) + 3)]
        layers = list(self._layers)
        for column in self._columns:
            if column.kind == "picture":
                widths.append(PICTURE_PIXELS)
                continue
            texts = [column.text(item) for item in items if not item.text]
            texts += [group_cell(self.table, column, group) for group in layers]
            pixels = _CODE_PIXELS if column.kind == "code" else _DIGIT_PIXELS
            least = max(len(column.title) + 1, 8 if column.merge and not layers else 0)
            # The first also has a group's count of its items.
            if column is self._columns[0] and not layers and len(self.table.items) > PAGE:
                least = max(least, len("10 others") + 1)
            widths.append(pixels * max([least, *map(len, texts)]))
        return [round(width) for width in widths]

    def content(self, most_bytes: float) -> str:
        """Returns the HTML of the card.

        Folded rows are included until ``most_bytes`` is reached.
        """
        table = self.table
        title = tag("b", escape(table.title))
        facts = muted(" · ".join([*table.facts, *table.shared]))
        written = markup.with_code if table.remarks_have_code else escape
        remarks = "".join(
            tag(
                "div",
                tag("span", written(line), "", f"nbt-opens-{table.links[line]}")
                if line in table.links
                else written(line),
            )
            for line in table.remarks
        )
        top = (
            row([title, facts, *markup.pills(table.findings)]) + table.lead + remarks + table.above
        )
        self._room = most_bytes - stored_bytes(top + table.below) - 3000
        if not (table.items or table.outline):
            return top + table.below
        titles = "" if self._only_text else self._grid.titles()
        rows = tag("div", self.usual_rows(), "", "nbt-rows")
        if table.in_full and len(self._layers or table.items) > _MOST_LINES:
            box = f"min-width:min-content;max-height:{_BOX_PIXELS}px"
            rows = tag("div", rows, f"{box};overflow:hidden auto;{markup.SCROLLBARS}")
        rows = titles + rows
        footnote = table.footnote and tag("div", muted(table.footnote), "font-size:12px")
        return top + tag("div", rows, "overflow-x:auto", "nbt-listing") + footnote + table.below

    def usual_rows(self, most_bytes: float | None = None) -> str:
        """Returns the rows as they are before any sorting or filtering."""
        self._room = self._room if most_bytes is None else most_bytes
        risen = self._level(1)
        others = self._level(2)
        most = _MOST_RISEN if others else PAGE
        # A fold takes a line too.
        most += len(risen) == most + 1
        is_whole = self.table.in_full and not self.table.outline
        most = len(risen) if is_whole else most
        # What is in sight is paid for first, so folded rows get only what is left.
        lines = [self._line(each) for each in risen[:most]]
        self._paid_for = {}
        for group in self._layers:
            self._paid_for[id(group)] = self._line(group)
            self._room -= _FOLD_BYTES
        shown = others if self.table.in_full else others[:PAGE]
        rest = [self._line(each) for each in shown]
        trouble = self._fill(1, lines, " with findings")
        if trouble and self.table.outline:
            trouble = tag("div", trouble, f"border-bottom:1px solid {markup.TRACK};padding:2px 0")
        return trouble + self._fill(2, rest, "")

    def search(self, numbers: list[int]) -> str:
        """Returns the first page of the items ``numbers``, and remembers them for later pages."""
        self._levels[0] = numbers
        return self.page(0, 0, PAGE) or tag("div", muted("nothing matches"))

    def has_gap(self, place: int, start: int) -> bool:
        return 0 <= place < len(self._levels) and 0 <= start < len(self._level(place))

    def page(self, place: int, start: int, count: int = _PAGE_ROWS) -> str:
        """Returns ``count`` rows from ``start`` on, of the level that a gap names by ``place``."""
        self._room = 0
        level = self._level(place)
        shown = level[start : start + count]
        rows = [self._unfold(each, self._line(each)) for each in shown]
        return "".join(rows) + self._gap(place, start + len(shown))

    def _level(self, place: int) -> Level:
        level = self._levels[place]
        if isinstance(level, Group):
            folds = self.table.folds
            items = self.table.items
            rows = level.children or (arrange(items, level.numbers) if folds else level.numbers)
            level = self._levels[place] = rows
        return level

    def _fill(self, place: int, lines: list[str], noun: str) -> str:
        """Returns a level's first rows, given as ``lines``, followed by a fold with the rest."""
        level = self._level(place)
        rows = [self._unfold(each, line) for each, line in zip(level, lines, strict=False)]
        if len(level) == len(lines):
            return "".join(rows)
        more = tag(
            "div", f"▸ {self._count(level[len(lines) :]):,} more{noun}", f"{MUTED};font-size:12px"
        )
        return "".join(rows) + markup.fold(more, self._while_room(place, len(lines)))

    def _while_room(self, place: int, start: int) -> str:
        """Returns a level's rows from ``start`` on while there are bytes left, and then a gap."""
        rows = []
        for each in itertools.islice(self._level(place), start, None):
            if self._room < 3000 and id(each) not in self._paid_for:
                break
            rows.append(self._unfold(each, self._line(each)))
        return tag("div", "".join(rows) + self._gap(place, start + len(rows)))

    def _unfold(self, each: int | Group, line: str) -> str:
        if not (isinstance(each, Group) and (each.numbers or each.children)):
            return line
        place = self._places.setdefault(id(each), len(self._levels))
        if place == len(self._levels):
            self._levels.append(each)
        self._room -= 0 if id(each) in self._paid_for else _FOLD_BYTES
        return markup.fold(line, self._while_room(place, 0), is_open=each.is_open)

    @staticmethod
    def _count(level: Level) -> int:
        return sum(
            len(each.numbers) if isinstance(each, Group) and each.caption is None else 1
            for each in level
        )

    def _gap(self, place: int, start: int) -> str:
        rest = self._count(self._level(place)[start:])
        return gap(f"{rest:,} more", (place, start, 0)) if rest else ""

    def _line(self, each: int | Group) -> str:
        if isinstance(each, Group) and id(each) in self._paid_for:
            return self._paid_for[id(each)]
        line = self._group_line(each) if isinstance(each, Group) else self.item_line(each)
        self._room -= stored_bytes(line)
        return line

    @cached_property
    def _risen_paths(self) -> list[str]:
        return [self.table.items[number].path for number in self.table.in_order()[0]]

    def _group_line(self, group: Group) -> str:
        items = [self.table.items[number] for number in group.numbers]
        cells = [
            self._cell(column, group_cell(self.table, column, group)) for column in self._columns
        ]
        pills = [] if group.is_open else [pill(words, "info") for words in hidden_in(items)]
        if group.caption is None:
            label = "▸ " + clip_start(group.label, _LONGEST_NAME)
            name = _name_cell(escape(label), len(label))
            # Its figures would pass for those of all that has its name.
            is_rest = any(path.startswith(f"{group.label}.") for path in self._risen_paths)
            cells[0] = text_cell(f"{len(items):,} {'others' if is_rest else 'items'}", MUTED)
        else:
            name = _layer_name(group, [] if group.is_open else _notes(items) or pills)
            pills = []
        line = self._grid.row([name, *cells])
        return row([line, *pills], "", "center") if pills else line

    @staticmethod
    def _cell(column: Column, text: str) -> str:
        text = text if column.kind == "picture" else escape(markup.minus(text))
        return code_cell(text) if column.kind == "code" else tag("span", text)

    def item_line(self, number: int) -> str:
        """Returns the HTML row of the item ``number``, with its values if they are listed."""
        item = self.table.items[number]
        listing = self.table.listings.get(number)
        captions = [
            each.text(item)
            for each in self.table.columns
            if each.kind == "caption" and not item.text
        ]
        longest = round(self._widths[0] / _CODE_PIXELS) - 2
        is_whole = self.table.in_full and not self.table.outline
        name = _name(item.path, " ".join(captions), len(item.path) + 1 if is_whole else longest)
        pills = [pill(clip(each.message, 90), each.severity) for each in item.findings[:3]]
        leaf = f"nbt-leaf-{number}"
        if not item.text:
            cells = [name, *(self._cell(column, column.text(item)) for column in self._columns)]
            line = (
                row([self._grid.row(cells), *pills], leaf, "center")
                if pills
                else self._grid.row(cells, leaf)
            )
            return line + (
                tag("div", listing.html, f"margin:0 0 8px {self._widths[0] + _GAP}px")
                if listing
                else ""
            )
        columns = f"display:grid;grid-template-columns:{self._text_tracks};gap:0 {_GAP}px"
        columns += ";align-items:baseline"
        if listing:
            columns += "" if listing.is_line else ";margin-bottom:6px"
            # Only the name opens it, so that the numbers can be selected.
            name = tag("span", name, "", leaf)
            note = item.text.removeprefix(listing.text).strip() if listing.is_line else item.text
            items = [listing.html, note and muted(note), *pills]
            words = row(items, element="span" if listing.is_line else "div")
        else:
            text = tag("span", escape(item.text), f"{markup.MONO};overflow-wrap:anywhere")
            words = " ".join([text, *pills])
            words = markup.scrolling(words) if len(item.text) > _LONGEST_TEXT else words
        # Spans keep a value on the line of its name where styles are stripped.
        cell = tag("div" if words.startswith("<div") else "span", words, "min-width:0")
        return tag("div", f" {name} {cell} ", columns)


def _layer_name(group: Group, pills: list[str]) -> str:
    opens = group.numbers or group.children
    marker = "▾ " if group.is_open else "▸ " if opens else "&nbsp; "
    kind, arguments = re.split(r"(?=[(\[])|$", group.caption or "", maxsplit=1)
    words = [
        tag("span", marker, "opacity:.5", "nbt-marker") + escape(group.label),
        tag("b", escape(kind), "font-weight:600") + (muted(arguments) if arguments else ""),
        *(tag("span", each, f"font-family:system-ui,sans-serif;{_UNBROKEN}") for each in pills),
    ]
    # Long arguments wrap, and hang under the name.
    style = f"white-space:normal;line-height:17px;padding:2px 0 2px {14 * group.depth + 28}px"
    return code_cell(" ".join(words), f"{style};text-indent:-28px;word-break:normal")


def _notes(items: Sequence[Item]) -> list[str]:
    """Returns the label of a closed layer: its findings, or that its weight is tied."""
    findings = [each for item in items for each in item.findings]
    if trouble := worst_first([each for each in findings if each.severity != "info"]):
        words = plural(len(trouble), "finding") if trouble[1:] else clip(trouble[0].message, 40)
        return [pill(words, trouble[0].severity)]
    ties = [each for each in findings if each.kind == "tied"]
    return [pill(ties[0].message, "info")] if len(ties) == len(items) == 1 else []


def _name(path: str, caption: str, longest: int) -> str:
    shown = clip_path(path, max(_LONGEST_NAME if not caption else 24, longest - len(caption) - 1))
    # All but the last two parts of a long path are dimmed.
    stem = shown.rsplit(".", 2)[0] + "." if shown.count(".") > 2 else ""
    words = (muted(stem) if stem else "") + escape(shown[len(stem) :])
    words = f"{words} {muted(caption)}" if caption else words
    cell = _name_cell(words, len(f"{shown} {caption}"))
    return cell if shown == path else markup.titled(cell, path)


def _name_cell(content: str, characters: int) -> str:
    may_not_fit = characters * _CODE_PIXELS > _NARROWEST_NAMES
    return code_cell(content, "white-space:normal;overflow-wrap:anywhere" if may_not_fit else "")
