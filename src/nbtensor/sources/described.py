"""An array that is no library's object: a tensor in a file, or one that is decoded from several."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nbtensor.sources.base import Source


class Described:
    def __init__(self, source: Source) -> None:
        self.source = source

    def describe(self) -> Source:
        return self.source


def describe(x: Described) -> Source:
    return x.describe()
