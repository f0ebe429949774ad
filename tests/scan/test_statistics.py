import math
import pickle
from collections import Counter
from dataclasses import FrozenInstanceError
from fractions import Fraction
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
import torch
from helpers import REDUCERS, assert_exact, assert_moments, exact_moments, scanning
from hypothesis import given
from hypothesis import strategies as st
from strategies import strided

from nbtensor import summarize
from nbtensor.scan.dense import Scan
from nbtensor.scan.reducers import device
from nbtensor.scan.tile import NAN, UNREAD
from nbtensor.sources import describe

every_reducer = pytest.mark.parametrize("reducer", REDUCERS)
on_the_cpu = pytest.mark.parametrize("reducer", ["numpy", "fused"])


@on_the_cpu
@given(x=strided(flips=True), block_values=st.integers(1, 200), swap=st.booleans())
def test_numpy_arrays_match_exact_arithmetic(reducer, x, block_values, swap):
    x = x.astype(x.dtype.newbyteorder()) if swap else x
    with scanning(block_values=block_values, reducer=reducer):
        assert_exact(summarize(x).stats, x.ravel().tolist(), x.shape)


@every_reducer
@given(x=strided(), block_values=st.integers(2, 200), bfloat=st.booleans())
def test_tensors_match_exact_arithmetic(reducer, x, block_values, bfloat):
    t = torch.from_numpy(x)
    t = t.view(torch.bfloat16) if bfloat and t.dtype == torch.float16 else t
    flat = np.array(t.tolist(), object).ravel().tolist()
    with scanning(block_values=block_values, reducer=reducer):
        assert_exact(summarize(t).stats, flat, x.shape)


@every_reducer
@given(x=strided(["f4", "i2"], min_side=2), block_values=st.integers(1, 60), data=st.data())
def test_every_cell_of_a_tile_holds_the_extremes_of_its_values(reducer, x, block_values, data):
    with scanning(block_values=block_values, reducer=reducer):
        values = describe(torch.from_numpy(x)).values
        pool = tuple(data.draw(st.integers(1, size + 1)) for size in values.shape)
        tile = Scan(values, pool, stats=False).run().tile()
    x = x.reshape(values.shape)
    for cell in np.ndindex(tile.low.shape):
        part = x[tuple(slice(at * p, (at + 1) * p) for at, p in zip(cell, pool, strict=True))]
        finite = part[np.isfinite(part)]
        assert tile.filled[cell] == bool(finite.size)
        assert bool(tile.flags[cell]) == (finite.size < part.size)
        assert bool(tile.flags[cell] & NAN) == np.isnan(part).any()
        if finite.size:
            assert (tile.low[cell], tile.high[cell]) == (finite.min(), finite.max())


@pytest.mark.parametrize(
    ("shape", "pool"),
    [((30011, 3), (7001, 1)), ((3, 90001), (2, 313)), ((701, 300), (50, 7)), ((200003,), (5,))],
)
@on_the_cpu
def test_long_runs_pool_as_torch_pools_them(shape, pool, reducer):
    x = torch.randn(shape)
    pooling = getattr(torch.nn.functional, f"max_pool{len(shape)}d")
    with scanning(reducer=reducer):
        tile = Scan(describe(x).values, pool).run().tile()
    assert np.array_equal(tile.high, pooling(x[None], pool, ceil_mode=True)[0])
    assert np.array_equal(tile.low, -pooling(-x[None], pool, ceil_mode=True)[0])


@given(st.integers(1, 40), st.integers(1, 30), st.permutations(range(3)))
def test_a_stopped_scan_knows_exactly_what_it_has_not_read(block_values, steps, order):
    x = np.ones((5, 6, 7), "f4").transpose(order)
    with scanning(block_values=block_values):
        scan = Scan(describe(x).values, (1, 1, 1))
    for _ in range(steps):
        scan.run(0)
    tile = scan.tile()
    assert scan.tally().count + scan.unread == x.size
    assert np.array_equal(tile.flags == UNREAD, ~tile.filled)
    assert scan.run().tally().count == x.size


HARD_CASES = {
    "dropout mask": ("f4", [0, 1 / 0.9], [0.1, 0.9]),
    "two values": ("f4", [0.1, 0.7], [0.5, 0.5]),
    "two signs": ("f4", [-0.3, 1.1], [0.3, 0.7]),
    "rare zeros": ("f4", [0, 0.7], [1e-5, 1 - 1e-5]),
    "large mean": ("f4", [1e6 - 0.125, 1e6, 1e6 + 0.0625], [0.2, 0.5, 0.3]),
    "one ulp, rarely": (
        "f4",
        [0.1, np.nextafter(np.float32(0.1), np.float32(1))],
        [1 - 2e-6, 2e-6],
    ),
    "dropout": ("f4", [0, 1 / 0.9], [0.1, 0.9]),
    "heavy dropout": ("f4", [0, 1 / 0.79], [0.21, 0.79]),
    "one ulp of float64": ("f8", [1e16, 1e16 + 2], [0.7, 0.3]),
    "float32 squares overflow": ("f4", [-3.4e38, 1, 3.4e38], [0.5, 0.3, 0.2]),
    "float64 squares overflow": ("f8", [-1.7e308, 1.2e308], [0.1, 0.9]),
    "squares underflow": ("f4", [1e-25, -3e-25], [0.5, 0.5]),
    "subnormal": ("f4", [1e-45, 4e-45], [0.5, 0.5]),
    "subnormal float64": ("f8", [5e-324, 1e-320], [0.5, 0.5]),
    "large mean with NaN": ("f4", [1000.5, 1000.75, math.nan], [0.5, 0.4, 0.1]),
    "beyond 2**53": ("i8", [2**62 + 1, 2**62 + 2], [0.5, 0.5]),
    "whole int64 range": ("i8", [-(2**63), 2**63 - 1], [1e-5, 1 - 1e-5]),
    "float16 sum overflows": ("f2", [60000, 65504], [0.5, 0.5]),
    "bool": ("?", [False, True], [0.01, 0.99]),
}


@every_reducer
@pytest.mark.parametrize("name", HARD_CASES)
def test_mean_and_std_are_accurate_on_large_hard_data(name, reducer):
    dtype, choices, odds = HARD_CASES[name]
    choices = np.array(choices, dtype)
    picks = np.random.default_rng(0).choice(len(odds), 3_500_000, p=odds)
    counted = zip(choices.tolist(), np.bincount(picks).tolist(), strict=True)
    with scanning(reducer=reducer):
        stats = summarize(torch.from_numpy(choices[picks].reshape(1750, 2000))).stats
    assert stats.std > 0
    assert_moments(stats, *exact_moments(Counter({v: n for v, n in counted if v == v})))


@every_reducer
@pytest.mark.parametrize("value", [0.1, -3e38, 1e-42])
def test_constant_data_has_no_spread(value, reducer):
    x = torch.full((2000, 2500), value)
    with scanning(reducer=reducer):
        stats = summarize(x).stats
    assert (stats.mean, stats.std) == (x[0, 0].item(), 0)


def test_ties_go_to_the_first_index_in_row_major_order_whatever_the_memory_order():
    x = torch.zeros(3000, 3000).T
    x[2000, 5] = x[7, 2999] = 1
    x[2500, 0] = x[9, 2998] = math.nan
    stats = summarize(x).stats
    assert (stats.argmax, stats.argmin, stats.first_nonfinite) == ((7, 2999), (0, 0), (9, 2998))


def test_a_broadcast_axis_is_read_once():
    row = torch.arange(10**6) % 7.0
    stats = summarize(row.expand(10**6, 10**6)).stats
    assert (stats.count, stats.zeros) == (10**12, int((row == 0).sum()) * 10**6)


def test_numpy_bfloat16_and_scalars():
    x = np.array([1.5, -2.25, math.inf]).astype(ml_dtypes.bfloat16)
    assert_exact(summarize(x).stats, [1.5, -2.25, math.inf], (3,))
    assert summarize(np.float32(2.5)).stats.max == 2.5


def test_a_summary_is_frozen_and_picklable():
    summary = summarize(torch.tensor([[1.0, math.nan]]))
    assert (summary.shape, summary.dtype) == ((1, 2), "float32")
    assert (summary.device, summary.layout, summary.lod) == ("cpu", "strided", None)
    assert pickle.loads(pickle.dumps(summary)) == summary
    with pytest.raises(FrozenInstanceError):
        summary.dtype = "int8"


@pytest.mark.parametrize(
    "error", [torch.cuda.OutOfMemoryError("no room"), RuntimeError("CUDA error: out of memory")]
)
def test_the_host_takes_over_if_what_was_free_has_been_taken(monkeypatch, error):
    refusal = mock.Mock(side_effect=error)
    monkeypatch.setattr(device, "_extremes", refusal)
    x = torch.ones(3000, 1000)
    x[2999, 5] = 7
    with scanning(on_device=True):
        stats = summarize(x).stats
    assert (stats.count, stats.argmax, refusal.call_count) == (x.numel(), (2999, 5), 1)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("mean", [0, 2, 9, 60, 3000])
@pytest.mark.parametrize("holes", [False, True])
def test_a_device_sums_accurately_at_any_distance_from_zero(dtype, mean, holes):
    x = (torch.randn(700, 701) + mean).to(dtype)
    x[0, :2] = torch.tensor([0, math.nan if holes else 1])
    with scanning(on_device=True):
        stats = summarize(x).stats
    finite = x[x.isfinite()].double()
    assert_moments(stats, Fraction(finite.mean().item()), Fraction(finite.std(correction=0).item()))


@pytest.mark.parametrize("flush", [False, True])
def test_every_finite_float16_is_widened_exactly(flush):
    every = np.arange(2**16, dtype="u2").view("f2")
    finite = every[np.isfinite(every)]
    wanted = finite.astype("f4").tobytes()
    torch.set_flush_denormal(flush)
    try:
        assert describe(finite).values.read_all().tobytes() == wanted
    finally:
        torch.set_flush_denormal(False)


def test_signalling_nans_hide_no_extreme():
    x = np.random.default_rng(0).normal(size=(700, 701)).astype("f4")
    x.view("u4")[1::2] = x.view("u4")[:, 1::2] = 0x7F800001
    stats, finite = summarize(x).stats, x[::2, ::2]
    assert (stats.min, stats.max, stats.nan) == (finite.min(), finite.max(), x.size - finite.size)
