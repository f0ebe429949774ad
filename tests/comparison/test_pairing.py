"""Comparing ports, renamed checkpoints, batches and dumped runs."""

import ast
import copy
import gc
import json
import math
import re
import subprocess
import sys
from collections import OrderedDict

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import Live, bundle, saved_size, soup, unpacked, words
from hypothesis import given
from hypothesis import strategies as st
from port import Port
from torch import nn

import nbtensor
from nbtensor import NbtensorError, cli, compare, dump, watch
from nbtensor.sources.values.excerpts import surroundings


def mlp(*extra):
    torch.manual_seed(0)
    layers = [nn.Linear(16, 16) for _ in range(3)]
    return nn.Sequential(layers[0], nn.Tanh(), *extra, layers[1], nn.Tanh(), layers[2])


def run(model, *inputs, keep_bytes=2**30, **keywords):
    with torch.no_grad(), watch(model, keep=True, keep_bytes=keep_bytes) as w:
        model(*inputs, **keywords)
    return w


def advice(result):
    return ast.literal_eval(re.search(r"rename=({.*})", repr(result))[1])


def test_rename_takes_names_parts_and_functions():
    b = {"h.0.fc.weight": torch.randn(3), "h.10.fc.weight": torch.randn(3)}
    a = {path.replace("h.", "blocks.").replace("fc", "up"): x for path, x in b.items()}
    whole = dict(zip(a, b, strict=True))
    for rename in (whole, {"blocks": "h", "up": "fc"}, whole.get):
        result = compare(a, b, rename=rename)
        assert (result.ok, result.identical, list(result.pairs)) == (True, True, list(a))
        nbtensor.assert_close(a, b, rename=rename)
    assert re.search(r"blocks.0.up.weight +h.0.fc.weight", repr(result))
    assert not compare(a, b, rename={"block": "h", "up": "fc"}).pairs
    with pytest.raises(ValueError, match="the same name"):
        compare(a, b, rename=lambda _: "h.0.fc.weight")
    with pytest.raises(TypeError, match="must give a str"):
        compare(a, b, rename=len)
    with pytest.raises(ValueError, match="pair_by must be"):
        compare(a, b, pair_by="shape")


@pytest.mark.parametrize(
    ("own", "other"),
    [("_orig_mod.", ""), ("", "module."), ("state_dict.model.", ""), ("module.", "_orig_mod.")],
)
def test_a_prefix_is_named_and_the_advice_works(own, other):
    state = nn.ModuleDict({"model": mlp()}).state_dict()
    a, b = ({prefix + key: x.clone() for key, x in state.items()} for prefix in (own, other))
    result = compare(a, b)
    assert (result.ok, len(result.pairs), result.only_in_actual) == (False, 6, ())
    assert (own or other) in result.findings[0].message
    assert compare(a, b, rename=advice(result)).identical


def test_other_names_are_no_prefix():
    x = torch.ones(2)
    result = compare({"a.w": x, "b": x, "c": x}, {"w": x, "b": x, "c": x})
    assert (result.only_in_actual, {each.kind for each in result.findings}) == (
        ("a.w",),
        {"missing"},
    )


def test_a_wrapped_run_pairs_with_the_plain_one():
    x = torch.randn(2, 16)
    result = compare(run(nn.Sequential(OrderedDict(module=mlp())), x), run(mlp(), x))
    assert "'module.' in actual" in repr(result)
    assert result.pairs["forward.module.2"].identical


def test_order_survives_an_extra_layer_on_either_side():
    x = torch.randn(4, 16)
    longer, plain = run(mlp(nn.Dropout(0), nn.Identity()), x), run(mlp(), x)
    result = compare(longer, plain, pair_by="order")
    assert result.only_in_actual == ("forward.2", "forward.3")
    assert all(pair.identical for pair in result.pairs.values())
    assert compare(plain, longer, pair_by="order").only_in_expected == ("forward.2", "forward.3")
    assert "The runs part" not in repr(result)


def test_the_pairing_that_values_support_is_suggested():
    b = {f"h.{n}.{k}.weight": torch.randn(9, 12) for n in range(4) for k in ("fc", "attn.proj")}
    names = {key.replace("h.", "layers.").replace("attn.proj", "out"): key for key in sorted(b)}
    a = {own: b[key] + 1e-7 for own, key in names.items()}
    result = compare(a, b)
    assert "0 values | 8 items only in actual | 16 not compared" in repr(result)
    assert 'pair_by="order"' not in repr(result)
    assert compare(a, b, rename=advice(result)).ok
    unrelated = {f"x{n}": torch.randn(n + 1) for n in range(8)}
    assert {each.kind for each in compare(unrelated, b).findings} == {"missing"}


@pytest.mark.parametrize("kind", ["torch", "safetensors", "whole"])
def test_a_module_matches_its_own_checkpoint(tmp_path, kind):
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    model[1].weight = model[0].weight
    model.register_buffer("inv_freq", torch.ones(4), persistent=False)
    path = tmp_path / ("m.safetensors" if kind == "safetensors" else "m.pt")
    if kind == "safetensors":
        safetensors.torch.save_model(model, path)
    else:
        torch.save(model if kind == "whole" else model.state_dict(), path)
    assert compare(model, path).identical
    assert compare(path, model).ok
    assert "a non-persistent buffer" in repr(compare(model, model.state_dict()))
    model[1].weight = nn.Parameter(model[0].weight.detach() + 1)
    assert not compare(model, path)


def test_a_file_matches_what_torch_loads_from_it(tmp_path):
    model = mlp()
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(16)).sum().backward()
    optimizer.step()
    saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 3}
    for content in (saved, [model.state_dict(), 3, "note"]):
        torch.save(content, tmp_path / "c.pt")
        assert compare(tmp_path / "c.pt", torch.load(tmp_path / "c.pt")).identical


def test_trouble_comes_first(shell):
    b = {f"h.{n}.w": torch.randn(8, 8) for n in range(75)}
    a = {path: x + 1e-3 * torch.randn(8, 8) for path, x in b.items()}
    a["h.60.w"] *= 3
    a["h.70.w"][1, 2] = math.nan
    result = compare(a, b)
    assert re.findall(r"^h\.\d+", repr(result), re.MULTILINE)[:2] == ["h.70", "h.60"]
    rows = soup(bundle(shell, result)["text/html"]).select("[class^=nbt-leaf-]")
    assert [each["class"][0] for each in rows[:2]] == ["nbt-leaf-70", "nbt-leaf-60"]
    with pytest.raises(AssertionError, match=r"(?s)\n  h.70.w: .*\n  h.60.w: "):
        nbtensor.assert_close(a, b)


def test_a_change_within_tolerance_is_named():
    b = {f"h.{n}.w": torch.randn(8, 8).bfloat16() for n in range(76)}
    result = compare(b | {"h.50.w": b["h.50.w"] * 1.01}, b)
    assert (result.ok, result.identical) == (True, False)
    assert "75 identical | 1 changed within tolerance\nThe largest change is in h.50.w" in repr(
        result
    )


def test_counts_do_not_bury_the_weight_that_changed_most():
    before = {"batches": torch.tensor(30), "step": torch.tensor(30.0), "scale": torch.tensor(2.5)}
    before |= {"rng": torch.ones(9, dtype=torch.uint8), "weight": torch.ones(4, 4)}
    after = {name: x * 5 for name, x in before.items()}
    after |= {"scale": torch.tensor(3.0), "weight": torch.full((4, 4), 1.5)}
    _, most, largest, _, *rows = repr(compare(after, before)).splitlines()
    assert (
        most
        == "Apart from counters, the largest change is in weight, with a relative L2 error of 0.5."
    )
    assert largest == "Apart from counters, the largest error is 0.5, in scale."
    assert compare(after, before).worst_path in ("scale", "weight")
    assert [row.split()[0] for row in rows] == ["weight", "scale", "batches", "step", "rng"]
    assert "The largest change is in step," in repr(
        compare(before | {"step": after["step"]}, before)
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.longdouble, np.complex64])
def test_identical_is_bit_for_bit(dtype):
    x = np.array([0.0, math.nan, 1], dtype)
    assert compare(x, x.copy()).identical
    assert not compare(np.array([-0.0, math.nan, 1], dtype), x, equal_nan=True).identical
    assert not compare(np.ones(3, dtype), np.ones(3, np.float32)).identical


@given(st.permutations(range(3)), st.tuples(*(st.integers(0, n - 1) for n in (5, 6, 7))))
def test_the_largest_error_has_its_index_also_where_it_passes(order, index):
    b = torch.full((5, 6, 7), 100.0).permute(order).contiguous().permute(np.argsort(order).tolist())
    a = b + 0.01
    a[index] += 0.5
    result = compare(a, b, rtol=0.1)
    assert result.ok
    assert f"largest error at {list(index)}" in repr(result)


def test_the_worst_and_the_largest_are_told_apart():
    text = repr(compare(torch.tensor([1007.0, 0.3, 0.2]), torch.tensor([1e3, 0, 0]), rtol=0.01))
    assert "worst for its size at [1]" in text
    assert "largest error at [0]" in text


def test_the_same_nan_in_both_is_said_so():
    model = mlp()
    model[2].bias.data[3] = math.nan
    x = torch.randn(2, 16)
    result = compare(run(model, x), run(model, x))
    assert "the same NaN, from forward.2 on" in repr(result)
    assert "one side" not in repr(result)
    assert math.isnan(result.pairs["forward.4"].rel_l2)
    assert "part at forward.2: it has a NaN or an infinity on one" in repr(
        compare(run(model, x), run(mlp(), x))
    )


@pytest.mark.parametrize("sample", [0, 2])
def test_a_batch_is_compared_with_its_sample(sample):
    x, mixing = torch.randn(3, 16), mlp(nn.Softmax(0))
    one = x[sample : sample + 1]
    text = repr(compare(run(mixing, x), run(mixing, one)))
    assert "The runs part at forward.2" in text
    assert f"actual[{sample}:{sample + 1}] and expected" in text
    healthy = repr(compare(run(mlp(), x), run(mlp(), one)))
    assert "6 matching where shapes overlap" in healthy
    assert "The runs part" not in healthy


def test_an_overlap_has_indices_of_the_whole_and_is_never_ok():
    batch = torch.randn(4, 6, 100)
    sample = batch[2].clone()
    sample[3, 99] += 1
    result = compare(batch, sample)
    assert "only at [2, 3, 99]" in repr(result)
    assert (result.ok, result.mismatched) == (False, None)
    assert not compare(batch, batch[:2])


def test_what_was_not_compared_is_counted_and_named():
    x = torch.randn(4, 16)
    text = repr(compare(run(mlp(), x, keep_bytes=512), run(mlp(), x)))
    assert "2 identical | 4 not compared" in text
    assert (
        "forward.4 and 1 more. Actual can't be compared: it was not kept; raise keep_bytes" in text
    )
    assert "stands out" not in text
    huge = torch.sparse_coo_tensor([[0], [0]], [1.0], (10**6, 10**6), check_invariants=True)
    text = repr(compare({"huge": huge, "x": x}, {"huge": huge, "x": x}))
    assert "1 identical | 1 not compared" in text
    assert "cell by cell" in text


def test_a_result_says_when_its_data_has_changed(shell):
    a, b = torch.randn(2, 50, 50)
    results = compare(a, b), compare({"w": a}, {"w": b})
    assert not any("has changed" in repr(each) for each in results)
    a.copy_(b)
    for each in results:
        assert "The data has changed" in repr(each)
        assert "The data has changed" in words(bundle(shell, each)["text/html"])


def test_actual_and_expected_share_a_colour_scale(notebook):
    b = torch.randn(40, 40)
    live = Live(notebook, compare(b * 3, b))
    spreads = [live.child(side, "open")["picture"]["spread"] for side in ("actual", "expected")]
    assert spreads[0]["range"] == spreads[1]["range"] == (3 * b).aminmax()
    assert spreads[0]["usual"] == spreads[1]["usual"]
    large = torch.randn(900, 900)
    figures = soup(bundle(notebook, compare(large * 3, large))["text/html"]).select(".nbt-figure")
    tops = [re.search(r"[\d.]+", each.text)[0] for each in figures]
    assert tops[0] == tops[1] != tops[2]


@pytest.mark.parametrize("in_a_dict", [False, True])
def test_temporaries_stay_explorable_around_the_worst_place(notebook, in_a_dict):
    a, b = torch.ones(2100, 2100), torch.ones(2100, 2100)
    a[2000, 7] = 5
    live = Live(notebook, compare({"x": a}, {"x": b}) if in_a_dict else compare(a, b))
    freed = torch.multiprocessing.reductions.StorageWeakRef(a.untyped_storage())
    del a, b
    gc.collect()
    assert freed.expired()
    info = live.child("0", "open") if in_a_dict else live.ask("open")
    assert "freed" in info["note"]
    if not in_a_dict:
        tile = live.child("difference", "tile", start=[2000, 6], stop=[2001, 8], pool=[1, 1])
        assert unpacked(tile["high"]) == pytest.approx([0, 4])
        far = live.child("actual", "tile", start=[5, 5], stop=[6, 6], pool=[1, 1])
        assert np.isnan(unpacked(far["high"])).all()


@given(st.lists(st.integers(1, 10**4), min_size=1, max_size=4), st.randoms())
def test_surroundings_hold_their_place_and_are_small(shape, random):
    index = tuple(random.randrange(size) for size in shape)
    box = surroundings(index, shape)
    assert all(0 <= p.start <= at < p.stop <= n for p, at, n in zip(box, index, shape, strict=True))
    assert min(2**12, math.prod(shape)) <= math.prod(p.stop - p.start for p in box) <= 2**13


OTHER_PROCESS = """
import sys, torch, nbtensor
from torch import nn
torch.manual_seed(0)
layers = [nn.Linear(16, 16) for _ in range(3)]
model = nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Hardtanh(), layers[2])
with torch.no_grad(), nbtensor.watch(model, keep=True) as w:
    model(torch.ones(2, 16))
nbtensor.dump(w, sys.argv[1])
"""


def test_a_run_of_another_process_is_compared_from_its_file(tmp_path, capsys):
    there, here = tmp_path / "there.safetensors", tmp_path / "here.safetensors"
    subprocess.run([sys.executable, "-c", OTHER_PROCESS, there], check=True)
    w = run(mlp(), torch.ones(2, 16))
    assert "The runs part at forward.3" in repr(compare(w, there))
    dump(w, here)
    assert compare(here, w).identical
    assert cli.main(["compare", str(here), str(there), "--pair-by", "order"]) == 1
    assert "The runs part at forward.3" in capsys.readouterr().out
    assert cli.main(["compare", str(here), str(here)]) == 0


def test_what_a_dumped_watch_holds(tmp_path):
    model, x, path = mlp().bfloat16(), torch.randn(4, 16).bfloat16(), tmp_path / "w.safetensors"
    w = run(model, x, keep_bytes=256)
    kept = w.tensors()
    assert list(kept) == ["forward.0", "forward.1"]
    assert torch.equal(kept["forward.0"], model[0](x))
    kept["forward.0"].zero_()
    dump(w, path)
    with safetensors.safe_open(path, "pt") as file:
        assert torch.equal(file.get_tensor("forward.0"), model[0](x))
        ours = json.loads(file.metadata()["nbtensor"])
    last = {"name": "forward.Sequential", "kind": "Sequential", "phase": "forward", "step": 0}
    assert ours["watch"]["version"] == 2
    assert ours["watch"]["records"][-1].items() >= last.items()
    assert "4 not compared" in repr(compare(path, run(model, x)))
    ours["watch"]["version"] = 3
    safetensors.torch.save_file(kept, path, {"nbtensor": json.dumps(ours)})
    with pytest.raises(NbtensorError, match="upgrade nbtensor"):
        compare(path, w)


def test_the_command_line_renames(tmp_path):
    state, paths = mlp().state_dict(), [str(tmp_path / name) for name in ("a.pt", "b.pt")]
    torch.save({f"module.{key}": x for key, x in state.items()}, paths[0])
    torch.save(state, paths[1])
    assert cli.main(["compare", *paths]) == 1
    assert cli.main(["compare", *paths, "--rename", "module.="]) == 0


def test_a_port_is_traced_to_its_activation(shell, gpt2):
    ids = torch.arange(100, 116)[None]
    port, original = Port(gpt2), run(gpt2, ids)
    ported = run(port, ids)
    result = compare(ported, original, pair_by="order")
    assert "part at forward.blocks.0.gelu (forward.transformer.h.0.mlp.act in" in repr(result)
    assert saved_size(bundle(shell, result)) <= 64_000
    assert 'pair_by="order" would pair' in repr(compare(ported, original))
    weights = compare(port, gpt2, rename=advice(compare(port, gpt2)))
    assert len(weights.pairs) == 76
    assert "Transposed" in repr(weights.pairs["blocks.3.out.weight"])
    for block in port.blocks:
        block.gelu = nn.GELU("tanh")
    assert "The runs part" not in repr(compare(run(port, ids), original, pair_by="order"))


def test_padding_without_a_mask_is_found_and_with_one_is_not(gpt2):
    ids = torch.arange(100, 110)[None]
    padded, plain = torch.cat([torch.zeros(1, 4, dtype=torch.long), ids], 1), run(gpt2, ids)
    places = (torch.arange(14) - 4).clamp(min=0)[None]
    masked = run(gpt2, padded, attention_mask=padded > 0, position_ids=places)
    assert "The runs part" not in repr(compare(masked, plain))
    text = repr(compare(run(gpt2, padded, position_ids=places), plain))
    assert "The runs part at forward.transformer.h.0.attn" in text
    assert "actual[:, 4:14]" in text


def test_what_fine_tuning_changed_most_is_the_first_line(gpt2):
    tuned = copy.deepcopy(gpt2)
    tuned.transformer.h[2].mlp.c_fc.weight.data *= 1.2
    tuned.transformer.wpe.weight.data += 1e-4
    line = repr(compare(tuned, gpt2)).splitlines()[1]
    assert line.startswith("The largest change is in transformer.h.2.mlp.c_fc.weight")


@pytest.mark.parametrize("factor", [1.001, 30])
def test_tiny_values_that_pass_only_by_the_absolute_tolerance_are_not_called_close(factor):
    moments = torch.full((4,), 1e-7)
    result = compare({"exp_avg_sq": moments * factor}, {"exp_avg_sq": moments})
    assert result.ok
    assert ("below the absolute tolerance" in repr(result)) == (factor > 2)


def test_a_head_beside_the_prefixed_part_keeps_its_name():
    body = {f"layers.{at}.weight": torch.randn(4) for at in range(4)}
    head = {"lm_head.weight": torch.randn(4)}
    a, b = body | head, {f"model.{name}": x for name, x in body.items()} | head
    (finding,) = (result := compare(a, b)).findings
    assert len(result.pairs) == 5
    assert compare(a, b, rename=ast.literal_eval(finding.evidence["rename"])).identical
