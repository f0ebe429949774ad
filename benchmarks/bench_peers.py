"""One tensor, shown by each of the tools that people use for that."""

from collections.abc import Callable
from functools import partial

import lovely_numpy
import lovely_tensors
import torch

from benchmarks.measure import card, extra_mib, ms, print_heading, print_row, seconds
from benchmarks.measure import treescope_html as treescope

TOOLS: dict[str, Callable[[torch.Tensor], str]] = {
    "nbtensor": card,
    "`x.sum()`": lambda x: x.sum() and "",
    "`repr`": repr,
    "treescope": treescope,
    "lovely-tensors": lambda x: str(lovely_tensors.lovely(x)),
    "lovely-numpy": lambda x: str(lovely_numpy.lo(x.numpy())),
}
SHAPES = {
    "scalar": (),
    "4 × 6": (4, 6),
    "8 × 8": (8, 8),
    "512 × 512": (512, 512),
    "10^4 × 10^4": (10**4, 10**4),
}


def main() -> None:
    torch.manual_seed(0)
    print_heading("ms / extra MiB / KB of output", *TOOLS)
    for name, shape in SHAPES.items():
        x = torch.randn(shape)
        jobs = [partial(tool, x) for tool in TOOLS.values()]
        if x.numel() > 10**6:
            times = seconds(*jobs, rounds=5)
        else:
            # Each in a run of its own, as in a loop that displays: a pause would empty the caches.
            times = [seconds(job, rounds=200, pause=0)[0] for job in jobs]
        pairs = zip(jobs, times, strict=True)
        print_row(name, *(f"{ms(t)} / {extra_mib(j):.0f} / {len(j()) / 1e3:.1f}" for j, t in pairs))
