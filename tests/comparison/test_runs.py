"""Where two runs part, why, and when they agree to rounding."""

import copy
import json

import pytest
import safetensors.torch
import torch
from disagreements import CASES
from mutated_ports import MODELS, is_blamed, trials, watched
from torch import nn

import nbtensor
from nbtensor import compare, dump, watch


def kinds(result):
    return [each.kind for each in result.findings]


def small(*layers):
    torch.manual_seed(0)
    first, last = nn.Linear(8, 8), nn.Linear(8, 4)
    return nn.Sequential(first, *layers, last).eval()


class Function(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


@pytest.fixture
def x():
    return torch.randn(16, 8, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.extended
def test_each_planted_mistake_is_blamed_on_its_place(name):
    for label, block, mistake, result in trials(name, depth=2, seed=0):
        assert is_blamed(result, block, mistake), (label, block, result.findings[:1])
        assert mistake.cause in (None, *kinds(result)), (label, block)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", MODELS)
def test_a_correct_port_is_not_accused(name, dtype):
    torch.manual_seed(1)
    original, port, x = MODELS[name][0](2)
    runs = watched(port, x, dtype, backward=True), watched(original, x, backward=True)
    result = compare(*runs, pair_by="order")
    assert (result.ok, result.identical, result.findings) == (True, False, ())
    of_gradients, of_layers = result.unchecked
    assert "those of the weights" in of_gradients
    assert "no partner" in of_layers
    if dtype == torch.bfloat16:
        assert "agree, to bfloat16's rounding" in repr(result).splitlines()[0]
        assert not compare(*runs, pair_by="order", rtol=1e-4, atol=0).ok


@pytest.mark.parametrize("seed", range(3))
def test_rounding_of_gradients_is_no_parting(seed):
    torch.manual_seed(seed)
    layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, batch_first=True)
    model = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    x = torch.randn(4, 12, 32)
    runs = (watched(model, x, each, backward=True) for each in (torch.bfloat16, torch.float32))
    nbtensor.assert_close(*runs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_wrong_derivative_is_found(x, dtype):
    straight_through = Function(lambda x: x + (x.relu() - x).detach())
    runs = (
        watched(small(straight_through), x, dtype, backward=True),
        watched(small(nn.ReLU()), x, backward=True),
    )
    found = compare(*runs).findings[0]
    assert found.path == "backward.0"
    assert "the backward pass of 1" in found.message


@pytest.mark.parametrize("pair_by", ["name", "order"])
def test_a_gradient_that_is_cut_off_is_no_spare_layer(x, pair_by):
    runs = (watched(small(Function(f)), x, backward=True) for f in (torch.detach, torch.clone))
    assert not compare(*runs, pair_by=pair_by).ok


@pytest.mark.parametrize("pair_by", ["name", "order"])
@pytest.mark.parametrize("layer", [nn.BatchNorm1d(8), nn.Dropout(0.3)])
def test_training_mode_is_named(x, layer, pair_by):
    model = small(layer)
    result = compare(watched(copy.deepcopy(model).train(), x), watched(model, x), pair_by=pair_by)
    assert result.first_path == "forward.1"
    assert "in training mode in actual, and in eval mode in expected" in repr(result)


def test_training_mode_is_no_cause_where_it_changes_nothing(x):
    model = small().train()
    model[0].weight.data = model[0].weight.data.T
    result = compare(watched(model, x), watched(small(), x))
    assert "training_mode" not in kinds(result)
    assert "`weight` is the transpose" in repr(result)


def test_a_setting_that_rounding_hides_is_still_told(x):
    other_eps = watched(small(nn.LayerNorm(8, 1e-6)), x, torch.bfloat16)
    result = compare(other_eps, watched(small(nn.LayerNorm(8)), x))
    assert result.ok
    assert "`eps` is 1e-06 in actual" in result.unchecked[0]


def test_an_extra_layer_at_the_end_is_named(x):
    longer = nn.Sequential(*small(), nn.Sigmoid())
    result = compare(watched(longer, x), watched(small(), x), pair_by="order")
    assert result.findings[0].path == "forward.2"
    assert "actual ≈ sigmoid(expected)" in repr(result)
    result = compare(watched(small(), x), watched(longer, x), pair_by="order")
    assert "Expected runs 2 (Sigmoid) there" in repr(result)


@pytest.mark.parametrize("pair_by", ["name", "order"])
@pytest.mark.parametrize("name", CASES)
def test_reported_disagreements(name, pair_by):
    def compared(*, fixed):
        actual, expected, (x,) = CASES[name].build(fixed)
        return compare(watched(actual, x), watched(expected, x), pair_by=pair_by)

    # Both sides hold the same weight there, and the code that splits its output differs.
    place = "blocks.0.attn" if name == "diffusion_checkpoint_served" else CASES[name].module
    assert compared(fixed=False).findings[0].evidence["layer"] == place
    # That fix still rounds the weights to float16, in a model that computes in float32.
    assert compared(fixed=True).ok == (name != "lora_merged_and_saved")


@pytest.mark.parametrize("pair_by", ["name", "order"])
def test_a_wrong_side_result_is_not_cleared_by_the_layers_after_it(x, pair_by):
    def forward(x, side, first, last):
        return side(x), last(first(x).relu())

    right = Function(forward, nn.Linear(8, 2), *small())
    wrong = copy.deepcopy(right)
    wrong.layers[0].reset_parameters()
    result = compare(watched(wrong, x), watched(right, x), pair_by=pair_by)
    assert result.findings[0].evidence["layer"] == "layers.0"


def test_a_folded_norm_agrees_in_the_backward_pass_too():
    folded, plain, (x,) = CASES["detector_fused"].build(True)
    result = compare(watched(folded, x, backward=True), watched(plain, x, backward=True))
    assert result.ok
    assert "agree again: forward.layers.0.conv" in result.unchecked[0]


def test_weights_that_were_saved_in_16_bits_are_named(x):
    for dtype in (torch.bfloat16, torch.float16):
        result = compare(watched(small().to(dtype).float(), x), watched(small(), x))
        assert "rounded to 16 bits" in repr(result)


def test_weights_that_were_trained_a_little_are_not_taken_for_rounded_ones(x):
    tuned = small()
    for weight in tuned.parameters():
        weight.data *= 1 + torch.randn_like(weight) / 1000
    text = repr(compare(watched(tuned, x), watched(small(), x)))
    assert "has other values" in text
    assert "16 bits" not in text


def test_other_inputs_are_not_blamed_on_a_layer(x):
    result = compare(watched(small(), x * 255), watched(small(), x))
    assert "given different inputs" in repr(result).splitlines()[0]
    assert "actual ≈ 255 × expected" in repr(result)


def test_a_factor_that_a_norm_hides_is_blamed_where_it_enters(x):
    def model(factor):
        def forward(x, first, norm, last):
            x = first(x) * factor
            return x + last(norm(x))

        torch.manual_seed(0)
        return Function(forward, nn.Linear(8, 8), nn.LayerNorm(8, eps=0), nn.Linear(8, 8))

    result = compare(watched(model(4), x), watched(model(1), x))
    assert "in its own code after layers.0 and before layers.1" in repr(result)


def test_blocks_with_other_edges_agree(x):
    first, last = small()
    inside = nn.Sequential(Function(lambda x, layer: layer(x).tanh(), first), last)
    outside = Function(lambda x, a, b: b(a(x).tanh()), nn.Sequential(first), last)
    assert compare(watched(inside, x), watched(outside, x), pair_by="order").ok
    assert compare(watched(outside, x), watched(inside, x), pair_by="order").ok


def test_layers_in_another_layout_agree():
    x = torch.randn(3, 5, 8)
    flat = Function(
        lambda x, inner: inner(x.transpose(0, 1).flatten(0, 1)).view(5, 3, 4).transpose(0, 1),
        small(),
    )
    assert compare(watched(flat, x), watched(small(), x), pair_by="order").ok


def test_models_whose_results_do_not_pair_get_no_all_clear(x):
    longer = nn.Sequential(*small(), nn.Linear(4, 3))
    assert not compare(watched(longer, x), watched(small(), x), pair_by="order").ok
    assert not compare(watched(small(), x), watched(longer, x), pair_by="order").ok


def test_an_error_that_grows_without_a_jump_gets_no_all_clear():
    model = nn.Sequential(*(Function(lambda x: 4 * x * (1 - x)) for _ in range(30)))
    x = torch.rand(200)
    assert kinds(compare(watched(model, x), watched(model, x, torch.float64)))[0] == "drift"


def test_steps_that_were_not_kept_are_named(x):
    def run(faster_from, **arguments):
        model = small()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        with watch(model, keep=True, **arguments) as w:
            for step in range(7):
                optimizer.param_groups[0]["lr"] = 0.2 if step >= faster_from else 0.1
                optimizer.zero_grad()
                model(x).square().mean().backward()
                optimizer.step()
        return w

    whole = compare(run(1), run(9))
    assert whole.first_path == "step 2.forward.0"
    assert "an earlier update differed" in repr(whole)
    cut = repr(compare(run(1, max_steps=2), run(9, max_steps=2)))
    assert "part at step 5 or earlier" in cut
    assert "kept nothing of steps 1 to 4" in cut


def test_a_dump_is_blamed_like_its_watch_and_so_is_one_of_version_1(x, tmp_path):
    path = tmp_path / "w.safetensors"
    wrong, right = watched(small(nn.LayerNorm(8, 0.1)), x), watched(small(nn.LayerNorm(8)), x)
    dump(wrong, path)
    assert compare(path, right).findings == compare(wrong, right).findings
    assert "`eps` is 0.1 in actual" in repr(compare(path, right, pair_by="order"))
    records = [
        {"name": each.path, "kind": each.kind, "phase": each.phase, "step": each.step}
        for each in wrong.records
    ]
    ours = {"version": 1, "order": [], "lod": {}, "watch": {"version": 1, "records": records}}
    safetensors.torch.save_file(wrong.tensors(), path, {"nbtensor": json.dumps(ours)})
    for pair_by in ("name", "order"):
        assert compare(path, right, pair_by=pair_by).findings[0].path == "forward.1"
        assert compare(right, path, pair_by=pair_by).findings[0].path == "forward.1"
        assert compare(path, wrong, pair_by=pair_by).identical


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (torch.sigmoid, "actual ≈ sigmoid(expected)"),
        (lambda x: x.softmax(0), "actual ≈ softmax(expected) along axis 0"),
        (lambda x: x.log_softmax(1), "actual ≈ log_softmax(expected) along axis 1"),
        (lambda x: x.roll(1, 0), "along axis 0: its value at i is that of expected at i − 1"),
        (lambda x: x.roll(-1, 1), "along axis 1: its value at i is that of expected at i + 1"),
    ],
)
def test_a_simple_relation_of_two_tensors_is_named(x, change, words):
    assert words in compare(change(x), x).findings[1].message
    assert kinds(compare(x, change(x)))[1] == kinds(compare(change(x), x))[1]
    assert kinds(compare(change(x.flip(0, 1)), x)) == ["mismatch"]


@pytest.mark.extended
def test_an_adapted_model_pairs_with_its_base(x):
    peft = pytest.importorskip("peft")
    base = small(nn.ReLU())
    tuned = peft.get_peft_model(copy.deepcopy(base), peft.LoraConfig(target_modules=["0", "2"]))
    assert (len(compare(tuned, base).pairs), compare(tuned, base).only_in_expected) == (4, ())
    assert (len(compare(base, tuned).pairs), compare(base, tuned).only_in_actual) == (4, ())
    tuned.base_model.model[2].lora_B["default"].weight.data += 1
    found = compare(watched(tuned, x), watched(base, x)).findings[0]
    assert found.path == "forward.base_model.model.2"


@pytest.mark.parametrize("is_loaded", [True, False])
def test_a_small_difference_does_not_hide_a_large_one_after_it(is_loaded):
    expected = small(nn.Tanh())
    actual = copy.deepcopy(expected)
    actual[0].weight.data *= 1.002
    if not is_loaded:
        actual[2].reset_parameters()
    x = torch.randn(16, 8)
    runs = []
    for model in (actual, expected):
        with watch(model, keep=True) as w:
            model(x)
        runs.append(w)
    partings = [each.path for each in compare(*runs).findings if each.kind == "parting"]
    assert partings == ["forward.0"] + ["forward.2"] * (not is_loaded)


def compared_by_order(actual, expected, x):
    return compare(watched(actual, x), watched(expected, x), pair_by="order")


def test_a_layer_that_was_fused_is_not_said_to_be_missing(x):
    gate, value, out, fused = (nn.Linear(8, width) for width in (8, 8, 4, 16))
    for name in ("weight", "bias"):
        getattr(fused, name).data = torch.cat([getattr(each, name) for each in (gate, value)])

    def wrong(x, fused, out):
        first, second = fused(x).chunk(2, 1)
        return out(first.sigmoid() * second)

    original = Function(lambda x, g, v, o: o(g(x).tanh() * v(x)), gate, value, out)
    first = nn.Linear(8, 8)
    runs = nn.Sequential(first, Function(wrong, fused, out)), nn.Sequential(first, original)
    assert kinds(compared_by_order(*runs, x)) == ["parting", "mismatch"]


def test_a_container_that_returns_its_last_layers_output_is_not_blamed(x):
    up, down = nn.Linear(8, 16), nn.Linear(16, 8)
    port = Function(lambda x, mlp: mlp(x), nn.Sequential(up, down))
    original = Function(lambda x, up, down: x + down(up(x)), up, down)
    result = compared_by_order(port, original, x)
    assert result.findings[0].evidence["layer"] == ""
    assert "residual" in kinds(result)


@pytest.mark.parametrize("is_swapped", [False, True])
def test_a_merged_adapter_is_paired_with_its_wrapper(is_swapped):
    base, down, up = nn.Linear(64, 64), nn.Linear(64, 4, False), nn.Linear(4, 64, False)
    adapted = Function(lambda x, base, down, up: base(x) + up(down(x)) / 20, base, down, up)
    merged = copy.deepcopy(base)
    merged.weight.data += up.weight @ down.weight / 20
    x, head = torch.randn(16, 64), nn.Linear(64, 64)
    runs = [
        watched(nn.Sequential(merged, copy.deepcopy(head)), x, torch.bfloat16),
        watched(nn.Sequential(adapted, head), x),
    ]
    assert compare(*runs[:: -1 if is_swapped else 1], pair_by="order").ok


class ConvolutionWithRelu(nn.Conv2d):
    def forward(self, x):
        return super().forward(x).relu()


def fused_and_plain():
    blocks = [(nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.ReLU()) for _ in range(2)]
    plain = nn.Sequential(*blocks[0], *blocks[1], nn.Flatten(), nn.Linear(512, 5))
    images = torch.randn(64, 8, 12, 12)
    for _ in range(30):
        plain(images)
    fused = copy.deepcopy(plain.eval())
    for at in (0, 3):
        fused[at], fused[at + 1] = nn.utils.fuse_conv_bn_eval(*plain[at : at + 2]), nn.Identity()
    return fused, plain, images


def test_a_wrong_fold_is_not_blamed_on_an_earlier_right_one():
    fused, plain, images = fused_and_plain()
    fused[3].bias.data += 1
    result = compare(watched(fused, images), watched(plain, images))
    assert result.findings[0].evidence["layer"] == "3"


def test_a_fused_layer_meets_a_tolerance_where_expected_has_caught_up():
    fused, plain, images = fused_and_plain()
    fused[0].weight.data *= 1.001
    runs = watched(fused, images), watched(plain, images)
    assert compare(*runs, atol=0.05, rtol=0).ok
    strict = compare(*runs, atol=1e-4, rtol=0)
    assert strict.findings[0].evidence["layer"] == "0"
    assert strict.findings[0].evidence["error"] == strict.pairs["forward.1"].rel_l2
    assert "the error is that at forward.1" in repr(strict)
    assert "forward.3" not in strict.pairs


@pytest.mark.parametrize("noise", [0, 0.02])
def test_an_activation_that_was_fused_into_its_layer_is_no_extra_one(noise):
    fused, plain, images = fused_and_plain()
    for at in (0, 3):
        fused[at].weight.data *= 1 + noise * torch.randn_like(fused[at].weight)
        layer = ConvolutionWithRelu(8, 8, 3)
        layer.load_state_dict(fused[at].state_dict())
        fused[at], fused[at + 2] = layer, nn.Identity()
    result = compare(
        watched(fused, images), watched(plain, images), pair_by="order" if noise else "name"
    )
    assert result.ok != bool(noise)
    assert all(each.evidence.get("error", 0) < 0.1 for each in result.findings)


def test_a_layer_that_returns_a_tuple_is_paired_with_its_namesake(x):
    def model(inner, unpack):
        return Function(lambda x, layer, last: last(x + unpack(layer(x))), inner, last)

    last = nn.Linear(8, 8)
    actual = model(Function(lambda x: x.tanh() / 2), lambda output: output)
    expected = model(Function(lambda x: (x.tanh(), None)), lambda output: output[0])
    by_name = compare(watched(actual, x), watched(expected, x))
    assert by_name.first_path == compared_by_order(actual, expected, x).first_path
    assert "its own code" not in repr(by_name)


def test_a_dropout_inside_a_layer_that_was_merged_is_named(x):
    merged = nn.Linear(8, 8)
    parts = Function(lambda x, base, drop: base(drop(x)), merged, nn.Dropout())
    runs = (watched(nn.Sequential(each), x) for each in (merged, parts))
    assert "In expected, its dropout 0.layers.1 is in training mode" in repr(compare(*runs))


def test_a_time_that_comes_first_does_not_move_the_blame_into_the_function(x):
    def solver(weight):
        def forward(y, f):
            return f(torch.tensor(1.0), y + weight * f(torch.tensor(0.0), y))

        return nn.Sequential(Function(forward, field))

    class Field(nn.Sequential):
        def forward(self, t, y):
            return self[0](y)

    field = Field(nn.Linear(8, 8))
    result = compare(watched(solver(1.0), x), watched(solver(0.5), x))
    assert result.findings[0].evidence["layer"] == "0"


def test_the_gradients_of_weights_are_said_not_to_be_compared(x):
    result = compare(*(watched(small(), x, backward=True) for _ in "ab"))
    assert "those of the weights" in result.unchecked[-1]


def test_an_eps_is_compared_under_each_librarys_name(x):
    class Norm(nn.Module):
        def __init__(self, **eps):
            super().__init__()
            vars(self).update(eps)
            self.divide = lambda x: x / (x.square().mean() + sum(eps.values())).sqrt()

        def forward(self, x):
            return self.divide(x)

    runs = (watched(nn.Sequential(each), x) for each in (Norm(eps=0.1), Norm(variance_epsilon=0.2)))
    assert "`eps` is 0.1 in actual and 0.2 in expected" in repr(compare(*runs))
