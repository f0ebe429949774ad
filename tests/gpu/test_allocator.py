"""Looking leaves the allocator alone, and works when it has nothing left."""

import math
import re

import pytest
import torch
from helpers import Live, bundle, run, selecting, words

import nbtensor

pytestmark = pytest.mark.gpu
MIB = 2**20


def troubles():
    stats = torch.cuda.memory_stats()
    return stats["num_ooms"], stats["num_alloc_retries"]


def masked_scores():
    scores = torch.randn(2, 1500, 1500).masked_fill(torch.ones(1500, 1500).triu(1) > 0, -math.inf)
    scores[1, 700, 3] = math.nan
    return scores


@pytest.mark.parametrize("leave", [0, 30 * MIB, 70 * MIB, 200 * MIB, 400 * MIB])
def test_a_full_device_is_read_and_sees_no_oom(notebook, fill, leave):
    on_cpu = {
        "masked": masked_scores(),
        "integers": torch.randint(-(2**31), 2**31 - 1, (2000, 1500), dtype=torch.int32),
        "weights": torch.randn(3000, 2000).bfloat16(),
    }
    on_gpu = {name: x.cuda() for name, x in on_cpu.items()}
    changed = on_gpu["weights"].clone()
    changed[5, 6] = 99
    fill(leave)
    before = troubles()
    for name, x in on_gpu.items():
        for cut in (lambda t: t, lambda t: t.mT[..., ::3], lambda t: t[..., 7]):
            found, expected = (nbtensor.summarize(cut(t)) for t in (x, on_cpu[name]))
            assert (found.findings, found.stats.argmax) == (
                expected.findings,
                expected.stats.argmax,
            )
    live, whole = Live(notebook, on_gpu["masked"]), selecting([0, 0, 0], [2, 1500, 1500])
    assert "700" in str(live.ask("find", **whole))
    assert live.ask("distribution", **whole, exact=True)
    assert nbtensor.compare(changed, on_gpu["weights"]).first == (5, 6)
    assert troubles() == before


def test_a_limit_on_the_process_is_respected():
    if not hasattr(torch.cuda, "get_per_process_memory_fraction"):
        pytest.skip("this torch does not tell its limit")
    x = torch.randint(2**30, (3000, 2000), dtype=torch.int32).cuda()
    before, total = troubles(), torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + MIB) / total)
    try:
        assert nbtensor.summarize(x).stats.count == x.numel()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert troubles() == before


@pytest.mark.parametrize(
    ("make", "most"),
    [
        (lambda: torch.randn(8192, 4096).bfloat16(), 8 * MIB),
        (lambda: torch.randn(8192, 4096).bfloat16().log(), 128 * MIB),
        (lambda: torch.randint(2**31 - 1, (4096, 4096), dtype=torch.int32), 128 * MIB),
    ],
    ids=["finite", "NaN", "int32"],
)
def test_scratch_is_bounded_and_released(notebook, make, most):
    x = make().cuda()
    before = torch.cuda.memory_allocated()
    Live(notebook, x).tile([5, 6], [6, 7])
    assert torch.cuda.memory_allocated() == before
    assert 0 < torch.cuda.max_memory_allocated() - before <= most


def test_memory_matches_the_allocator_and_allocates_nothing(shell):
    shell.user_ns["x"] = torch.zeros(MIB, device="cuda")
    before = torch.cuda.memory_stats()
    report = nbtensor.memory_summary()
    assert torch.cuda.memory_stats() == before
    assert report.devices["cuda:0"].allocated == torch.cuda.memory_allocated()
    assert report.devices["cuda:0"].peak == torch.cuda.max_memory_allocated()
    assert (report.holders[0].name, report.holders[0].bytes) == ("x", 4 * MIB)


def test_a_recording_has_none_of_our_own_allocations():
    x = torch.randn(4096, 2048).log().cuda()

    def peak(look):
        with nbtensor.record_memory() as report:
            y = x * 2
            look(y)
            del y
        return report.devices["cuda:0"].peak_requested

    assert peak(nbtensor.to_html) == peak(id) >= 2 * x.nbytes


def test_what_an_oom_holds_is_named_and_released(notebook):
    before = torch.cuda.memory_allocated()
    result = run(
        notebook,
        """
        import torch
        def step():
            activations = torch.empty(2**28, dtype=torch.uint8, device="cuda")
            return torch.empty(2**40, dtype=torch.uint8, device="cuda")
        step()
        """,
    )
    assert isinstance(result.error_in_exec, torch.cuda.OutOfMemoryError)
    del result
    live = Live(notebook, nbtensor.memory_summary())
    assert "256 MiB held only by the notebook" in words(live.html)
    assert torch.cuda.memory_allocated() == before + 256 * MIB
    live.ask("release", generation=0, row=int(re.search(r"nbt-release-(\d+)", live.html)[1]))
    assert torch.cuda.memory_allocated() == before


@pytest.mark.parametrize("size", [9, 2**22])
def test_nothing_is_read_while_a_graph_is_captured(notebook, size):
    model, x = torch.nn.ReLU(), torch.ones(size, device="cuda")
    with nbtensor.watch(model), nbtensor.track(model), torch.cuda.graph(torch.cuda.CUDAGraph()):
        y = model(x)
        shown = [bundle(notebook, each)["text/plain"] for each in (y, {"y": y})]
    assert all("a CUDA graph is being captured" in each for each in shown)
    assert nbtensor.summarize(x).stats.max == 1
