import math

import pytest
import torch
from helpers import Live, assert_exact, run_python, scanning

import nbtensor

pytestmark = pytest.mark.gpu
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@pytest.mark.parametrize("dtype", [*FLOATS, torch.bool, torch.uint8, torch.int32, torch.int64])
def test_statistics_are_exact(dtype):
    x = (torch.rand(7, 30, 50, device="cuda") * 100).floor().to(dtype).permute(2, 0, 1)[::2]
    if dtype in FLOATS:
        x[3, 2, 1], x[9, 0, 4] = math.nan, -math.inf
    with scanning(block_values=777):
        summary = nbtensor.summarize(x)
    assert summary.device == "cuda:0"
    assert_exact(summary.stats, x.flatten().tolist(), x.shape)


def test_scratch_is_bounded_and_released(notebook):
    x = torch.randn(20_000, 20_000, device="cuda", dtype=torch.bfloat16)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    live = Live(notebook, x)
    assert float(live.tile([5, 6], [6, 7])["exact"][0]) == pytest.approx(x[5, 6].item())
    assert torch.cuda.memory_allocated() == before
    assert torch.cuda.max_memory_allocated() - before < 256 * 2**20


def test_memory_matches_the_allocator_and_allocates_nothing(shell):
    shell.user_ns["x"] = torch.zeros(2**20, device="cuda")
    before = torch.cuda.memory_stats()
    report = nbtensor.memory_summary()
    assert torch.cuda.memory_stats() == before
    assert report.devices["cuda:0"].allocated == torch.cuda.memory_allocated()
    assert report.devices["cuda:0"].peak == torch.cuda.max_memory_allocated()
    assert (report.holders[0].name, report.holders[0].bytes) == ("x", 4 * 2**20)


def test_looking_at_the_cpu_starts_no_device():
    run_python("""
        import torch, nbtensor
        nbtensor.to_html(torch.ones(99, 99)), nbtensor.memory_summary()
        assert not torch.cuda.is_initialized()
    """)


def test_a_real_oom_is_recorded_diagnosed_and_saved(tmp_path):
    too_much = 2 * torch.cuda.mem_get_info()[1]
    with nbtensor.record_memory() as report:
        kept = torch.ones(2**20, device="cuda")
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty(too_much, dtype=torch.uint8, device="cuda")
    assert not torch._C._cuda_isHistoryEnabled()
    assert report.ooms[0].requested >= too_much
    assert report.devices["cuda:0"].peak_requested >= kept.nbytes
    assert "the request alone" in str(report)
    report.save_snapshot(tmp_path / "oom.pickle")
    assert nbtensor.load_snapshot(tmp_path / "oom.pickle").ooms == report.ooms


@pytest.mark.filterwarnings("ignore:Sparse")
def test_sparse_and_ragged_tensors():
    dense = torch.randn(30, 40, device="cuda").relu()
    assert_exact(
        nbtensor.summarize(dense.to_sparse_csr()).stats, dense.flatten().tolist(), dense.shape
    )
    packed = torch.nn.utils.rnn.pack_sequence([dense[:3], dense[3:]], enforce_sorted=False)
    assert nbtensor.summarize(packed).stats.max == dense.max().item()


def test_a_track_sees_the_loss_and_the_gradients():
    model = torch.nn.Linear(64, 8).cuda()
    with nbtensor.track(model) as t:
        (loss := model(torch.randn(64, 64, device="cuda")).square().mean()).backward()
    assert t.series("loss")[""] == pytest.approx([loss.item()])
    assert t.series("grad_norm")["weight"] == pytest.approx(
        [model.weight.grad.norm().item()], rel=1e-5
    )
