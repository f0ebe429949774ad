"""A watched training step, against a plain one and one under detect_anomaly."""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import torch
from torch import nn
from transformers import GPT2LMHeadModel

import nbtensor
from benchmarks.measure import ms, print_heading, print_row, seconds


def measure(name: str, model: nn.Module, loss: Callable[[], torch.Tensor], steps: int) -> None:
    def run(scope: Callable[[], object]) -> None:
        with scope():
            for _ in range(steps):
                model.zero_grad()
                loss().backward()

    scopes = [
        nullcontext,
        nbtensor.watch,
        partial(nbtensor.watch, model),
        torch.autograd.detect_anomaly,
    ]
    plain, *others = seconds(*(partial(run, scope) for scope in scopes), rounds=5)
    print_row(name, ms(plain / steps), *(f"{taken / plain:.2f}×" for taken in others))


def main() -> None:
    torch.manual_seed(0)
    warnings.filterwarnings("ignore", "Anomaly Detection")
    print_heading("A step of", "plain, ms", "`watch()`", "`watch(model)`", "`detect_anomaly`")
    gpt2 = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2").train()
    tokens = torch.randint(50_000, (4, 128))
    measure("distilgpt2, 4 × 128", gpt2, lambda: gpt2(tokens, labels=tokens).loss, 1)
    layers = nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)
    mlp, x = nn.Sequential(*layers), torch.randn(32, 64)
    measure("a three-layer MLP, 32 × 64", mlp, lambda: mlp(x).square().mean(), 50)
