"""Records CUDA's allocator history, without starting CUDA or disturbing a user's own recording."""

from __future__ import annotations

from typing import Any

import torch

from nbtensor.memory.live_frames import live_frame
from nbtensor.memory.snapshot import Snapshot

MOST_EVENTS = 500_000


class CudaHistory:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._wanted = self._started = self._users = False
        self.notes: list[str] = []

    def start(self) -> None:
        self._wanted = True
        # This runs at once if CUDA has started, and otherwise when the user starts it.
        torch.cuda._lazy_call(self._begin)

    def _begin(self) -> None:
        if not self._wanted:
            return
        is_recording = getattr(torch._C, "_cuda_isHistoryEnabled", None)
        if is_recording is None:
            self.notes.append("this torch can't tell if CUDA is being recorded, so it was not")
            return
        try:
            self._users = is_recording()
            if not self._users:
                torch.cuda.memory._record_memory_history(stacks="python", max_entries=MOST_EVENTS)
                self._started = True
        except RuntimeError as error:
            self.notes.append(f"this CUDA allocator can't be recorded: {error}")

    def stop(self) -> Snapshot | None:
        self._wanted = False
        if not (self._started or self._users):
            return None
        if self._users:
            self.notes.append("a recording of your own is running; this is all of it so far")
        try:
            # Stopping erases the trace, so the snapshot comes first.
            snapshot = Snapshot.parse(torch.cuda.memory._snapshot())
        finally:
            if self._started:
                torch.cuda.memory._record_memory_history(enabled=None)
        self._name_cells(snapshot)
        if self._started and any(
            len(each.events) >= MOST_EVENTS for each in snapshot.devices.values()
        ):
            self.notes.append(f"only the last {MOST_EVENTS:,} events of each GPU were kept")
        return snapshot

    def _name_cells(self, snapshot: Snapshot) -> None:
        lists: dict[int, Any] = {}
        for part in snapshot.devices.values():
            blocks = (block for segment in part.segments for block in segment["blocks"])
            lists |= {
                id(each.get("frames")): each.get("frames") for each in (*part.events, *blocks)
            }
        frames = {id(frame): frame for each in lists.values() for frame in each or ()}
        for frame in frames.values():
            frame |= live_frame(
                frame["filename"], frame["line"], frame["name"], self._shell
            ).to_plain()
