"""Predictions of memory against real runs on a CUDA device, which nothing else may be using."""

import gc
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch

import nbtensor
from benchmarks.measure import print_heading, print_row

MIB = 2**20


def predicted(name: str) -> tuple[int, int, int]:
    from full_size_runs import RUNS

    run, batch = RUNS[name]
    report = nbtensor.predict_memory(run, batch=batch)
    device = report.devices["cuda:0"]
    return device.peak_requested, device.reserved, report.largest_batch


def trains(run: partial[None]) -> bool:
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    try:
        run()
    except torch.cuda.OutOfMemoryError:
        return False
    return True


def measure(name: str, peak: int, reserved: int, largest: int) -> None:
    from full_size_runs import RUNS

    run, batch = RUNS[name]
    assert trains(partial(run, batch))
    real = torch.cuda.memory_stats()["requested_bytes.all.peak"]
    real_reserved = torch.cuda.max_memory_reserved()
    fits = trains(partial(run, largest))
    free, total = torch.cuda.mem_get_info()
    filled = torch.cuda.max_memory_allocated() / total
    context = total - free - torch.cuda.memory_reserved()
    print_row(
        name.replace("_", " "),
        f"{real / MIB:,.0f}",
        f"{peak / real - 1:+.1%}",
        f"{reserved / real_reserved - 1:+.1%}",
        f"{largest:,}",
        f"trains, and fills {filled:.0%}" if fits else "runs out",
        f"{context / MIB:,.0f}",
    )


def main() -> None:
    if not torch.cuda.is_available():
        print("There is no CUDA device.")
        return
    from full_size_runs import RUNS

    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        predictions = list(pool.map(predicted, RUNS))
    titles = ("real peak, MiB", "predicted peak", "predicted reserve", "largest batch")
    print_heading(torch.cuda.get_device_name(), *titles, "that batch", "context, MiB")
    for name, prediction in zip(RUNS, predictions, strict=True):
        measure(name, *prediction)
