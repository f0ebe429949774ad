"""Where a NaN or an infinity was born, and the words for that."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nbtensor.core.summary import Index

if TYPE_CHECKING:
    from nbtensor.tracing.run import Phase, Place

_NEIGHBOURS = 2


@dataclass(frozen=True)
class Origin:
    """Where the first non-finite value that did harm was born."""

    operator: str
    phase: Phase
    step: int
    module: str | None
    filename: str | None
    line: int | None
    # The text of that line.
    source: str
    # The first non-finite value in the operator's result; for an input, in the input.
    index: Index | None
    message: str
    # The operators that it then went through, and the numbered lines around its own.
    chain: tuple[str, ...] = ()
    context: tuple[str, ...] = ()

    @property
    def spread(self) -> str:
        return f"It spread through {' → '.join(self.chain)}." if self.chain else ""

    def __str__(self) -> str:
        return "\n".join([self.message, *self.context, self.spread]).rstrip("\n")


def place_words(place: Place) -> str:
    operator = f"the derivative of {place.operator}" if place.is_derivative else place.operator
    within = (
        "in the optimizer" if place.phase == "optimizer" else place.module and f"in {place.module}"
    )
    return ", ".join(str(each) for each in (operator, place.site, within) if each)


def origin_at(
    place: Place, index: Index | None, harm: str, reason: str, chain: tuple[str, ...]
) -> Origin:
    site, start = place.site, "It was there before" if place.phase == "input" else "It began in"
    offsets = (
        range(-min(_NEIGHBOURS, site.line - 1), _NEIGHBOURS + 1) if site and site.source() else ()
    )
    context = [
        f"{' ' if offset else '>'} {site.line + offset:4}  {site.source(offset)}"[:160].rstrip()
        for offset in offsets
        if site
    ]
    return Origin(
        place.operator,
        place.phase,
        place.step,
        place.module,
        site.filename if site else None,
        site.line if site else None,
        site.source().strip() if site else "",
        index,
        f"{harm}. {start} {place_words(place)}: {reason}",
        chain,
        tuple(context),
    )
