"""Timing and memory measurements."""

import statistics
import time
import tracemalloc
from collections.abc import Callable

Job = Callable[[], object]


def seconds(*jobs: Job, rounds: int = 15) -> list[float]:
    """The median time of each job. They take turns, so all meet the same noise."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, taken in zip(jobs, times, strict=True):
            # Idle OpenMP threads spin for a while, and would take a core from the next job.
            time.sleep(0.03)
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]


def extra_mib(job: Job) -> float:
    """The peak of what Python and numpy allocate during a job."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))
