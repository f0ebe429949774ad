"""A place in a cell's output whose content can be replaced while the cell runs."""

from __future__ import annotations

from typing import Any


class Slot:
    def __init__(self) -> None:
        self._handle: Any = None

    def __bool__(self) -> bool:
        return self._handle is not None

    def show(self, data: dict[str, Any], metadata: dict[str, Any] | None = None) -> None:
        from IPython.display import display

        if self._handle:
            self._handle.update(data, raw=True, metadata=metadata)
        else:
            self._handle = display(data, raw=True, metadata=metadata, display_id=True)
