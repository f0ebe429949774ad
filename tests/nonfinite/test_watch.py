import copy
import gc
import math
import re
import weakref
from contextlib import nullcontext

import pytest
import torch
from helpers import Live, bundle, saved_size, words
from torch import nn
from torch.utils.checkpoint import checkpoint

import nbtensor
from nbtensor import NbtensorError, compare, watch


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Awkward(nn.Module):
    """In-place activations on views, a reused module, dropout and checkpointing."""

    def __init__(self, reentrant):
        super().__init__()
        self.reentrant, self.shared, self.act = reentrant, nn.Linear(8, 8), nn.ReLU(inplace=True)
        self.block = nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.3), nn.SiLU(inplace=True))
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

    def forward(self, x):
        x = self.act(self.shared(self.act(self.shared(x))))
        if torch.is_grad_enabled():
            x = checkpoint(self.block, x, use_reentrant=self.reentrant)
        return self.encoder(x)


def mlp(middle=None):
    return nn.Sequential(nn.Linear(4, 6), middle or nn.Tanh(), nn.Linear(6, 2))


def hook_count(model):
    own = sum(len(m._forward_hooks) + len(m._forward_pre_hooks) for m in model.modules())
    return own + len(nn.modules.module._global_forward_hooks)


def test_outputs_and_gradients_are_recorded_in_execution_order():
    model, x = mlp(), torch.randn(3, 4)
    with watch(model) as w:
        model(x).sum().backward()
    forward = [r.module for r in w.records if r.phase == "forward"]
    backward = [r for r in w.records if r.phase == "backward"]
    assert forward == ["0", "1", "2", ""]
    assert [r.module for r in backward if r.module] == ["2", "1", "0"]
    hidden = model[0](x)
    assert w.records[0].summary.stats.max == hidden.max().item()
    gradient = torch.autograd.grad(model[1:](hidden).sum(), hidden)[0]
    assert backward[-1].summary.stats.min == gradient.min().item()
    assert w.first_nonfinite is None


@pytest.mark.parametrize("reentrant", [True, False])
@pytest.mark.parametrize("training", [True, False])
def test_results_and_gradients_stay_bit_identical(reentrant, training):
    def step(scope):
        torch.manual_seed(1)
        model, x = Awkward(reentrant).train(training), torch.randn(2, 5, 8)
        with scope(model) as w, torch.set_grad_enabled(training):
            y = model(x)
            if training:
                y.square().sum().backward()
        assert hook_count(model) == 0
        return w, [y, torch.rand(1), *(p.grad for p in model.parameters() if training)]

    (_, plain), (w, watched) = step(nullcontext), step(watch)
    assert all(map(torch.equal, plain, watched))
    forward = [r.module for r in w.records if r.phase == "forward"]
    assert (forward.count("shared"), forward.count("block.0")) == (2, int(training))
    assert [r.module for r in w.records if r.phase == "backward"].count("shared") == 2 * training


def test_the_first_module_to_go_nonfinite_forward_is_named():
    model = mlp()
    with torch.no_grad():
        model[2].weight[1, 3] = math.nan
    model.append(nn.Tanh())
    with watch(model) as w:
        model(torch.randn(3, 4)).sum().backward()
    culprit = w.first_nonfinite
    assert (culprit.module, culprit.phase, culprit.summary.stats.first_nonfinite) == (
        "2",
        "forward",
        (0, 1),
    )
    assert "its weight has 1 NaN at [1, 3]" in repr(w)
    assert next(line for line in repr(w).splitlines() if line.startswith("forward.")).startswith(
        "forward.2 "
    )


@pytest.mark.parametrize("position", [0, 1])
def test_the_first_module_to_go_nonfinite_backward_is_named(position):
    model = nn.Sequential(nn.Identity(), nn.Linear(4, 2))
    model.insert(position, Apply(torch.sqrt))
    x = torch.ones(3, 4)
    x[2, 1] = 0
    with watch(model) as w:
        model(x.requires_grad_()).sum().backward()
    culprit = w.first_nonfinite
    assert (culprit.module, culprit.phase) == (str(position), "backward")
    assert culprit.summary.stats.first_nonfinite == (2, 1)


def test_no_module_is_blamed_for_its_input_or_for_the_loss():
    model = mlp()
    with watch(model) as w:
        model(torch.full((1, 4), math.nan)).sum().backward()
    assert w.first_nonfinite is None
    assert "argument `0` of the model (Sequential) has" in repr(w)
    with watch(model) as w:
        (model(torch.ones(1, 4)) * math.inf).sum().backward()
    assert w.first_nonfinite is None
    assert "the loss gave" in repr(w)


def test_a_causal_mask_is_no_culprit():
    model = Apply(lambda x: x + torch.full((16, 16), -math.inf).triu(1))
    with watch(model) as w:
        model(torch.randn(16, 16))
    assert w.first_nonfinite is None


def test_it_holds_no_activation_and_not_the_model(notebook):
    model, seen = mlp(), []
    model[0].register_forward_hook(
        lambda m, i, out: seen.append(weakref.ref(out.untyped_storage()))
    )
    gc.disable()
    try:
        with watch(model) as w:
            model(torch.randn(3, 4)).sum().backward()
            assert seen[0]() is None
    finally:
        gc.enable()
    live, held = Live(notebook, w), weakref.ref(model)
    del model
    gc.collect()
    assert held() is None
    assert "keep=True" in live.child("0", "open")["card"]


def test_it_stays_bounded_and_keeps_the_culprits_step():
    step = 0
    model = mlp(Apply(lambda x: x / (step != 20)))
    with watch(model, max_steps=3) as w:
        for step in range(60):  # noqa: B007
            model(torch.randn(3, 4)).sum().backward()
    assert sorted({r.step for r in w.records}) == [0, 20, 57, 58, 59]
    assert (w.first_nonfinite.step, w.first_nonfinite.module) == (20, "1")


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_hooks_go_whatever_happens(error):
    def fail(_):
        raise error

    model = mlp(Apply(fail))
    with pytest.raises(error), watch(model) as w:
        model(torch.randn(3, 4))
    assert hook_count(model) == 0
    assert [r.module for r in w.records] == ["0"]


def test_a_backward_pass_after_the_block_records_nothing():
    model = mlp()
    with watch(model) as w:
        loss = model(torch.randn(3, 4)).sum()
    loss.backward()
    assert {r.phase for r in w.records} == {"forward"}


def test_what_is_no_module_is_refused():
    with pytest.raises(TypeError, match=r"takes a torch\.nn\.Module"):
        watch(torch.ones(1))


def test_copies_stay_within_their_budget():
    model, x = mlp(), torch.randn(100, 4)
    with watch(model, keep=True, keep_bytes=3000) as w, watch(model) as plain:
        model(x)
    assert "2.34 KiB kept" in repr(w)
    assert "3 tensors did not fit" in repr(w)
    assert "raise keep_bytes" in repr(compare(w, w))
    with pytest.raises(NbtensorError, match="keep=True"):
        compare(w, plain)


def test_a_real_model_has_its_nan_found_and_its_runs_part(shell, gpt2):
    ids = torch.arange(100, 116)[None]
    other = copy.deepcopy(gpt2)
    other.transformer.h[4].mlp.act = nn.ReLU()
    with torch.no_grad(), watch(other, keep=True) as a, watch(gpt2, keep=True) as b:
        other(ids), gpt2(ids)
    assert "The runs part at forward.transformer.h.4.mlp.act" in repr(compare(a, b))
    gpt2.transformer.h[3].mlp.c_fc.weight.data[7, 9] = math.inf
    with watch(gpt2) as w:
        gpt2(ids, labels=ids).loss.backward()
    assert w.first_nonfinite.module == "transformer.h.3.mlp.c_fc"
    assert w.first_nonfinite.summary.stats.first_nonfinite == (0, 0, 9)
    data = bundle(shell, w)
    assert "its weight has 1 +inf at [7, 9]" in words(data["text/html"])
    assert saved_size(data) <= 64_000
    assert nbtensor.Watch is type(w)


def test_the_table_and_its_chart_follow_execution_order():
    model = torch.nn.Sequential(
        *(
            torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh(), torch.nn.Tanh())
            for _ in range(9)
        )
    )
    model[2][0].bias.data[1] = torch.nan
    with nbtensor.watch(model) as w:
        model(torch.ones(4))
    shown = words(w._repr_mimebundle_()["text/html"])
    assert "not finite, from 2.0" in shown
    listed = re.findall(r"forward\.([\d.]*\d) ", shown)
    assert listed[1:6] == ["0.0", "0.1", "0.2", "0", "1.0"]


def test_the_log_of_a_determinant_or_of_a_failed_factor_is_not_told_to_add_an_eps():
    small = (1e-3 * torch.eye(40)).requires_grad_()
    with watch() as w:
        small.det().log().backward()
    assert "Use logdet" in repr(w)
    indefinite = torch.tensor([[1.0, 2], [2, 1]], requires_grad=True)
    with watch() as w:
        torch.linalg.cholesky_ex(indefinite).L.diagonal().log().sum().backward()
    assert "factorisation that has failed" in repr(w)


def test_a_mask_times_an_infinity_is_not_said_to_be_finite():
    scores = torch.randn(4, 4, requires_grad=True)
    with watch() as w:
        (scores + torch.eye(4) * -math.inf).logsumexp(1).sum().backward()
    assert "0 times an infinity" in repr(w)


def test_a_ratio_of_probabilities_that_underflow_is_not_given_an_eps():
    logs = torch.tensor([-25.0, -2.0], requires_grad=True)
    with watch() as w:
        (logs.exp().half() / logs.detach().exp().half()).sum().item()
    assert "an exp has become 0 in float16" in repr(w)


def test_rows_of_a_codebook_are_no_samples():
    class Codes(nn.Embedding):
        def forward(self, x):
            chosen = nn.functional.one_hot(torch.arange(len(x)) // 2, 8).float()
            self.weight.data.copy_(chosen.T @ x / chosen.sum(0)[:, None])
            return x

    with watch(model := Codes(8, 4)) as w:
        model(torch.randn(8, 4))
    assert w.origin.sample is None
