"""A table as HTML. What has no room in the card is left as a gap, which the live view fills."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from nbtensor.core.numbers import clip, clip_start
from nbtensor.render import markup
from nbtensor.render.grid import MUTED, Grid, Heading, code_cell, gap, number_cell, text_cell
from nbtensor.render.markup import escape, muted, pill, row, stored_bytes, tag
from nbtensor.render.table import PAGE, Group, Item, Table, arrange, hidden_in

_MOST_RISEN = 6
_LONGEST_NAME = 42
_CODE_PIXELS, _DIGIT_PIXELS, _GAP, PICTURE_PIXELS = 7.3, 7.8, 12, 64
_PAGE_ROWS = 40

Level = Sequence[int | Group]


class TableCard:
    def __init__(self, table: Table) -> None:
        self.table = table
        risen, others = table.in_order()
        # Gaps name a level by its place here. The first is kept for the latest search.
        self._levels: list[Level | Group] = [[], risen, Group("", others)]
        self._places: dict[int, int] = {}
        self._room = 0.0
        # Widths come from a sample, since there may be too many rows to write them all.
        numbers = [*risen[:100], *others[:100], *others[:: max(1, len(others) // 200)]]
        self._widths = self._measure([table.items[number] for number in numbers])
        headings = [Heading("name", f"{self._widths[0]}px", is_number=False, sortable=True)]
        for column, width in zip(table.columns, self._widths[1:], strict=True):
            kind = column.kind
            headings.append(
                Heading(column.title, f"{width}px", kind == "number", kind != "picture")
            )
        self._grid = Grid(*headings)

    def _measure(self, items: list[Item]) -> list[int]:
        longest = max((len(item.path) for item in items), default=0)
        widths = [_CODE_PIXELS * (max(6, min(_LONGEST_NAME, longest)) + 2)]
        for column in self.table.columns:
            if column.kind == "picture":
                widths.append(PICTURE_PIXELS)
                continue
            texts = [column.text(item) for item in items if not item.text]
            pixels = _CODE_PIXELS if column.kind == "code" else _DIGIT_PIXELS
            least = max(len(column.title) + 1, (8 if column.merge else 0))
            widths.append(pixels * max([least, *map(len, texts)]))
        return [round(width) for width in widths]

    def content(self, most_bytes: float) -> str:
        table = self.table
        title, facts = tag("b", escape(table.title)), muted(" · ".join(table.facts))
        remarks = "".join(tag("div", escape(line)) for line in table.remarks)
        top = row([title, facts, *markup.pills(table.findings)]) + remarks + table.above
        self._room = most_bytes - stored_bytes(top + table.below) - 3000
        if not table.items:
            return top + table.below
        rows = self._grid.titles() + tag("div", self.usual_rows(), "", "nbt-rows")
        return top + tag("div", rows, "overflow-x:auto", "nbt-listing") + table.below

    def usual_rows(self, most_bytes: float | None = None) -> str:
        self._room = self._room if most_bytes is None else most_bytes
        risen, others = self._level(1), self._level(2)
        in_sight = _MOST_RISEN if others else PAGE
        # A fold takes a line too.
        in_sight += len(risen) == in_sight + 1
        # What is in sight is paid for first, so folded rows get only what is left.
        lines = [[self._line(each) for each in part] for part in (risen[:in_sight], others[:PAGE])]
        return self._fill(1, lines[0], " with findings") + self._fill(2, lines[1], "")

    def search(self, numbers: list[int]) -> str:
        self._levels[0] = numbers
        return self.page(0, 0, PAGE) or tag("div", muted("nothing matches"))

    def has_gap(self, place: int, start: int) -> bool:
        return 0 <= place < len(self._levels) and 0 <= start < len(self._level(place))

    def page(self, place: int, start: int, count: int = _PAGE_ROWS) -> str:
        self._room = 0
        level = self._level(place)
        shown = level[start : start + count]
        rows = [self._unfold(each, self._line(each)) for each in shown]
        return "".join(rows) + self._gap(place, start + len(shown))

    def _level(self, place: int) -> Level:
        level = self._levels[place]
        if isinstance(level, Group):
            folds, items = self.table.folds, self.table.items
            level = self._levels[place] = arrange(items, level.numbers) if folds else level.numbers
        return level

    def _fill(self, place: int, lines: list[str], noun: str) -> str:
        """A level whose first ``lines`` are written, with the rest of it in a fold."""
        level = self._level(place)
        rows = [self._unfold(each, line) for each, line in zip(level, lines, strict=False)]
        if len(level) == len(lines):
            return "".join(rows)
        more = tag(
            "div", f"▸ {self._count(level[len(lines) :]):,} more{noun}", f"{MUTED};font-size:12px"
        )
        return "".join(rows) + markup.fold(more, self._while_room(place, len(lines)))

    def _while_room(self, place: int, start: int) -> str:
        rows = []
        for each in itertools.islice(self._level(place), start, None):
            if self._room < 3000:
                break
            rows.append(self._unfold(each, self._line(each)))
        return tag("div", "".join(rows) + self._gap(place, start + len(rows)))

    def _unfold(self, each: int | Group, line: str) -> str:
        if not isinstance(each, Group):
            return line
        place = self._places.setdefault(id(each), len(self._levels))
        if place == len(self._levels):
            self._levels.append(each)
        # The fold and a gap in it.
        self._room -= 260
        return markup.fold(line, self._while_room(place, 0))

    @staticmethod
    def _count(level: Level) -> int:
        return sum(len(each.numbers) if isinstance(each, Group) else 1 for each in level)

    def _gap(self, place: int, start: int) -> str:
        rest = self._count(self._level(place)[start:])
        return gap(f"{rest:,} more", (place, start, 0)) if rest else ""

    def _line(self, each: int | Group) -> str:
        line = self._group_line(each) if isinstance(each, Group) else self.item_line(each)
        self._room -= stored_bytes(line)
        return line

    def _group_line(self, group: Group) -> str:
        items = [self.table.items[number] for number in group.numbers]
        cells = [code_cell("▸ " + escape(clip_start(group.label, _LONGEST_NAME)))]
        for at, column in enumerate(self.table.columns):
            values = (column.value(item) for item in items if not item.text) if column.merge else ()
            known = [value for value in values if value is not None]
            text = column.write(column.merge(known)) if known and column.merge else ""
            cells.append(number_cell(text) if at else text_cell(f"{len(items):,} items", MUTED))
        line = self._grid.row(cells)
        pills = [pill(words, "info") for words in hidden_in(items)]
        return row([line, *pills], "", "center") if pills else line

    def item_line(self, number: int) -> str:
        item = self.table.items[number]
        name = _name(item.path)
        pills = [pill(clip(each.message, 90), each.severity) for each in item.findings[:3]]
        if item.text:
            text = tag("span", escape(item.text), f"{markup.MONO};overflow-wrap:anywhere")
            columns = f"display:grid;grid-template-columns:{self._widths[0]}px auto;gap:0 {_GAP}px"
            return tag("div", f"{name} {tag('span', ' '.join([text, *pills]))}", columns)
        cells = [name]
        for column in self.table.columns:
            text = column.text(item)
            text = text if column.kind == "picture" else escape(markup.minus(text))
            cells.append(code_cell(text) if column.kind == "code" else tag("span", text))
        if not pills:
            return self._grid.row(cells, f"nbt-leaf-{number}")
        return row([self._grid.row(cells), *pills], f"nbt-leaf-{number}", "center")


def _name(path: str) -> str:
    shown = clip_start(path, _LONGEST_NAME)
    # All but the last two parts of a long path are dimmed.
    stem = shown.rsplit(".", 2)[0] + "." if shown.count(".") > 2 else ""
    cell = code_cell((muted(stem) if stem else "") + escape(shown[len(stem) :]))
    return cell if shown == path else markup.titled(cell, path)
