"""The live views that the kernel can answer for, least recently used out first."""

from __future__ import annotations

import itertools
import threading
from collections import OrderedDict

from nbtensor.core.options import listeners, options
from nbtensor.live.protocol import Responder

LARGEST_COPY = 16 * 2**20
# Views that follow a tensor hold only an overview. They keep this room when copies are off.
_ROOM_FOR_OVERVIEWS = 16 * 2**20


class Registry:
    def __init__(self) -> None:
        # Requests arrive on another thread while user code runs.
        self._lock = threading.RLock()
        self._views: OrderedDict[str, tuple[Responder, int, bool]] = OrderedDict()
        self._numbers = itertools.count(1)
        self.nbytes = 0

    @staticmethod
    def has_room_for_copy(nbytes: int) -> bool:
        # Half, so that the copy and its overview are not evicted as they come in.
        return options.cache_bytes > 0 and nbytes <= min(LARGEST_COPY, options.cache_bytes // 2)

    def add(self, responder: Responder, *, holds_copy: bool = False) -> str:
        with self._lock:
            key, nbytes = str(next(self._numbers)), responder.nbytes
            self._views[key] = (responder, nbytes, holds_copy)
            self.nbytes += nbytes
            self.trim()
        return key

    def find(self, key: object) -> Responder | None:
        with self._lock:
            if not isinstance(key, str) or key not in self._views:
                return None
            self._views.move_to_end(key)
            return self._views[key][0]

    def trim(self) -> None:
        with self._lock:
            if options.cache_bytes < _ROOM_FOR_OVERVIEWS:
                copies = [key for key, (_, _, holds_copy) in self._views.items() if holds_copy]
                held = sum(self._views[key][1] for key in copies)
                while held > options.cache_bytes:
                    held -= self._drop(copies.pop(0))
            while self.nbytes > max(options.cache_bytes, _ROOM_FOR_OVERVIEWS):
                self._drop(next(iter(self._views)))

    def clear(self) -> None:
        with self._lock:
            self._views.clear()
            self.nbytes = 0

    def _drop(self, key: str) -> int:
        nbytes = self._views.pop(key)[1]
        self.nbytes -= nbytes
        return nbytes


registry = Registry()
listeners.append(registry.trim)
