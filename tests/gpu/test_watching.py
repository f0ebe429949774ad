"""A watch and a track among streams, graphs and freed storages."""

import math

import pytest
import torch
from cuda_standin import counting
from torch import nn

import nbtensor
from nbtensor.training.reductions import read_output

pytestmark = pytest.mark.gpu


def test_a_capture_after_a_warm_up_is_not_spoilt_and_is_no_all_clear():
    model, x = nn.ReLU(), torch.ones(9, device="cuda")
    with nbtensor.watch(model) as w:
        warm = model(x) + 1
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            model(warm)
    assert w.unchecked == ("The operators in a CUDA graph were not checked.",)
    assert not w.ok


def test_a_track_says_that_a_graph_hides_its_steps():
    model, x = nn.PReLU().cuda(), torch.ones(9, device="cuda")
    with nbtensor.track(model) as t, torch.cuda.graph(torch.cuda.CUDAGraph()):
        model(x)
    assert "The steps in a CUDA graph were not checked." in t.unchecked


def test_a_block_may_end_within_a_capture():
    x, graph = torch.ones(9, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        with nbtensor.watch() as w:
            warm = x + 1
            graph.capture_begin()
        warm.add_(1)
        graph.capture_end()
    assert not w.ok


@pytest.mark.standin
def test_the_checks_wait_for_a_side_stream():
    x, waits = torch.ones(9, device="cuda"), []
    for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
        with counting() as asked, nbtensor.watch(), torch.cuda.stream(stream):
            x.exp()
        waits.append(asked.waits)
    assert waits == [1, 2]


def test_a_nan_on_a_side_stream_has_its_origin():
    x, side = torch.zeros(2**20, device="cuda"), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with nbtensor.watch() as w, torch.cuda.stream(side):
        kept = x.log().sum()
    assert (w.origin.operator, kept.item()) == ("log", -math.inf)


def test_a_storage_that_is_freed_before_its_check_is_not_read():
    weight, source = torch.ones(2**20, device="cuda"), torch.full((2**20,), math.nan).cuda()
    with nbtensor.watch() as w:
        total = weight.copy_(source).sum()
        weight.untyped_storage().resize_(0)
        total.item()
    assert "an input was freed" in w.origin.message


def test_a_division_by_zero_is_named_among_a_scalers_overflows():
    model, scaler = nn.Linear(8, 8).cuda(), torch.amp.GradScaler(init_scale=2.0**20)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with nbtensor.watch(model) as w:
        for step in range(4):
            mask = torch.ones(4, 1)
            mask[3] = step != 2
            optimizer.zero_grad()
            with torch.autocast("cuda"):
                y = model(torch.randn(4, 8, device="cuda")).float()
            scaler.scale(((y.square() + 1) * mask.cuda()).sqrt().sum()).backward()
            scaler.step(optimizer)
            scaler.update()
    assert (w.origin.operator, w.origin.step, w.origin.sample) == ("sqrt", 2, 3)


def scratch_of(work):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return torch.cuda.max_memory_allocated() - before


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_reading_an_output_takes_one_copy_of_scratch(dtype):
    x = torch.ones(2048, 2048, dtype=dtype)
    x[5, :3] = torch.tensor([math.nan, math.inf, -math.inf])
    x = x.cuda()
    assert read_output(x, -1).nonfinite.item() == 3
    # torch's own reduction across rows has a buffer, whose size depends on the device.
    assert scratch_of(lambda: read_output(x, -1)) < 1.1 * x.nbytes + scratch_of(lambda: x.amax(0))
