"""What `record_memory` costs, in time and in the process's memory."""

import gc
from collections.abc import Callable
from functools import partial

import psutil
import torch
from torch import nn
from transformers import GPT2LMHeadModel

import nbtensor
from benchmarks.measure import ms, print_heading, print_row, seconds

Job = Callable[[], object]


def resident() -> float:
    gc.collect()
    return psutil.Process().memory_info().rss / 2**20


def recorded(job: Job) -> nbtensor.MemoryReport:
    with nbtensor.record_memory() as report:
        job()
    return report


def measure(name: str, job: Job, rounds: int, *, memory: bool = False) -> None:
    growth = ["", ""]
    if memory:
        job()
        before = resident()
        report = recorded(job)
        held = resident()
        del report
        growth = [f"{held - before:.0f}", f"{resident() - before:.0f}"]
    plain, taken = seconds(job, partial(recorded, job), rounds=rounds)
    print_row(name, ms(plain), f"{taken / plain:.2f}×", *growth)


def training(model: nn.Module, loss: Callable[[], torch.Tensor], steps: int) -> Job:
    optimizer = torch.optim.Adam(model.parameters(), 1e-5)

    def train() -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            loss().backward()
            optimizer.step()

    return train


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def main() -> None:
    torch.manual_seed(0)
    print_heading("Recording", "plain, ms", "recorded", "MiB with the report", "MiB after it")
    recorded(partial(torch.ones, 1))
    layers = nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)
    mlp, x = nn.Sequential(*layers), torch.randn(32, 64)
    steps = training(mlp, lambda: mlp(x).square().mean(), 3000)
    measure("3,000 Adam steps of a three-layer MLP", steps, 2, memory=True)
    measure("`fibonacci(28)` in pure Python", partial(fibonacci, 28), 5)
    gpt2 = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2").train()
    tokens = torch.randint(50_000, (4, 128))
    step = training(gpt2, lambda: gpt2(tokens, labels=tokens).loss, 1)
    measure("An Adam step of distilgpt2, 4 × 128", step, 5)
