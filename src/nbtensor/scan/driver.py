"""Threads for one scan. They last only as long as it does, which leaves a fork nothing to break."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

# Each thread has a few blocks of scratch, and more threads only queue for the GIL.
_MOST_THREADS = 4


def allowed_threads() -> int:
    """As many threads as the user's affinity, OMP_NUM_THREADS and torch's setting all allow."""
    affinity = getattr(os, "sched_getaffinity", None)
    allowed = [_MOST_THREADS, len(affinity(0)) if affinity else os.cpu_count() or 1]
    setting = os.environ.get("OMP_NUM_THREADS", "")
    if setting.isdecimal():
        allowed.append(int(setting))
    if torch := sys.modules.get("torch"):
        allowed.append(torch.get_num_threads())
    return max(1, min(allowed))


def in_threads(work: Callable[[threading.Event], None], blocks: int) -> None:
    """Run ``work`` on as many threads as that many blocks deserve. It stops at the event."""
    stop = threading.Event()
    helpers = min(allowed_threads(), blocks // 2) - 1 if blocks >= 4 else 0
    if not helpers:
        work(stop)
        return
    with ThreadPoolExecutor(helpers, "nbtensor-scan") as executor:
        try:
            jobs = [executor.submit(work, stop) for _ in range(helpers)]
            # The calling thread works too, so it is there to take an interrupt.
            work(stop)
        finally:
            stop.set()
    for job in jobs:
        job.result()
