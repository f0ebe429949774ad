import copy
import json
import math
import re
import tracemalloc
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
import torch
from helpers import REDUCERS, Live, bundle, saved_size, scanning, soup, unpacked, words
from hypothesis import given
from hypothesis import strategies as st

import nbtensor
from nbtensor import compare
from nbtensor.scan.queries import differences

DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int32, torch.uint8]
SPECIAL = [0.0, 1.0, -1.0, 1e-5, 250.0, 6e4, math.inf, -math.inf, math.nan]


def torch_passes(a, b, **tolerance):
    try:
        torch.testing.assert_close(a, b, check_dtype=False, check_device=False, **tolerance)
    except AssertionError:
        return False
    return True


def causes(a, b, **tolerance):
    return [each.title for each in compare(a, b).findings if each.kind != "mismatch"]


@st.composite
def near_pairs(draw):
    """Values with errors on both sides of some dtype's tolerance."""
    base = draw(st.lists(st.sampled_from(SPECIAL) | st.floats(-100, 100), min_size=6, max_size=6))
    b = torch.tensor(base, dtype=torch.float64)
    scale = draw(st.sampled_from([0, 1e-7, 1.3e-6, 1e-5, 1e-3, 1.6e-2, 1]))
    noise = torch.tensor(draw(st.lists(st.floats(-1.5, 1.5), min_size=6, max_size=6)))
    a = torch.where(b.isfinite(), b + noise * scale * (b.abs() if draw(st.booleans()) else 1), b)
    pair = []
    for x in (a, b):
        dtype = draw(st.sampled_from(DTYPES))
        x = x if dtype.is_floating_point else x.nan_to_num(0, 0, 0).clamp(0, 255)
        x = x.to(dtype).reshape(2, 3)
        pair.append(x.T.contiguous().T if draw(st.booleans()) else x)
    return pair


@pytest.mark.parametrize("reducer", REDUCERS)
@given(near_pairs(), st.booleans(), st.sampled_from([{}, {}, {"rtol": 0.01, "atol": 0.5}]))
def test_every_verdict_is_that_of_torch(reducer, pair, equal_nan, tolerance):
    (a, b), rule = pair, {**tolerance, "equal_nan": equal_nan}
    failing = [at for at in np.ndindex(2, 3) if not torch_passes(a[at], b[at], **rule)]
    with mock.patch.object(differences, "BLOCK_BYTES", 16), scanning(reducer=reducer):
        result = compare(a, b, **rule)
    assert (bool(result), result.mismatched) == (not failing, len(failing))
    assert result.first == (failing[0] if failing else None)


def test_the_figures_are_those_of_plain_arithmetic():
    rng = np.random.default_rng(0)
    b = rng.normal(size=(40, 300, 101)).astype(np.float32)
    a = (b + rng.normal(size=b.shape) * 1e-3).astype(np.float32, order="F")
    result = compare(a, torch.from_numpy(b), atol=3e-3, rtol=0)
    error = np.abs(a.astype(float) - b)
    assert result.mismatched == np.count_nonzero(np.abs(a - b) > np.float32(3e-3))
    assert result.first == tuple(np.argwhere(error > 3e-3)[0])
    assert result.worst == np.unravel_index(error.argmax(), a.shape)
    assert result.max_abs == pytest.approx(error.max())
    assert result.max_rel == pytest.approx((error / np.abs(b)).max())
    assert result.rel_l2 == pytest.approx(np.linalg.norm(error) / np.linalg.norm(b.astype(float)))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
def test_integers_never_overflow(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    result = compare(np.array([low, high - 1], dtype), np.array([high, high], dtype))
    assert (result.mismatched, result.max_abs, result.worst) == (2, high - low, (0,))


def test_floats_at_the_ends_of_their_range():
    assert compare(np.float32([3e38]), np.float32([-3e38])).max_abs == pytest.approx(6e38)
    assert compare(np.array([2e300, 0]), np.array([1e300, 0])).rel_l2 == pytest.approx(1)
    assert compare(np.float32([2e-30]), np.float32([1e-30])).rel_l2 == pytest.approx(1)


def test_either_tolerance_may_be_given_alone():
    a, b = torch.tensor([100.1, 5e-6]), torch.tensor([100.0, 0.0])
    assert compare(a, b, rtol=0.01)
    assert compare(a, b, atol=0.2)
    assert compare(a, b, rtol=0.01, atol=0).first == (1,)
    for bad in (
        {"maxerr": 1, "rtol": 0},
        {"maxerr": 1, "atol": 0},
        {"rtol": -1},
        {"atol": math.nan},
    ):
        with pytest.raises(ValueError, match=r"maxerr is a rule|0 or more"):
            compare(a, b, **bad)


def test_maxerr_gives_the_verdicts_of_megengine(test_data):
    def array(side):
        dtype = getattr(ml_dtypes, side["dtype"], side["dtype"])
        return (
            np.array([float(each) for each in side["values"]]).astype(dtype).reshape(side["shape"])
        )

    differing = set()
    for case in json.loads((test_data / "megengine_compare.json").read_text()):
        result = compare(
            array(case["get"]), array(case["expect"]), maxerr=case["maxerr"], check_dtype=True
        )
        if case["result"] in ("equal", "different") and result.ok != (case["result"] == "equal"):
            differing.add(case["name"])
    assert differing == {"identical_maxerr_zero", "exactly_at_limit", "int32_overflow"}


def test_a_dtype_difference_is_reported_and_fails_only_on_request():
    a = torch.ones(3)
    assert compare(a, a.half()).ok
    assert causes(a, a.half()) == ["Dtypes differ: float32 and float16"]
    assert not compare(a, a.half(), check_dtype=True)


def test_other_kinds():
    dense = torch.randn(6, 5).relu()
    assert compare(dense.to_sparse(), dense.numpy())
    assert compare(torch.tensor([1 + 2j]), np.array([1 - 2j])).max_abs == 4
    assert compare([[1, 2], [3, 4]], torch.tensor([[1, 2], [3, 5]])).first == (1, 1)
    assert (
        compare(torch.ones(1).expand(10**6, 10**6), torch.zeros(1).expand(10**6, 10**6)).mismatched
        == 10**12
    )
    assert compare(torch.empty(0, 3), np.empty((0, 3)))
    assert "a meta tensor has no data" in repr(compare(dense.to("meta"), dense))
    ragged = [
        torch.nested.nested_tensor([torch.ones(2), torch.tensor([1.0, 1, n])], layout=torch.jagged)
        for n in (1, 2)
    ]
    assert compare(*ragged).first == (1, 2)
    with pytest.raises(TypeError, match="two arrays or two collections"):
        compare({"a": dense}, dense)


def test_a_shape_mismatch_is_a_result(shell):
    w = torch.randn(3, 5)
    result = compare(w.T, w)
    assert (result.ok, result.mismatched) == (False, None)
    assert "Shapes differ: [5, 3] and [3, 5]" in words(bundle(shell, result)["text/html"])
    assert "Transposed" in repr(result)


def test_hints():
    b = torch.randn(64, 64)
    assert causes(b.T, b) == ["Transposed: it matches with axes 0 and 1 swapped"]
    assert causes(b / 8, b) == ["A constant factor: actual ≈ 0.125 × expected"]
    assert causes(b + 2, b) == ["A constant offset: actual ≈ expected + 2"]
    a = b.clone()
    a[-3:] = torch.randn(3, 64)
    assert causes(a, b) == ["Errors only in the last 3 rows"]
    images = torch.randn(4, 8, 9, 9)
    broken = images.clone()
    broken[:, 5] += torch.randn(4, 9, 9)
    assert causes(broken, images) == ["Errors only in channel 5 of axis 1"]
    assert causes(b + torch.randn(64, 64) / 100, b) == []


def test_no_temporary_has_the_full_size():
    a = np.zeros(2**25, np.float32)
    b = np.ones(2**25, np.float16)
    tracemalloc.start()
    assert compare(a, b).mismatched == 2**25
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 2


def test_the_view_has_three_live_panes(notebook):
    b = torch.randn(3, 700, 900)
    a = b.clone()
    a[2, 5, 6] += 4
    result = compare(a, b)
    live = Live(notebook, result)
    assert len(soup(live.html).select(".nbt-figure")) == 3
    assert saved_size(bundle(notebook, result)) <= 64_000
    assert live.ask("open")["places"] == [(2, 5, 6)]
    tile = live.child("difference", "tile", start=[2, 5, 6], stop=[3, 6, 8], pool=[1, 1, 1])
    assert unpacked(tile["high"]) == pytest.approx([4, 0])
    assert result.plot().axes


def test_collections_pair_by_path(notebook):
    b = {f"layer.{n}": torch.randn(8, 8) for n in range(5)} | {"old": torch.ones(1), "epoch": 3}
    a = {path: b[path] for path in reversed(b) if path != "old"} | {"new": torch.ones(1)}
    a["layer.3"], a["layer.1"] = b["layer.3"] + 1e-3, b["layer.1"] * 3
    result = compare(a, b)
    assert (result.only_in_actual, result.only_in_expected) == (("new",), ("old",))
    assert [path for path, pair in result.pairs.items() if not pair] == ["layer.3", "layer.1"]
    assert (result.mismatched, result.first_path, result.worst_path) == (128, "layer.3", "layer.1")
    live = Live(notebook, result)
    assert "relative L2 error of each pair" in words(live.html)
    assert "Only in expected" in words(live.html)
    assert "constant factor" in live.child("4", "open")["card"]
    assert np.nanmax(result.plot().axes[0].lines[1].get_ydata()) == pytest.approx(2)
    assert compare(b, dict(b))
    assert not compare({"mode": "train"}, {"mode": "eval"})


def test_assert_close_names_paths_values_and_the_caller():
    nbtensor.assert_close([torch.ones(2)], [np.ones(2)])
    with pytest.raises(AssertionError) as failure:
        nbtensor.assert_close({"w": torch.tensor([1.0, 2.5])}, {"w": torch.tensor([1.0, 2.0])})
    line = failure.tb.tb_lineno
    place = f"names_paths_values_and_the_caller (tests/comparison/test_compare.py:{line})"
    assert place in str(failure.value)
    assert "w: 1 of 2 values differ" in str(failure.value)
    assert "at [1]: actual 2.5, expected 2.0" in str(failure.value)


@pytest.mark.parametrize(
    ("item", "other"),
    [
        (np.True_, np.False_),
        (2**100, 2**100 + 1),
        (
            np.random.default_rng(0).bit_generator.state,
            np.random.default_rng(1).bit_generator.state,
        ),
        ([[1], ["a"]], [[1], ["b"]]),
        (1j, 2j),
    ],
)
def test_plain_items_beside_tensors_are_compared(item, other):
    a, b = ({"w": torch.ones(2), "item": each} for each in (item, other))
    assert (compare(a, dict(a)).ok, compare(a, b).ok) == (True, False)


def test_times_that_are_transposed_are_named():
    days = np.arange("2020-01-01", "2020-01-07", dtype="M8[D]").reshape(2, 3)
    assert "axes 0 and 1 swapped" in str(compare(days, days.T))


def test_broadcast_values_weigh_as_their_copies_do():
    a, b = ({"many": np.broadcast_to(n, 1000), "one": np.ones(1)} for n in (2.0, 1.0))
    assert compare(a, b).rel_l2 == pytest.approx(math.sqrt(1000 / 1001))


def test_ok_findings_and_the_heading_agree():
    x = torch.ones(3)
    sides = [x, x + 1, x.half(), x[:2], x * math.nan, torch.ones(3, device="meta")]
    pairs = [(a, b) for a in sides for b in sides]
    pairs += [({"w": a, "v": x}, {"w": b, "v": x}) for a, b in pairs] + [({"w": x}, {"v": x})]
    for a, b in pairs:
        result = compare(a, b)
        severities = [each.severity for each in result.findings]
        assert severities == sorted(severities, key=["error", "warning", "info"].index)
        assert result.ok == ("error" not in severities and not result.unchecked)
        heading = repr(result).splitlines()[0]
        assert bool(re.search(r"All \d+ (values|pairs) are", heading)) == result.ok
        assert ("No all-clear" in heading) == (not result.ok and "error" not in severities)


def test_two_runs_that_recorded_nothing_get_no_all_clear():
    with nbtensor.watch(torch.nn.ReLU(), keep=True) as idle:
        pass
    result = compare(idle, idle)
    assert (result.ok, result.identical) == (False, False)
    assert "nothing was compared" in result.unchecked[0]


def test_what_files_hold_besides_numbers_is_listed_as_unchecked(tmp_path):
    weights = {"a": torch.ones(2), "b": torch.ones(2)}
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        nbtensor.dump(weights, tmp_path / name / "model.safetensors")
        torch.save({"run": name, "same": "text", "step": 1}, tmp_path / name / "state.pt")
        (tmp_path / name / "config.json").write_text("{}")
    result = compare(tmp_path / "one", tmp_path / "two")
    assert result.ok
    assert result.unchecked == (
        "Files without tensors were not compared: config.json.",
        "Text in files does not count, but it differs in state.pt.run.",
    )
    result = compare(weights, tmp_path / "one")
    assert result.ok
    assert result.unchecked == (
        "Only the folder's weights were compared, and not config.json, state.pt.",
    )
    assert result.unchecked[0] in repr(result)


def test_two_models_with_the_same_parameters_are_told_what_else_differs():
    trained = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))
    restored = copy.deepcopy(trained)
    assert nbtensor.compare(restored, trained).findings == ()
    result = nbtensor.compare(restored, trained.eval())
    assert result.ok
    assert "In actual, the model is in training mode" in repr(result)
    trained.train()(torch.randn(4, 3))
    assert "Only buffers differ" in repr(nbtensor.compare(restored, trained))
    restored[0].bias.data += 1
    assert "Only buffers differ" not in repr(nbtensor.compare(restored, trained))


@pytest.mark.parametrize(("scale", "offset"), [(0.01, 0), (0.01, 100)])
def test_unrelated_values_differ_by_no_factor_and_no_offset(scale, offset):
    actual, expected = scale * torch.randn(500, 24) + offset, torch.randn(500, 24)
    kinds = {each.kind for each in compare(actual, expected).findings}
    assert not kinds & {"factor", "offset"}


def test_small_values_that_only_correlate_differ_by_no_factor():
    expected = 3 * torch.randn(64, 4)
    assert causes(0.1 * expected + 0.08 * torch.randn(64, 4), expected) == []


def test_a_large_count_does_not_hide_the_error_of_the_weights():
    weights, count = torch.randn(2, 9).double(), torch.tensor(10**5)
    result = compare(*({"weight": each, "count": count} for each in weights))
    assert result.rel_l2 == pytest.approx(weights.diff(dim=0).norm() / weights[1].norm())


@pytest.mark.parametrize("has_a_wrong_value", [False, True])
def test_errors_of_the_size_of_rounding_are_said_to_be_so(has_a_wrong_value):
    torch.manual_seed(0)
    a, b, c = torch.randn(3, 500, 500).bfloat16()
    actual = (a + b) + c
    actual[0, 0] += has_a_wrong_value
    result = nbtensor.compare(actual, a + (b + c))
    assert not result.ok
    assert ("rounding to bfloat16" in repr(result)) != has_a_wrong_value


@pytest.mark.parametrize("side", ["actual", "expected"])
def test_a_tie_that_one_model_has_lost_is_noted(side):
    tied, untied = (torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in "ab")) for _ in "ab")
    tied[1].weight = tied[0].weight
    untied.load_state_dict(tied.state_dict())
    result = compare(tied, untied) if side == "actual" else compare(untied, tied)
    assert result.ok
    assert f"Only in {side} are 0.weight and 1.weight one tensor" in repr(result)
    assert compare(tied, tied).findings == ()


@pytest.mark.parametrize("shape", [(2, 3, 32, 32), (50, 2), (4, 300, 40)])
def test_a_reversed_axis_and_a_missing_bias_are_named(shape):
    x = torch.randn(shape)
    bias = torch.randn(shape[1], *[1] * (len(shape) - 2))
    for actual, cause in ((x.flip(1), "axis 1 in reverse"), (x + bias, "each index of axis 1")):
        assert cause in compare(actual, x).findings[1].message
    assert len(compare(torch.randn(shape) / 100 + 9 * bias, x).findings) == 1


def test_sums_in_another_order_are_called_rounding_and_pass_with_the_advice():
    a, b = torch.randn(64, 2000), torch.randn(2000, 64)
    other = (a.double() @ b.double()).float()
    advice = repr(compare(a @ b, other)).splitlines()[1]
    assert compare(a @ b, other, atol=float(advice.partition("atol=")[2].rstrip("."))).ok
    other[3, 3] += 0.01
    assert "rounding" not in repr(compare(a @ b, other))


def test_two_checkpoints_lead_with_the_weights_and_spell_out_the_counts():
    def trained(steps):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4))
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(steps):
            model(torch.randn(8, 4)).sum().backward()
            optimizer.step()
        return {"model": model.state_dict(), "opt": optimizer.state_dict()}

    lines = repr(compare(trained(9), trained(3))).splitlines()
    assert lines[1].startswith("Apart from the optimizer, the largest change is in model.")
    assert lines[2] == "Single numbers that differ: opt.state.0.step (actual 9.0, expected 3.0)."
    assert all(each.startswith("model.") for each in lines[5:9])


def test_an_exported_model_is_not_said_to_be_in_training_mode():
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout()).eval()
    result = compare(torch.export.export(model, (torch.ones(2, 4),)).module(), model)
    assert result.ok
    assert [each.message.split(".")[0] for each in result.findings] == [
        "Only the weights were compared"
    ]


def test_pruning_is_named_as_the_reason_for_other_names():
    from torch.nn.utils import prune

    pruned = prune.identity(torch.nn.Linear(4, 4), "weight")
    assert "Pruning has split weight in expected" in repr(compare(torch.nn.Linear(4, 4), pruned))


def test_a_state_dict_that_was_not_copied_is_said_to_be_the_same_memory():
    model = torch.nn.Linear(4, 4)
    assert "same memory" in repr(compare(model, model.state_dict()))
    copies = {name: x.clone() for name, x in model.state_dict().items()}
    assert "same memory" not in repr(compare(model, copies))
