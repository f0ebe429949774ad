"""Cards, comparisons and observed training on a CUDA device, each against the plain work."""

import contextlib
import io
from collections.abc import Callable, Iterator
from functools import partial

import torch
import transformers

import nbtensor
from benchmarks.measure import card, ms, print_heading, print_row, seconds

OBSERVERS: dict[str, Callable[[torch.nn.Module], object]] = {
    "`track`": nbtensor.track,
    "`stop=True`": partial(nbtensor.track, stop=True),
    "`watch()`": lambda _: nbtensor.watch(),
    "`watch(model)`": nbtensor.watch,
    "`detect_anomaly`": lambda _: torch.autograd.set_detect_anomaly(True),
    "`record_memory`": lambda _: nbtensor.record_memory(),
}


def scratch_mib(job: Callable[[], object]) -> str:
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    job()
    return f"{(torch.cuda.max_memory_allocated() - before) / 2**20:.0f}"


def tensors() -> Iterator[tuple[str, torch.Tensor]]:
    x = torch.randn(10**5, 10**4, device="cuda")
    yield "10^9 bfloat16", x.bfloat16()
    yield "10^9 float32", x
    yield "10^9 bfloat16, 1% NaN", x.bfloat16().masked_fill(x > 2.326, torch.nan)
    yield "10^8 bfloat16", x[: 10**4].bfloat16()
    yield "512 × 512 float32", x[:512, :512].clone()


def cards() -> None:
    print_heading(torch.cuda.get_device_name(), "card, ms", "× `x.sum()`", "extra MiB")
    for name, x in tensors():
        limit, taken = seconds(lambda x=x: x.sum().item(), partial(card, x), rounds=7, pause=0)
        print_row(name, ms(taken), f"{taken / limit:.0f}", scratch_mib(partial(card, x)))


def comparisons() -> None:
    expected = torch.randn(10**8, device="cuda")
    actual = expected * (1 + 1e-7)
    checks = nbtensor.compare, torch.testing.assert_close
    jobs = [partial(check, actual, expected) for check in checks]
    print_heading("10^8 close values", "ms", "extra MiB")
    for check, job, taken in zip(checks, jobs, seconds(*jobs, rounds=7, pause=0), strict=True):
        print_row(f"`{check.__name__}`", ms(taken), scratch_mib(job))


def observed(name: str, model: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> None:
    optimizer, steps = torch.optim.AdamW(model.train().parameters(), 1e-5), 100

    def train(observe: Callable[[torch.nn.Module], object], steps: int) -> None:
        with contextlib.redirect_stdout(io.StringIO()), observe(model):
            for _ in range(steps):
                optimizer.zero_grad()
                with torch.autocast("cuda", torch.bfloat16):
                    loss = model(**inputs).loss
                loss.backward()
                optimizer.step()
        torch.cuda.synchronize()

    # A track costs most at its start and a recording at its end, so those get more steps.
    counts = [steps, steps, steps, 4, 2, 4, 20]
    scopes = [contextlib.nullcontext, *OBSERVERS.values()]
    jobs = [partial(train, scope, count) for scope, count in zip(scopes, counts, strict=True)]
    times = seconds(*jobs, rounds=1, pause=0)
    plain, *others = (taken / count for taken, count in zip(times, counts, strict=True))
    print_row(name, ms(plain), *(f"{taken / plain:.2f}×" for taken in others))


def training() -> None:
    print_heading("An AdamW step of", "plain, ms", *OBSERVERS)
    with torch.device("cuda"):
        gpt2 = transformers.GPT2LMHeadModel(transformers.GPT2Config())
        tokens = torch.randint(50_000, (8, 1024))
        config = transformers.ResNetConfig(num_labels=1000)
        resnet = transformers.ResNetForImageClassification(config)
        images = {"pixel_values": torch.randn(128, 3, 224, 224), "labels": torch.arange(128)}
    observed("GPT-2, 8 × 1,024", gpt2, {"input_ids": tokens, "labels": tokens})
    observed("ResNet-50, 128 images", resnet, images)


def main() -> None:
    if not torch.cuda.is_available():
        print("There is no CUDA device.")
        return
    torch.manual_seed(0)
    for table in (cards, comparisons, training):
        table()
        print()
