"""The whole card of 10^8 values, against the cost of reading 10^8 float32 once; and of 1,000."""

import time
from collections.abc import Iterator
from functools import partial

import torch

from benchmarks.measure import card, extra_mib, ms, print_heading, print_row, seconds, without_fast
from nbtensor.render.markup import stored_bytes


def cases(x: torch.Tensor) -> Iterator[tuple[str, object]]:
    yield "float32, 10^4 × 10^4", x
    yield "the same in numpy", x.numpy()
    yield "transposed", x.T
    yield "rank 1", x.view(-1)
    yield "rank 4", x.view(10, 10, 1000, 1000)
    yield "channels-last", x.view(100, 100, 100, 100).permute(0, 3, 1, 2)
    yield "10^7 × 10", x.view(-1, 10)
    yield "10 × 10^7", x.view(10, -1)
    yield "mean 1000, std 1", x + 1000
    yield "bfloat16", x.bfloat16()
    yield "float16", x.half()
    yield "int64", (x * 1000).long()
    yield "1% NaN", x.masked_fill(x > 2.326, torch.nan)
    yield "causal mask of -inf", x + torch.full_like(x, -torch.inf).triu(1)
    yield "10^9 float32", x.repeat(10, 1)


def main() -> None:
    torch.manual_seed(0)
    x = torch.randn(10_000, 10_000)
    titles = ("card, ms", "× `x.sum()`", "extra MiB")
    print_heading("10^8 values", *titles, *(f"without `fast`: {each}" for each in titles))
    for name, case in cases(x):
        jobs = partial(card, case), without_fast(partial(card, case))
        limit, *times = seconds(x.sum, *jobs, rounds=9)
        cells = [
            (ms(taken), f"{taken / limit:.1f}", f"{extra_mib(job):.0f}")
            for job, taken in zip(jobs, times, strict=True)
        ]
        print_row(name, *cells[0], *cells[1])
    print()
    listed()


def listed() -> None:
    """The most values that repr prints in full. The targets are 15 ms and 60 KB."""
    print_heading("1,000 values", "card, CPU ms", "KB in a notebook", "`repr`, CPU ms")
    for shape in ((1000,), (25, 40), (500, 2), (10, 10, 10)):
        x = torch.randn(shape)
        kinds = {
            "float32": x,
            "int64": (x * 1e4).long(),
            "numpy float32": x.numpy(),
            "numpy float64": x.double().numpy(),
        }
        for name, case in kinds.items():
            assert "nbt-values" in card(case), "the formatter fell back to repr"
            jobs = partial(card, case), partial(repr, case)
            taken, usual = seconds(*jobs, rounds=31, pause=0, clock=time.process_time)
            size = f"{stored_bytes(card(case)) / 1000:.0f}"
            print_row(f"{name}, {' × '.join(map(str, shape))}", ms(taken), size, ms(usual))
