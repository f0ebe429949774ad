"""What a device is asked to do, in launches, waits and bytes."""

import math

import pytest
import torch
from cuda_standin import counting
from helpers import Live, bundle, selecting

import nbtensor

pytestmark = [pytest.mark.gpu, pytest.mark.standin]
VALUES = 2**24
FINITE = {
    "normal": lambda: torch.randn(4096, 4096),
    "ragged cells": lambda: torch.randn(4099, 4091),
    "rank 1": lambda: torch.randn(VALUES),
    "rank 4": lambda: torch.randn(4, 16, 512, 512),
    "transposed": lambda: torch.randn(4096, 4096).T,
    "near 1": lambda: 1 + torch.randn(4096, 4096) / 100,
    "after a relu": lambda: torch.randn(4096, 4096).relu(),
    "a mask": lambda: torch.full((4096, 4096), torch.finfo(torch.bfloat16).min).triu(1),
    "several blocks": lambda: torch.randn(3 * 4096, 4096),
}


@pytest.mark.parametrize("name", FINITE)
def test_a_card_of_finite_bfloat16_is_lean(name):
    x = FINITE[name]().bfloat16().cuda()
    with counting() as asked:
        nbtensor.to_html(x)
    assert x.nbytes <= asked.bytes_touched <= 8 * x.nbytes
    assert 0 < asked.launches <= 40 * math.ceil(x.numel() / VALUES)
    assert asked.bytes_to_host < x.nbytes / 20


def test_only_the_block_with_a_nan_is_masked():
    x = torch.randn(4 * 4096, 4096).bfloat16().cuda()
    with counting() as finite:
        nbtensor.summarize(x)
    x[5, 6] = math.nan
    with counting() as with_nan:
        assert nbtensor.summarize(x).stats.first_nonfinite == (5, 6)
    assert with_nan.bytes_touched - finite.bytes_touched < 20 * x.nbytes / 4


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int64, torch.complex64])
def test_a_small_tensor_costs_one_copy_and_one_wait(notebook, dtype):
    x = torch.randn(24, 32).to(dtype).cuda().T
    with counting() as asked:
        Live(notebook, x).tile([0, 0], [9, 9])
    assert (asked.launches, asked.copies_to_host, asked.waits) == (0, 1, 1)


def test_a_table_of_many_small_tensors_costs_a_few_waits(notebook):
    tensors = {f"w{n}": torch.randn(20, n + 1).cuda() for n in range(200)}
    tensors |= {f"step{n}": torch.ones(n + 1) for n in range(20)}
    with counting() as asked, nbtensor.options(time_budget=None):
        bundle(notebook, tensors)
    assert asked.launches == 0
    assert 0 < asked.waits <= 3


def test_complex_values_stay_on_the_device():
    x = torch.randn(2048, 2048, dtype=torch.complex64).cuda()
    with counting() as asked:
        nbtensor.to_html(x)
    assert asked.bytes_to_host < x.nbytes / 4


def test_a_comparison_is_reduced_on_the_device():
    expected = torch.randn(4096, 2048).cuda()
    actual = expected.clone()
    actual[7, 9] = 50
    with counting() as asked:
        assert "[7, 9]" in nbtensor.compare(actual, expected)._repr_mimebundle_()["text/html"]
    assert asked.bytes_to_host < expected.nbytes / 4


def test_searches_and_distributions_are_reduced_on_the_device(notebook):
    x = torch.randn(4096, 4096).bfloat16().cuda()
    x[4000, 7] = math.nan
    live, whole = Live(notebook, x), selecting([0, 0], [4096, 4096])
    for method, more in (
        ("find", {}),
        ("largest", {"most": 10}),
        ("distribution", {"exact": True}),
    ):
        with counting() as asked:
            assert live.ask(method, **whole, **more)
        assert asked.launches
        assert asked.bytes_to_host < x.nbytes / 8, method


def test_a_watched_step_adds_one_launch_to_an_operator_and_waits_seldom():
    layers = (each for _ in range(6) for each in (torch.nn.Linear(32, 32), torch.nn.ReLU()))
    model, x = torch.nn.Sequential(*layers).cuda(), torch.randn(8, 32).cuda()
    with counting() as plain:
        model(x).square().mean().backward()
    model.zero_grad()
    with counting() as watched, nbtensor.watch():
        model(x).square().mean().backward()
    assert plain.launches < watched.launches <= 2 * plain.launches + 3
    assert watched.waits <= 3
