import collections
import dataclasses
import gc
import math
import types
import weakref

import numpy as np
import pytest
import torch
from helpers import Live, bundle, saved_size, soup, words
from torch import nn

import nbtensor
from nbtensor.core import budget
from nbtensor.views import progress_bar

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Batch:
    pixels: torch.Tensor
    label: str


def names(html):
    rows = soup(html).select("[class^=nbt-leaf-]")
    # In a module, a shape follows the name.
    return [row.select_one("span").get_text().partition(" [")[0] for row in rows]


def kinds(x):
    return {
        path: [each.kind for each in summary.findings if each.severity != "info"]
        for path, summary in nbtensor.summarize(x).items()
        if any(each.severity != "info" for each in summary.findings)
    }


def stack(layers=6):
    model = nn.Sequential(*(nn.Linear(16, 16) for _ in range(layers)))
    model(torch.randn(4, 16)).square().sum().backward()
    return model


@pytest.mark.parametrize(
    ("wrap", "path"),
    [
        (lambda t: {"a": {"b": t}}, "a.b"),
        (lambda t: [1, t], "1"),
        (lambda t: ("text", [t]), "1.0"),
        (lambda t: Pair(None, t), "right"),
        (lambda t: Batch(t, "cat"), "pixels"),
        (lambda t: types.SimpleNamespace(t=t), "t"),
        (lambda t: collections.OrderedDict(k=t), "k"),
        (lambda t: collections.UserDict({(1, 2): t}), "(1, 2)"),
        (lambda t: collections.deque([t]), "0"),
        (lambda t: nn.Sequential(nn.ParameterDict({"w": t})), "0.w"),
    ],
)
def test_each_container_is_a_table_whose_paths_copy_as_code(notebook, wrap, path):
    t = torch.randn(15, 17)
    notebook.user_ns["held"] = held = wrap(t)
    live = Live(notebook, held)
    assert names(live.html) == [path]
    assert nbtensor.summarize(held)[path].stats.max == t.max().item()
    row = soup(live.html).select_one("[class^=nbt-leaf-]")["class"][0].removeprefix("nbt-leaf-")
    notebook.run_cell(f"found = {live.ask('code', row=int(row))}")
    assert torch.equal(notebook.user_ns["found"], t)
    assert live.child(row, "open")["picture"]["shape"] == (15, 17)


@pytest.mark.parametrize(
    "plain",
    [[], {}, [1, 2.5], {"a": [1, {"b": None}]}, list(range(5000)), Pair(1, 2), Batch(None, "x")],
    ids=lambda x: type(x).__name__,
)
def test_a_container_without_tensors_shows_as_before(shell, plain):
    with_us = bundle(shell, plain)
    shell.run_line_magic("unload_ext", "nbtensor")
    assert with_us == bundle(shell, plain)
    assert [*with_us] == ["text/plain"]


def test_other_items_keep_their_place_and_text(shell):
    x = {
        "epoch": 3,
        "w": torch.ones(3, 3),
        "config": {"z": 1, "a": "<b>"},
        "loss": torch.tensor(2.5),
    }
    data = bundle(shell, x)
    lines = data["text/plain"].splitlines()[1:]
    named = [line for line in lines if not line.startswith(" ")]
    assert [line.split()[0] for line in named] == [*x]
    assert named[2].endswith("{'z': 1, 'a': '<b>'}")
    assert lines[-1].endswith("2.5")
    assert "'<b>'" in words(data["text/html"])


def test_hostile_names_stay_text(shell):
    name = "<img src=x onerror=alert(1)>'$a$" + "y" * 60 + "'><script>"
    page = soup(bundle(shell, {name: torch.ones(20), "k": name})["text/html"])
    assert not page.select("script, [onerror]")
    assert name in page.text
    page = soup(nbtensor.to_html({name + str(n): torch.ones(2000) for n in range(50)}))
    assert not page.select("script, [onerror]")
    assert page.select_one("[title]")["title"] == name + "0"


def test_findings_rise_to_the_top_of_the_static_card():
    tensors = {f"layer.{n}.w": torch.randn(30) for n in range(200)}
    tensors["layer.170.w"][4] = math.nan
    html = nbtensor.to_html(tensors)
    assert names(html)[0] == "layer.170.w"
    assert "1 NaN at [4]" in words(html)
    assert nbtensor.to_text(tensors).splitlines()[2].startswith("layer.170.w")


def test_gradients_are_judged_against_the_other_layers():
    model = stack()
    assert kinds(model) == {}
    model[1].weight.grad.zero_()
    model[2].weight.grad *= 1e7
    model[3].weight.grad *= 1e-12
    model[4].weight.grad = None
    model[5].bias.grad[2] = math.inf
    assert kinds(model) == {
        "1.weight": ["gradient_all_zero"],
        "2.weight": ["gradient_exploding"],
        "3.weight": ["gradient_vanishing"],
        "4.weight": ["no_gradient"],
        "5.bias": ["gradient_posinf"],
    }
    row = next(line for line in nbtensor.to_text(model).splitlines() if line.startswith("0.weight"))
    assert float(row.split()[-1]) == pytest.approx(model[0].weight.grad.norm().item(), rel=6e-3)


def test_an_odd_dtype_or_device_stands_out():
    tensors = {str(n): torch.randn(9) for n in range(8)} | {"ids": torch.arange(9)}
    tensors["2"], tensors["5"] = tensors["2"].half(), tensors["5"].to("meta")
    assert kinds(tensors) == {"2": ["odd_dtype"], "5": ["odd_device"]}


def test_tied_weights_are_counted_once_and_other_views_are_not_tied():
    w = torch.randn(16, 16)
    text = nbtensor.to_text({"a": w, "b": w.detach(), "turned": w.T, "row": w[0], "row1": w[1]})
    assert "4 tensors, 544 values" in text
    assert text.count("tied to a") == text.count("tied") == 1


def test_weights_that_share_their_values_keep_their_own_gradients():
    a = nn.Parameter(torch.randn(4, 4))
    b = nn.Parameter(a.data)
    a.grad = torch.ones(4, 4)
    b.grad = torch.full((4, 4), math.nan)
    found = nbtensor.summarize({"a": a, "again": a, "b": b})
    assert [each.gradient.stats.nan for each in found.values()] == [0, 0, 16]
    assert [each.kind for each in found["again"].findings] == ["tied"]
    assert [each.kind for each in found["b"].findings] == ["gradient_nan"]


def test_an_optimizer_shows_its_state():
    model = stack(2)
    optimizer = torch.optim.Adam(model.named_parameters(), lr=0.25)
    optimizer.step()
    optimizer.state[model[1].bias]["exp_avg"][3] = math.nan
    assert kinds(optimizer) == {"state.1.bias.exp_avg": ["nan"]}
    assert "'lr': 0.25" in repr(nbtensor.view(optimizer))


def test_cycles_and_deep_nesting(shell):
    ring = {"t": torch.ones(20)}
    ring["self"] = ring
    assert "the same as the whole collection" in bundle(shell, ring)["text/plain"]
    deep = doubling = [torch.ones(20)]
    for _ in range(20_000):
        deep = [deep]
    for _ in range(60):
        doubling = [doubling, doubling]
    assert "1 tensor, 20 values" in bundle(shell, deep)["text/plain"]
    assert saved_size(bundle(shell, doubling)) <= 64_000


def test_a_hundred_thousand_tensors_stop_at_the_budget_and_stay_small(shell):
    tensors = {f"é$.{n}": t for n, t in enumerate(torch.randn(100_000, 3).unbind())}
    nbtensor.options.time_budget = 0.1
    data = bundle(shell, tensors)
    assert "time was up" in data["text/plain"]
    assert saved_size(data) <= 64_000


def test_the_live_table_finishes_sorts_and_filters(notebook):
    tensors = {f"block.{n}.w": torch.randn(2000) * (n + 1) ** 4 for n in range(30)}
    with nbtensor.options(time_budget=1e-4):
        live = Live(notebook, tensors)
    assert live.ask("open")["unfinished"]
    while not live.ask("finish")["done"]:
        pass
    assert "time was up" not in live.ask("open")["card"]
    by_std = sorted(tensors, key=lambda path: -tensors[path].std(correction=0))
    assert names(live.ask("search", column=4, descending=True)) == by_std[:12]
    found = names(live.ask("search", words="BLOCK.2", column=0))
    assert found == ["block.2.w", *(f"block.{n}.w" for n in range(20, 30))]
    assert live.reply("child", key="99", method="open", params={})["error"]["kind"] == "refused"


def test_a_displayed_table_keeps_no_large_tensor_alive(notebook):
    tensors = {"w": torch.zeros(5_000_000)}
    live, storage = Live(notebook, tensors), weakref.ref(tensors["w"].untyped_storage())
    del tensors
    gc.collect()
    assert storage() is None
    assert live.reply("child", key="0", method="open", params={})["error"]["kind"] == "gone"


def test_a_freed_storage_is_a_row_like_any_other(shell):
    freed = torch.ones(100)
    freed.untyped_storage().resize_(0)
    assert "its storage has been freed" in bundle(shell, {"w": freed, "set": {freed}})["text/plain"]


def test_a_freed_storage_crashes_no_container_even_with_display_off(shell):
    freed = torch.ones(100)
    freed.untyped_storage().resize_(0)
    with nbtensor.options(enabled=False):
        for x in ([freed], (freed,), {"w": freed}, {freed}, Batch(freed, "")):
            assert "its storage has been freed" in bundle(shell, x)["text/plain"]


def test_arguments_for_one_tensor_are_refused():
    with pytest.raises(TypeError, match="dims goes with one tensor"):
        nbtensor.view({"a": np.ones(3)}, dims="n")


def test_plot_widget_and_save(tmp_path):
    model = stack(2)
    view = nbtensor.view(model)
    assert view.plot().axes[0].lines[1].get_ydata()[0] == model[0].weight.abs().max().item()
    widget = view.widget()
    assert names(widget._card) == [*model.state_dict()]
    widget.close()
    view.save(tmp_path / "table.html")
    assert names((tmp_path / "table.html").read_text()) == [*model.state_dict()]


def test_a_long_call_shows_its_progress(notebook, monkeypatch):
    shown = []
    monkeypatch.setattr(progress_bar, "QUIET_SECONDS", 0)
    monkeypatch.setattr(notebook.display_pub, "publish", lambda data, **_: shown.append(data))
    nbtensor.summarize({"a": np.ones(300), "b": np.ones(100)})
    assert (shown[0]["text/plain"], shown[-1]["text/plain"]) == ("reading 25%", "")


def test_a_real_model(shell, gpt2):
    state = gpt2.state_dict()
    summaries = nbtensor.summarize(state)
    assert [*summaries] == [*state]
    for path in ("transformer.h.3.mlp.c_fc.weight", "transformer.ln_f.bias"):
        std = state[path].double().std(correction=0).item()
        assert summaries[path].stats.std == pytest.approx(std, rel=1e-5)
    ids = torch.arange(24)[None]
    output = gpt2(ids, labels=ids, output_hidden_states=True)
    output.loss.backward()
    # Its embedding's gradient peaks in channel 496, one of this model's outlier channels.
    assert kinds(gpt2) == {"transformer.wte.weight": ["gradient_outlier"]}
    assert gpt2.transformer.wte.weight.grad.abs().argmax() % 768 == 496
    data = bundle(shell, gpt2)
    assert "81,912,576 parameters, all trainable, 76 tensors, 312 MiB" in data["text/plain"]
    assert "tied to transformer.wte.weight" in words(data["text/html"])
    assert saved_size(data) <= 64_000
    assert {"loss", "logits", "hidden_states.6"} <= {*names(bundle(shell, output)["text/html"])}


def test_a_bad_weight_rises_above_the_gradients_that_it_spoils():
    model = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(20)))
    model[15].weight.data[1, 2] = torch.nan
    model(torch.ones(4)).square().sum().backward()
    _, _, first, second, *_ = nbtensor.to_text(model).splitlines()
    assert first.startswith("15.weight")
    assert "not finite" in second


def test_rows_and_groups_say_that_they_were_not_read(shell):
    nbtensor.options.time_budget = 0
    state = {f"h.{n}.{part}": torch.ones(9, 9) for n in range(15) for part in "abc"}
    assert "3 not read" in words(bundle(shell, state)["text/html"])
    assert "not read" not in words(nbtensor.to_html(state))


def test_a_hugging_face_cache_is_looked_into(gpt2):
    output = gpt2(torch.tensor([[1, 2, 3]]))
    output.past_key_values.layers[4].keys.data[0, 1, 2, 3] = torch.nan
    with pytest.raises(AssertionError, match=r"layers.4.keys .* first at \[0, 1, 2, 3\]"):
        nbtensor.assert_finite(output)


def test_a_model_that_was_not_read_in_time_shows_no_partial_sum(shell, monkeypatch):
    body = torch.nn.Sequential(*(torch.nn.Linear(10, 10, bias=False) for _ in range(300)))
    model = torch.nn.ModuleDict({"body": body})
    assert "parameters" in bundle(shell, model)["text/plain"]
    ticks = iter(range(10**9))
    monkeypatch.setattr(budget, "clock", lambda: next(ticks))
    text = bundle(shell, model)["text/plain"]
    assert "time was up" in text
    assert "body: Sequential" in text
    assert "parameters" not in text
    assert "KiB" not in text


def test_weights_that_no_trained_model_has_are_named():
    given = {
        "fc.weight": torch.randn(8, 8) * 1e20,
        "sound.weight": torch.randn(8, 8) * 100,
        "packed.weight": torch.randint(2**30, (8, 8), dtype=torch.int32),
        "mask": torch.full((8, 8), -1e9).triu(1),
    }
    found = nbtensor.summarize(given).items()
    named = [path for path, each in found for f in each.findings if f.kind == "huge_weight"]
    assert named == ["fc.weight"]
