import math

import pytest
import torch
from helpers import Live, assert_exact, run_python, scanning, selecting
from torch.testing._comparison import default_tolerances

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


def test_complex_values_are_those_of_the_host():
    x = torch.randn(40, 50, dtype=torch.complex64)
    x[3, 4], x[5, 6], x[7, 8] = complex(1, math.nan), complex(-math.inf, 2), complex(1, math.inf)
    with scanning(block_values=777):
        found, expected = (nbtensor.summarize(each) for each in (x.cuda(), x))
    assert found.findings == expected.findings
    assert found.stats.mean == pytest.approx(expected.stats.mean, abs=1e-6)
    assert found.magnitude.argmax == expected.magnitude.argmax


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("spoilt", [False, True])
def test_a_comparison_is_that_of_the_host(dtype, spoilt):
    expected = torch.randn(30, 200, 101).to(dtype)
    noise = torch.randn(expected.shape) * torch.finfo(dtype).eps * (torch.arange(101) > 90)
    actual = (expected * (1 + 9 * noise)).to(dtype)
    actual[4, 5, 99] = math.nan if spoilt else 77
    pairs = (actual.cuda().mT, expected.cuda().mT), (actual.mT, expected.mT)
    found, host = (nbtensor.compare(*pair) for pair in pairs)
    assert found.mismatched == (~torch.isclose(actual, expected, *default_tolerances(dtype))).sum()
    for name in ("mismatched", "first", "worst", "findings", "max_abs", "max_rel", "identical"):
        assert getattr(found, name) == getattr(host, name), name
    assert found.rel_l2 == pytest.approx(host.rel_l2, rel=1e-5)
    assert nbtensor.compare(expected.cuda(), expected.cuda()).identical
    assert nbtensor.compare(expected.cuda(), expected).ok


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.int32])
def test_searches_and_distributions_are_those_of_the_host(notebook, dtype):
    x = (torch.randn(700, 300) * 100).to(dtype)
    if dtype.is_floating_point:
        x[600, 7], x[20, 9] = math.nan, -math.inf
    requests = [
        ("find", {"backwards": True}),
        ("find", {"threshold": 400}),
        ("largest", {"most": 10}),
    ]
    whole = selecting([0, 0], [700, 300])
    with nbtensor.options(cache_bytes=0), scanning(block_values=20_000):
        on_gpu = x.cuda()
        found, host = Live(notebook, on_gpu), Live(notebook, x)
        for method, more in [*requests, ("distribution", {"exact": True})]:
            assert found.ask(method, **whole, **more) == host.ask(method, **whole, **more)


def test_a_table_has_the_findings_of_the_host():
    tensors = {"small": torch.randn(9), "large": torch.randn(2000, 900), "ids": torch.arange(5)}
    tensors["large"][3, 4] = tensors["small"][2] = math.nan
    found = nbtensor.summarize({name: x.cuda() for name, x in tensors.items()})
    for name, summary in nbtensor.summarize(tensors).items():
        assert (found[name].findings, found[name].stats.max) == (
            summary.findings,
            summary.stats.max,
        )


def test_ranks_exchange_their_statistics_on_the_tensors_own_device(monkeypatch):
    if torch.cuda.device_count() < 2:
        pytest.skip("it needs two devices")
    devices = []
    replaced = {
        "is_initialized": lambda: True,
        "get_rank": lambda: 0,
        "get_world_size": lambda *_: 1,
        "get_backend_config": lambda _: "cuda:nccl",
        "all_reduce": lambda x, *_: devices.append(x.device),
        "all_gather": lambda texts, x, _: texts[0].copy_(x),
    }
    for name, function in replaced.items():
        monkeypatch.setattr(torch.distributed, name, function)
    x = torch.ones(5, device="cuda:1")
    assert nbtensor.summarize(x, across_ranks=True).stats.count == 5
    assert devices == [x.device]


def test_looking_at_the_cpu_starts_no_device():
    run_python("""
        import torch, nbtensor
        nbtensor.to_html(torch.ones(99, 99)), nbtensor.memory_summary()
        assert not torch.cuda.is_initialized()
    """)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_sparse_and_ragged_tensors():
    dense = torch.randn(30, 40, device="cuda").relu()
    assert_exact(
        nbtensor.summarize(dense.cpu().to_sparse_csr().cuda()).stats,
        dense.flatten().tolist(),
        dense.shape,
    )
    packed = torch.nn.utils.rnn.pack_sequence([dense[:3], dense[3:]], enforce_sorted=False)
    assert nbtensor.summarize(packed).stats.max == dense.max().item()
