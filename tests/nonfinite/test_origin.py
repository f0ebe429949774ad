"""The origin of a NaN, on programs that have one and on programs that only look as if they did."""

import copy
import io
import math
import re
from contextlib import nullcontext

import mishaps
import pytest
import torch
from helpers import Live, bundle, run, scanning, words
from reported_mishaps import HEALTHY, MISHAPS
from torch import nn
from torch.utils.checkpoint import checkpoint

from nbtensor import NbtensorError, to_html, watch


def net():
    return nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 4))


@pytest.mark.filterwarnings("ignore:std")
@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("name", [*mishaps.MISHAPS, *mishaps.HEALTHY])
def test_the_labelled_set(name, on_device):
    case = (mishaps.MISHAPS | mishaps.HEALTHY)[name]
    model, program = case.build()
    with scanning(on_device=on_device), watch(model) as w:
        program()
    found = (w.origin.line, w.origin.phase) if w.origin else (None, None)
    assert found == (case.line, case.phase)


@pytest.mark.parametrize("knows_the_model", [True, False])
@pytest.mark.parametrize("program", MISHAPS, ids=lambda each: each.__name__)
def test_a_mishap_is_traced_to_its_line(program, knows_the_model):
    model = net()
    with watch(model if knows_the_model else None) as w:
        program(model)
    assert w.origin.source.endswith("# origin"), w.origin.message
    assert w.origin.filename == program.__code__.co_filename
    assert MISHAPS[program] in w.origin.message
    assert " ".join(w.origin.source.split()) in words(to_html(w))
    assert w.findings[0].severity == "error"


@pytest.mark.parametrize("program", [*MISHAPS, *HEALTHY], ids=lambda each: each.__name__)
def test_checks_that_are_queued_for_a_device_give_the_same_origin(program):
    origins = []
    for on_device in (False, True):
        torch.manual_seed(0)
        model = net()
        with scanning(on_device=on_device), watch() as w:
            program(model)
        origins.append(w.origin)
    assert origins[0] == origins[1]


@pytest.mark.parametrize("reentrant", [True, False])
@pytest.mark.parametrize("floor", [0, 1e-6])
def test_checkpointing(reentrant, floor):
    def block(x):
        return (model(x).relu() * 0 + floor).sqrt()

    model, x = net(), torch.randn(4, 6, requires_grad=True)
    with watch(model) as w:
        checkpoint(block, x, use_reentrant=reentrant).sum().backward()
    if floor:
        assert w.origin is None
    else:
        assert (w.origin.operator, w.origin.phase) == ("sqrt", "backward")
        assert w.origin.source.endswith(".sqrt()")


@pytest.mark.parametrize("program", HEALTHY, ids=lambda each: each.__name__)
def test_a_healthy_program_gets_no_false_alarm_and_is_unchanged(program):
    weights = []
    for scope in (nullcontext, watch):
        torch.manual_seed(0)
        with scope(model := net()) as w:
            program(model)
        weights.append(model[0].weight)
    assert (w.origin, w.first_nonfinite, w.findings) == (None, None, ())
    assert w.ok, w.unchecked
    assert "No NaN or infinity did harm" in repr(w)
    assert torch.equal(*weights)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("floor", [0, 1e-3])
def test_a_gradient_that_no_loss_scale_cures_has_its_origin(floor, fused):
    model, scaler = net(), torch.amp.GradScaler("cpu", 2.0**18)
    optimizer = torch.optim.Adam(model.parameters(), fused=fused)
    with watch() as w:
        for _ in range(22):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.float16):
                loss = (model(torch.randn(4, 6)).relu() ** 2 + floor).float().sqrt().sum()
                loss = loss + (loss * 0 + floor).sqrt()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
    assert (scaler.get_scale() < 1) == (w.origin is not None) == (not floor)
    assert "scaler skipped" in repr(w) if floor else w.origin.operator == "sqrt"


@pytest.mark.parametrize(
    ("program", "size", "is_wrong"),
    [
        (lambda x: x * x.pow(2).mean().rsqrt(), 300, True),
        (lambda x: x * x.pow(2).mean().rsqrt(), 3, False),
        (lambda x: x[0] / x.sum(), 3e4, True),
        (lambda x: 1 / (1 + x.exp()), 300, False),
        (lambda x: x.exp().reciprocal() + x / torch.full_like(x, math.inf), 300, False),
    ],
)
def test_an_overflow_that_a_division_hides_is_a_warning(program, size, is_wrong):
    x = torch.full((8,), size, dtype=torch.float16)
    with watch() as w:
        result = program(x)
    assert torch.allclose(result.double(), program(x.double()), atol=1e-2) != is_wrong
    assert w.origin is None
    assert [each.kind for each in w.findings] == ["absorbed_overflow"] * is_wrong
    assert w.ok != is_wrong
    assert ("an overflow of float16" in repr(w)) == is_wrong


@pytest.mark.parametrize(
    ("power", "base", "reason"),
    [
        (torch.pow, 0.0, "0 to a negative power, which divides by 0 (operands at [0]: 0, -0.5)"),
        (torch.Tensor.pow_, 0.0, "0 to a negative power"),
        (lambda x, _: x.rsqrt_(), 0.0, "1 over the root of 0"),
        (lambda x, _: x.reciprocal_(), 0.0, "a division by 0"),
        (torch.Tensor.pow_, -4.0, "negative number (operands at [0]: -4, -0.5)"),
    ],
)
def test_the_reasons_of_a_power(power, base, reason):
    with watch() as w:
        power(torch.tensor([base]), -0.5).item()
    assert reason in w.origin.message


@pytest.mark.parametrize(
    ("validates", "when"), [(False, "3."), (True, "3, in call 7 of the model.")]
)
def test_a_step_is_an_update_however_often_the_model_is_called(validates, when):
    model = net()
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    with watch(model) as w:
        for step in range(4):
            (model(torch.ones(6)).square().sum() / (3 - step)).backward()
            optimizer.step()
            if validates:
                model(torch.ones(6))
    assert f"reached the loss at step {when}" in w.origin.message


def test_a_real_overflow_is_told_from_the_scalers():
    model = net()
    optimizer, scaler = torch.optim.SGD(model.parameters(), 1e-3), torch.amp.GradScaler("cpu")
    with watch(model) as w:
        for step in range(20):
            with torch.autocast("cpu", torch.float16):
                loss = model(torch.randn(4, 6) * (1e6 if step == 15 else 1)).float().square().sum()
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
    assert (w.origin.step, w.origin.module, w.origin.phase) == (15, "0", "forward")
    assert (w.first_nonfinite.step, w.first_nonfinite.module) == (15, "0")


@pytest.mark.parametrize("on_device", [False, True])
def test_stop_raises_before_the_weights_are_spoilt(on_device):
    model = net()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def step():
        (model(torch.randn(4, 6)) * 0).sqrt().sum().backward()
        optimizer.step()

    with (
        pytest.raises(NbtensorError, match=r"derivative of `sqrt` \(test_origin.py:\d+"),
        scanning(on_device=on_device),
        watch(stop=True),
    ):
        step()
    assert all(each.isfinite().all() for each in model.parameters())
    assert not nn.modules.module._global_forward_hooks


def test_an_all_clear_says_what_it_covered():
    model = net()
    with watch(model) as w:
        model(torch.randn(4, 6))
    assert "operators, with no backward pass and no update" in repr(w)
    with watch() as w:
        loss = model(torch.randn(4, 6)).sum() * math.nan
    assert loss.isnan()
    assert "NaN reached a scalar that outlives the block" in w.origin.message


def test_a_value_that_would_overflow_float16_is_named():
    model = nn.Sequential(nn.Identity(), nn.Linear(1, 1, bias=False))
    nn.init.constant_(model[1].weight, 141_490)
    for scale, expected in ((1, ["1", ""]), (0.1, [])):
        with watch(model) as w:
            model(torch.ones(1) * scale)
        assert [each.path for each in w.findings if each.kind == "float16_overflow"] == expected


def test_the_model_can_be_copied_and_saved_in_a_watch():
    model = net()
    with watch(model) as w:
        twin = copy.deepcopy(model)
        torch.save(model, io.BytesIO())
        twin(torch.ones(6))
    torch.save(twin, io.BytesIO())
    assert w.records == []


def test_a_nan_inside_a_batch_object_is_an_input():
    class Model(nn.Linear):
        def forward(self, batch):
            return super().forward(batch.x)

    batch = type("Batch", (), {"x": torch.tensor([[1, math.nan]])})()
    with watch(model := Model(2, 2)) as w:
        model(batch)
    assert (w.origin.phase, w.origin.index) == ("input", (0, 1))


def test_the_cell_magic(shell, monkeypatch):
    shown = []
    monkeypatch.setattr(shell.display_pub, "publish", lambda data, **_: shown.append(data))
    run(shell, "%%watch w\nimport torch\nx = torch.zeros(3).log()\nx.sum().item()").raise_error()
    assert (shell.user_ns["w"].origin.line, shell.user_ns["w"].origin.operator) == (3, "log")
    assert "x = torch.zeros(3).log()" in words(shown[-1]["text/html"])


@pytest.mark.extended
@pytest.mark.skipif(not hasattr(torch.compiler, "set_stance"), reason="needs torch 2.6")
def test_a_compiled_model_runs_eagerly_and_is_compiled_again():
    calls = []

    def backend(graph, _inputs):
        return lambda *inputs: calls.append(1) or graph(*inputs)

    compiled, x = torch.compile(model := net(), backend=backend), torch.randn(4, 6)
    compiled(x)
    model[2].bias.data[1] = math.nan
    for watched in (compiled, model):
        with watch(watched) as w:
            compiled(x)
        assert w.origin.module.removeprefix("_orig_mod.") == "2"
    compiled(x)
    assert len(calls) == 2


def test_generating_is_healthy_and_a_planted_fault_is_found(shell, gpt2):
    ids = torch.arange(100, 108)[None]
    with watch(gpt2) as w:
        gpt2.generate(ids, do_sample=True, top_k=5, min_new_tokens=3, max_new_tokens=3)
    assert w.origin is None
    assert "A massive activation begins in layer `transformer.h." in w.findings[0].message
    gpt2.transformer.h[2].mlp.c_proj.weight.data *= 3e4
    with watch(gpt2.half()) as w:
        gpt2(ids)
    assert w.origin.module == "transformer.h.2.mlp.c_proj"
    assert "first read by `addmm`" in bundle(shell, w)["text/plain"]


def test_an_operand_opens_at_the_place_from_a_copy(notebook):
    x = torch.ones(30, 1, 40)
    x[7, 0, 9] = -2
    with watch() as w:
        x.sqrt().sum().item()
    x.zero_()
    live = Live(notebook, w)
    assert "input of sqrt" in words(live.html)
    opened = live.child("0", "open")
    assert "-2 at [7, 0, 9]" in words(opened["card"])
    assert opened["findings"][0]["index"] == (7, 9)


def test_two_watches_do_not_see_each_other():
    with watch() as outer, watch() as inner:
        (torch.zeros(3) / 0).nan_to_num().sum().item()
    assert (outer.origin, inner.origin) == (None, None)
    assert repr(outer) == repr(inner)


def test_data_parallel_names_the_layer():
    model = nn.DataParallel(net())
    model.module[2].weight.data[0, 0] = math.inf
    with watch(model) as w:
        model(torch.ones(4, 6))
    assert (w.origin.module, w.origin.phase) == ("module.2", "input")
    assert "The weight `module.2.weight` already held inf" in w.origin.message


def test_the_other_values_of_the_origin_are_counted():
    with watch() as w:
        (1 / torch.tensor([0.0, 1, 0, 0])).sum().item()
    assert "It also made 2 other such values." in w.origin.message


def test_data_that_held_nan_is_named_by_its_variable():
    image, depth = torch.ones(4, 3), torch.full((4, 3), math.nan)
    with watch() as w:
        (image[:2] - depth[:2]).sum().item()
    assert "The input (a part of `depth`) of `sub`" in w.origin.message


def test_the_index_is_that_of_the_variable_and_not_of_torchs_view():
    model, x = nn.GRU(1, 2, batch_first=True), torch.ones(4, 9, 1)
    x[2, 7] = math.nan
    with watch(model) as w:
        model(x)
    assert (w.origin.index, w.origin.sample) == ((2, 7, 0), 2)


@pytest.mark.parametrize("in_one_storage", [False, True])
def test_a_bad_weight_is_named_with_its_own_index(in_one_storage):
    model = net()
    if in_one_storage:
        flat = nn.utils.parameters_to_vector(model.parameters()).detach()
        nn.utils.vector_to_parameters(flat, model.parameters())
    model[2].weight.data[3, 10] = math.nan
    with watch(model) as w:
        model(torch.randn(5, 6))
    assert "The weight `2.weight` already held NaN at [3, 10]" in w.origin.message
    assert w.origin.index == (3, 10)


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("is_bad", [torch.isnan, lambda x: not torch.isfinite(x), lambda x: x != x])
@pytest.mark.parametrize("shift", [-5, 5])
def test_a_loop_that_skips_its_nan_loss_is_no_all_clear(is_bad, shift, on_device):
    def train(model):
        for _ in range(3):
            loss = (model(torch.randn(8, 6)) + shift).log().mean()
            if not is_bad(loss):
                loss.backward()

    with scanning(on_device=on_device), watch() as w:
        train(net())
    assert (w.origin and w.origin.operator) == ("log" if shift < 0 else None)


def categorical(probabilities):
    # torch.compile turns validation off for the rest of the process.
    return torch.distributions.Categorical(probabilities, validate_args=True)


@pytest.mark.parametrize("sample", [lambda p: p.multinomial(1), categorical])
def test_an_error_about_a_nan_has_its_origin(sample):
    with pytest.raises((RuntimeError, ValueError)), watch() as w:
        sample((torch.randn(2, 5) / 0.0).softmax(-1))
    assert w.origin.operator == "div"


def test_another_error_blames_nothing_and_is_no_all_clear():
    def fail():
        unused = torch.zeros(3) / 0
        raise KeyError(len(unused))

    with pytest.raises(KeyError), watch() as w:
        fail()
    assert w.origin is None
    assert not w.ok
    assert "ended by KeyError" in str(w)
    assert "It began in `div` (test_origin.py" in str(w)


def test_a_bad_target_and_a_target_of_logs_are_named():
    targets, logs = torch.full((5, 4), math.nan), torch.randn(5, 4).log_softmax(-1)
    with watch() as w:
        nn.functional.mse_loss(net()(torch.randn(5, 6)), targets).backward()
    assert "The target `targets` of `mse_loss`" in w.origin.message
    with watch() as w:
        nn.functional.kl_div(logs, logs, reduction="sum").item()
    assert "log_target=True" in w.origin.message


def test_an_optimizers_closure_is_a_forward_pass():
    model = net()
    with watch() as w:
        torch.optim.LBFGS(model.parameters()).step(
            lambda: (loss := model(torch.randn(9, 6)).log().mean()).backward() or loss
        )
    assert (w.origin.operator, w.origin.phase) == ("log", "forward")


def test_reentrant_checkpoints_make_one_backward_pass():
    model, x = net(), torch.randn(3, 6, requires_grad=True)
    with watch() as w:
        sum(checkpoint(model, x, use_reentrant=True).sum() for _ in range(3)).backward()
    assert ", 1 backward pass " in str(w)


@pytest.mark.parametrize("foreach", [False, True])
def test_an_overflow_in_an_optimizers_state_is_harm_since_it_freezes_the_weight(foreach):
    model = nn.Linear(2, 1)
    optimizer = torch.optim.Adam(model.parameters(), foreach=foreach)
    before = model.weight.detach().clone()
    with watch() as w:
        (1e25 * model(torch.ones(2))).sum().backward()
        optimizer.step()
    assert model.weight.equal(before)
    assert (w.ok, w.origin.phase) == (False, "optimizer")
    assert "`exp_avg_sq`" in w.origin.message


@pytest.mark.parametrize("where", [slice(0, 2), torch.tensor([1])], ids=["slice", "indices"])
def test_a_nan_that_is_assigned_is_born_on_that_line(where):
    x = torch.ones(4)
    with watch() as w:
        x[where] = torch.nan
        x.sum().item()
    assert w.origin.source == "x[where] = torch.nan"
    assert "already held" not in w.origin.message


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_a_mask_that_makes_a_loss_infinite_is_harm_with_no_backward_pass(smoothing):
    scores, labels = torch.randn(4, 3), torch.zeros(4, dtype=torch.int64)
    with watch() as w:
        masked = scores.masked_fill(torch.tensor([False, False, True]), -math.inf)
        loss = nn.functional.cross_entropy(masked, labels, label_smoothing=smoothing).item()
        masked.min().item()
    assert w.ok == math.isfinite(loss) == (not smoothing)


@pytest.mark.parametrize("reduce", [torch.sum, torch.mean, lambda x: x @ torch.ones(4)])
@pytest.mark.parametrize("label", [0, 2])
def test_so_is_one_in_a_loss_that_is_written_by_hand(reduce, label):
    with watch() as w:
        masked = torch.randn(4, 3).masked_fill(torch.tensor([False, False, True]), -math.inf)
        loss = -reduce(masked.log_softmax(1)[:, label])
    assert w.ok == math.isfinite(loss) == (label == 0)
    assert w.ok or (w.origin.operator == "masked_fill" and "no label is masked" in repr(w))


@pytest.mark.parametrize(
    ("last", "is_harm"),
    [("p", True), ("{'p': p}", True), ("p;", False), ("p[0]", False), ("p.nan_to_num()", False)],
)
def test_a_nan_that_the_cell_displays_is_harm(shell, last, is_harm):
    shell.run_cell("import torch; h = torch.ones(2, 3); h[1] = 0")
    shell.run_cell(f"%%watch w\np = h / h.sum(1, keepdim=True); p.nansum()\n{last}").raise_error()
    w = shell.user_ns["w"]
    assert w.ok != is_harm
    assert w.ok or (w.origin.operator, w.origin.line) == ("div", 2)


def test_a_fused_layer_whose_mask_hides_a_whole_sequence():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    is_hidden = torch.tensor([[False] * 5, [True] * 5])
    with watch() as w, torch.no_grad():
        y = layer(torch.randn(2, 5, 8), src_key_padding_mask=is_hidden)
    assert w.ok == y.isfinite().all()
    assert w.ok or "row [1, :] of its mask hides every key" in w.origin.message


def test_an_infinity_that_turns_into_nan_is_named_as_it_was_born():
    with watch() as w:
        (torch.zeros(3).log() * 0).sum().item()
    assert w.findings[0].title.startswith("-inf from `log`")
    assert re.match(r"NaN reached .* It began as -inf in `log`", w.origin.message)


def test_a_nan_that_is_left_in_the_data_has_its_origin():
    zeta = torch.linspace(0, 1.1, 100)
    with watch() as w:
        labels = torch.stack([zeta, torch.sqrt(1 - zeta**2)], 1)[:, 1]
    assert labels.isnan().any()
    assert (w.ok, w.origin.operator) == (False, "sqrt")
    assert "a tensor that outlives the block" in str(w)


@pytest.mark.parametrize(
    "clean",
    [
        torch.nan_to_num,
        torch.nan_to_num_,
        lambda x: x[~x.isnan()],
        lambda x: x[:50] * 2,
        lambda x: (x.nan_to_num(), torch.full((3,), torch.nan)),
    ],
)
def test_a_kept_nan_that_the_program_has_dealt_with_is_no_origin(clean):
    zeta = torch.linspace(0, 1.1, 100)
    with watch() as w:
        kept = [torch.sqrt(1 - zeta**2)]
        kept.append(clean(kept[0]))
    assert w.ok


@pytest.mark.parametrize("index", [(1, 2), (slice(None), 2), torch.tensor([1])])
def test_a_nan_that_is_assigned_is_put_down_to_its_number(index):
    x, model = torch.ones(3, 4), nn.Linear(4, 1)
    with watch() as w:
        x[index] = float("nan")
        model(x)
    assert "Python passed it the number NaN" in w.origin.message
