"""A probe names each wrong dependence, agrees with torch's counts, and changes nothing."""

import copy
import gc
import random
import weakref

import numpy as np
import probed_models
import pytest
import slips
import torch
from helpers import saved_size, soup, words
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode
from torch_state import torch_state

from nbtensor import NbtensorError, probe, to_html


def warnings_of(result):
    return [each for each in result.findings if each.severity != "info"]


@pytest.mark.parametrize("name", probed_models.FAULTY)
def test_a_fault_is_named_with_its_layer_and_line(name):
    make, kind, path, line = probed_models.FAULTY[name]
    result = probe(*make())
    (finding,) = warnings_of(result)
    assert (finding.kind, finding.path or None) == (kind, path)
    assert line is None or finding.line == line
    assert not result.ok
    assert finding.message.replace("`", "") in words(to_html(result))


@pytest.mark.parametrize("name", probed_models.HEALTHY)
def test_a_healthy_model_gets_no_false_alarm(name):
    result = probe(*probed_models.HEALTHY[name]())
    assert result.ok, str(result)


@pytest.mark.parametrize("name", slips.SLIPS | slips.HEALTHY)
def test_samples_mix_only_in_the_loops_that_are_labelled_so(name):
    case = (slips.SLIPS | slips.HEALTHY)[name]
    model, run = case.build()
    model = model.maker if isinstance(model, nn.ModuleDict) else model
    batches = []

    def stop(_module, arguments):
        batches.append(arguments)
        raise InterruptedError

    with model.register_forward_pre_hook(stop), pytest.raises(InterruptedError):
        run()
    found = [(each.kind, each.line) for each in warnings_of(probe(model, *batches[0]))]
    if name in ("layers_in_a_python_list", "a_layer_made_in_forward"):
        assert [kind for kind, _ in found] == ["unregistered_weights"]
    else:
        assert found == [(case.kind, case.line)] * (case.kind == "samples_mix")


def test_the_layers_are_those_that_hooks_and_torchs_counter_see():
    model, x = probed_models.HEALTHY["convolutions_with_batch_norm_and_dropout"]()
    layers = probe(model, x).layers
    shapes = {}
    for path, module in model.named_modules():
        module.register_forward_hook(lambda _, __, y, path=path: shapes.update({path: y.shape}))
    with FlopCounterMode(display=False) as counter:
        model(x)
    counts = {name: sum(each.values()) for name, each in counter.get_flop_counts().items()}
    assert [each.path for each in layers] == ["", *"012345"]
    assert {each.path: each.shapes for each in layers} == {p: (s,) for p, s in shapes.items()}
    assert layers[0].flops == counter.get_total_flops() > 0
    assert [each.flops for each in layers[1:]] == [
        counts.get(f"Sequential.{n}", 0) for n in range(6)
    ]


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(8, 16, 2, batch_first=True, bidirectional=True),
        lambda: nn.GRU(8, 16, batch_first=True),
        lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True),
    ],
)
def test_a_fused_kernel_has_the_flops_of_its_plain_form(make, monkeypatch):
    model, x = make(), torch.randn(3, 5, 8)
    flops = probe(model, x).layers[0].flops
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model(x)
    assert flops == counter.get_total_flops() > 0


class Stateful(nn.Module):
    """It changes all that a call can change."""

    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(9, 4, max_norm=0.5), nn.BatchNorm1d(4)
        self.register_buffer("mean", torch.zeros(4))
        self.hidden, self.history = None, []

    def forward(self, ids, scale, cache):
        scale.mul_(2)
        y = nn.functional.dropout(self.norm(self.embed(ids))) * scale
        self.mean, self.hidden = self.mean + y.mean(0).detach(), y
        self.history.append(random.random() + np.random.random())  # noqa: NPY002
        cache["seen"].append(y)
        return y


def test_it_leaves_everything_as_it_was_and_holds_nothing():
    model, ids, scale = Stateful(), torch.arange(6), torch.ones(6, 1)
    model.embed.weight.grad = torch.ones(9, 4)
    cache = {"seen": [torch.ones(1)]}

    def everything():
        tensors = [*model.state_dict(keep_vars=True).values(), model.embed.weight.grad, scale]
        return (
            [(id(x), x._version, x.tolist()) for x in tensors],
            (model.hidden, [*model.history], len(cache["seen"]), model.norm.weight.grad),
            [each.training for each in model.modules()],
            (torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[2]),  # noqa: NPY002
            (torch_state(model), torch.backends.mha.get_fastpath_enabled()),
        )

    before = everything()
    result = probe(model, ids, scale, cache=cache)
    assert everything() == before
    assert result.layers[0].shapes == ((6, 4),)
    weight = weakref.ref(model.embed.weight)
    model = before = None
    gc.collect()
    assert weight() is None


def test_the_models_own_error_is_raised_with_the_model_unchanged():
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(5, 2))
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        probe(model, torch.randn(3, 4))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    with pytest.raises(NbtensorError, match="lazy"):
        probe(nn.LazyLinear(2), torch.ones(2, 2))
    with pytest.raises(TypeError, match="not dict"):
        probe({})


@pytest.mark.parametrize(
    ("model", "x", "reason"),
    [
        (nn.Linear(4, 2), torch.ones(1, 4), "a batch of 2 or more"),
        (probed_models.Net(lambda _, x: x.sum()), torch.ones(3, 4), "no tensor of samples"),
        (probed_models.Net(lambda _, x: x * 0), torch.ones(3, 4), "did not change with `x`"),
    ],
)
def test_what_cannot_be_checked_is_no_all_clear(model, x, reason):
    result = probe(model, x)
    assert not result.ok
    assert reason in result.unchecked[0]


def test_the_card_is_small_keeps_the_last_layer_and_its_names_stay_text():
    model = nn.Sequential(*(nn.Sequential(nn.Linear(4 + n, 5 + n), nn.ReLU()) for n in range(99)))
    model.add_module("<img src=x>", nn.Linear(103, 2))
    html = to_html(probe(model, torch.randn(2, 4)))
    assert "<img src=x>" in words(html)
    assert not soup(html).select("img[src=x]")
    assert saved_size({"text/html": html}) <= 64_000


@pytest.mark.extended
def test_a_pretrained_language_model_is_causal_and_its_padding_is_masked(gpt2):
    ids = torch.randint(300, 900, (3, 9))
    mask = (torch.arange(9) >= torch.tensor([0, 2, 4])[:, None]).long()
    (finding,) = warnings_of(probe(gpt2, ids, attention_mask=mask))
    assert "pass position ids" in finding.remedy
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    result = probe(gpt2, ids, attention_mask=mask, position_ids=positions, labels=ids.clone())
    assert result.ok, str(result)
    assert "no position sees a later one of `input_ids`; padding does not leak" in str(result)
    assert "GPT2Block, each of 6" in str(result)
    gpt2.transformer.h[3].register_forward_pre_hook(lambda _, given: (given[0].flip(1), *given[1:]))
    (finding,) = warnings_of(probe(gpt2, ids))
    assert finding.kind == "sees_future"
    assert finding.path.startswith("transformer.h.3")


def test_a_pass_names_the_terms_on_which_the_samples_stay_apart():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    assert "In training it mixes samples" in probe(model, torch.randn(3, 4)).unchecked[0]
    assert probe(model.eval(), torch.randn(3, 4)).unchecked == ()
    assert "Check `batch_first`" in repr(probe(nn.GRU(4, 4), torch.randn(3, 5, 4)))


def test_an_output_that_a_broadcast_with_zeros_made_square_is_no_all_clear():
    def forward(net, x):
        return x.sum(1) + 0 * net.head(x)

    found = probe(probed_models.Net(forward, head=nn.Linear(3, 1)), torch.randn(6, 3))
    assert not found.ok
    assert "broadcast of [6] against [6, 1]" in found.unchecked[0]


@pytest.mark.parametrize("pool", [torch.sum, torch.mean, torch.amax])
def test_pooling_over_zeros_is_a_leak_if_the_padding_changes_the_output(pool):
    def forward(net, ids):
        return pool(net.embed(ids), 1)

    model = probed_models.Net(forward, embed=nn.Embedding(9, 32, padding_idx=0))
    ids = torch.tensor([[1, 2, 3, 4, 5], [6, 7, 0, 0, 0]])
    result = probe(model, ids)
    assert result.ok == torch.allclose(model(ids)[1], model(ids[1:, :2])[0])
    assert ("Padding leaks" in str(result)) != result.ok


@pytest.mark.parametrize("is_on_the_left", [False, True])
def test_packing_needs_the_padding_on_the_right(is_on_the_left):
    class Packed(nn.Module):
        def forward(self, ids, lengths):
            packed = nn.utils.rnn.pack_padded_sequence(self.embed(ids), lengths, True, False)
            return self.rnn(packed)[1][0]

    model = Packed()
    model.embed, model.rnn = nn.Embedding(9, 4), nn.GRU(4, 7)
    ids = torch.tensor([[1, 2, 3, 4, 5], [6, 7, 0, 0, 0], [8, 1, 2, 0, 0]])
    found = probe(model, ids.flip(1) if is_on_the_left else ids, ids.ne(0).sum(1))
    assert [each.kind for each in found.findings] == ["padding_leaks"] * is_on_the_left


def test_the_one_sample_that_reaches_the_last_position_is_found():
    def forward(net, ids):
        return net.rnn(net.embed(ids))[0][:, -1]

    model = probed_models.Net(forward, embed=nn.Embedding(9, 4, padding_idx=0), rnn=nn.GRU(4, 3))
    ids = torch.randint(1, 9, (32, 6))
    ids[torch.arange(32) != 10, -1] = 0
    assert probe(model, ids).findings[0].kind == "samples_mix"


@pytest.mark.parametrize("layer", [0, -1])
@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_the_top_of_a_recurrent_stack_is_unused_if_it_gets_no_gradient(kind, layer):
    def forward(net, x):
        state = net.rnn(x)[1]
        return (state[0] if kind is nn.LSTM else state)[layer]

    model = probed_models.Net(forward, rnn=kind(3, 6, 2, batch_first=True))
    found = probe(model, x := torch.randn(4, 5, 3))
    model(x).sum().backward()
    assert found.ok == bool(model.rnn.weight_hh_l1.grad.any())


def test_a_head_that_starts_at_zero_is_no_unused_top_of_a_stack():
    def forward(net, x):
        return net.head(net.rnn(x)[1][-1])

    model = probed_models.Net(forward, rnn=nn.GRU(3, 6, 2, batch_first=True), head=nn.Linear(6, 2))
    nn.init.zeros_(model.head.weight)
    assert probe(model, torch.randn(4, 5, 3)).findings == ()


def test_a_batch_that_names_the_models_arguments_is_unpacked():
    class Masked(nn.Linear):
        def forward(self, x, mask):
            return super().forward(x * mask)

    class OfABatch(nn.Linear):
        def forward(self, batch):
            return super().forward(batch["x"] * batch["mask"])

    batch = {"x": torch.randn(4, 3), "mask": torch.rand(4, 3)}
    model = Masked(3, 2)
    assert repr(probe(model, batch)) == repr(probe(model, **batch))
    assert probe(OfABatch(3, 2), batch).ok


@pytest.mark.parametrize("seed", range(8))
def test_a_reshape_inside_attention_is_not_blamed_for_a_missing_batch_first(seed):
    torch.manual_seed(seed)
    ids = torch.randint(1, 3, (8, 13)) * (torch.arange(13) < torch.randint(4, 14, (8, 1)))
    layer = nn.TransformerEncoderLayer(32, 4, 32)
    model = probed_models.Net(
        lambda net, x: net.layer(net.table(x)).mean(1), table=nn.Embedding(3, 32), layer=layer
    )
    assert "batch_first" in repr(probe(model, ids))


def test_a_batch_of_several_inputs_is_unpacked():
    model, batch = nn.Bilinear(3, 4, 2), [torch.randn(5, 3), torch.randn(5, 4)]
    assert repr(probe(model, batch)) == repr(probe(model, *batch))


@pytest.mark.extended
def test_the_pooler_of_a_library_model_may_go_unused():
    from transformers import BertConfig, BertModel

    bert = BertModel(
        BertConfig(vocab_size=20, hidden_size=8, num_hidden_layers=1, num_attention_heads=2)
    )
    model = probed_models.Net(lambda net, ids: net.bert(ids)[0].mean(1), bert=bert)
    result = probe(model, torch.randint(1, 20, (4, 7)))
    assert result.ok
    assert [(each.severity, each.path) for each in result.findings] == [("info", "bert.pooler")]


@pytest.mark.parametrize("is_masked", [True, False])
def test_a_decoder_of_tokens_with_no_causal_mask_gets_no_all_clear(is_masked):
    def forward(net, ids):
        mask = nn.Transformer.generate_square_subsequent_mask(5) if is_masked else None
        return net.decoder(net.table(ids), torch.ones(3, 2, 8), tgt_mask=mask)

    decoder = nn.TransformerDecoderLayer(8, 2, 16, batch_first=True)
    model = probed_models.Net(forward, table=nn.Embedding(20, 8), decoder=decoder)
    result = probe(model, torch.arange(1, 16).view(3, 5))
    assert (result.ok, "pass a `tgt_mask`" in repr(result)) == (is_masked, not is_masked)


@pytest.mark.parametrize("padding", [(2, 0), (1, 1)])
@pytest.mark.parametrize("is_time_last", [True, False])
def test_positions_lie_where_a_convolution_takes_them(padding, is_time_last):
    layers = nn.Sequential(nn.ConstantPad1d(padding, 0), nn.Conv1d(4, 4, 3))
    transposed = probed_models.Net(lambda net, x: net.layers(x.mT).mT, layers=layers)
    x = torch.randn(3, 4, 9)
    result = probe(layers, x) if is_time_last else probe(transposed, x.mT.contiguous())
    seen = f"positions see later ones along axis {1 + is_time_last}"
    assert (seen if padding[1] else "no position sees a later one") in repr(result)


@pytest.mark.filterwarnings("ignore")
def test_the_one_scale_of_dynamic_quantisation_is_no_fault_of_the_wiring():
    model = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(64, 16)))
    result = probe(model, torch.rand(8, 64))
    assert (result.findings, "Dynamic quantisation" in result.unchecked[0]) == ((), True)
    assert result.layers[0].parameters == 64 * 16 + 16


def test_a_branch_that_starts_at_zero_is_said_to_be_unchecked():
    model = probed_models.Net(lambda net, x: x + net.branch(x.flip(0)), branch=nn.Linear(4, 4))
    assert not probe(model, torch.randn(3, 4)).ok
    nn.init.zeros_(model.branch.weight)
    assert "branch.weight was not checked" in probe(model, torch.randn(3, 4)).unchecked[0]


@pytest.mark.parametrize("batch_first", [False, True])
def test_samples_that_mix_through_a_second_input_of_ids_are_found(batch_first):
    class Answerer(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(9, 4)
            self.gru = nn.GRU(4, 5, batch_first=batch_first)

        def forward(self, picture, question):
            return picture * self.gru(self.table(question))[0][:, -1]

    torch.manual_seed(0)
    p = probe(Answerer(), torch.randn(8, 5), torch.randint(9, (8, 3)))
    assert p.ok == batch_first
    assert [each.path for each in p.findings] == ([] if batch_first else ["gru"])


@pytest.mark.parametrize("shift", [0, 1])
def test_a_decoder_that_sees_its_own_position_is_told_to_shift_its_targets(shift):
    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(9, 4)
            self.gru = nn.GRU(4, 4, batch_first=True)

        def forward(self, context, y):
            given = nn.functional.pad(self.table(y), (0, 0, shift, -shift))
            return self.gru(given, context[None])[0]

    torch.manual_seed(0)
    p = probe(Decoder(), torch.randn(3, 4), torch.randint(9, (3, 6)))
    assert p.ok
    assert ("each sees its own" in str(p)) == (not shift)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_layer_that_is_listed_again_gets_a_note(is_shared):
    layers = [nn.Linear(4, 4)] * 3 if is_shared else [nn.Linear(4, 4) for _ in range(3)]
    activation = nn.Tanh()
    result = probe(nn.Sequential(*layers, activation, activation), torch.randn(5, 4))
    assert result.ok
    assert ("lists one Linear 3 times" in str(result)) == is_shared == bool(result.findings)


@pytest.mark.parametrize("is_pooled", [False, True])
@pytest.mark.parametrize("has_positions", [False, True])
def test_attention_with_no_position_encoding_gets_a_note(has_positions, is_pooled):
    def forward(net, ids):
        states = net.layer(net.embed(ids) + has_positions * net.embed(torch.arange(7)))
        return states.mean(1) if is_pooled else states

    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = probed_models.Net(forward, embed=nn.Embedding(20, 8), layer=layer)
    result = probe(model, torch.randint(20, (4, 7)))
    assert [each.kind for each in result.findings] == ([] if has_positions else ["ignores_order"])


@pytest.mark.parametrize(
    ("scaled", "is_lost"),
    [(lambda t: t / 100, False), (lambda t: t // 100, True), (torch.zeros_like, True)],
)
def test_a_time_step_that_becomes_a_constant_is_unused(scaled, is_lost):
    def forward(net, x, t):
        return net.layer(torch.cat([x, scaled(t)[:, None]], 1))

    model = probed_models.Net(forward, layer=nn.Linear(3, 2))
    result = probe(model, torch.randn(8, 2), torch.arange(8.0) * 11)
    assert [each.kind for each in result.findings] == ["unused_input"] * is_lost


def test_the_default_device_changes_no_verdict():
    model, x = nn.Softmax(0), torch.randn(4, 5)
    with torch.device("meta"):
        assert probe(model, x).findings[0].kind == "samples_mix"


@pytest.mark.parametrize("slip", [None, "not in place", "read at the wrong end"])
def test_messages_that_never_reach_a_neighbour(slip):
    def forward(net, x, edges):
        sent = net.message(x)
        add = torch.Tensor.index_add if slip == "not in place" else torch.Tensor.index_add_
        add(total := torch.zeros_like(sent), 0, edges[1], sent[edges[int(bool(slip))]])
        return total + net.own(x)

    torch.manual_seed(0)
    model = probed_models.Net(forward, message=nn.Linear(8, 4), own=nn.Linear(8, 4))
    result = probe(model, torch.randn(50, 8), torch.randint(50, (2, 200)))
    assert result.ok == (slip is None)
    assert ("message" in [each.path for each in result.findings]) == (slip == "not in place")
    assert ("seems to join them" in repr(result)) == bool(slip)


def test_inside_autocast_every_layer_is_still_seen_to_be_used():
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 2))
    x = torch.randn(4, 8)
    with torch.autocast("cpu", torch.bfloat16):
        model(x)
        assert probe(model, x).ok
        assert torch.is_autocast_cache_enabled()


def test_the_series_of_a_forecast_are_not_taken_for_its_positions():
    def forward(net, x):
        return net.head(net.conv(x.mT)[:, :, -1]).view(-1, 6, 4)

    model = probed_models.Net(forward, conv=nn.Conv1d(4, 16, 3), head=nn.Linear(16, 24))
    assert "later ones" not in repr(probe(model, torch.randn(8, 48, 4)))


def test_columns_with_their_own_parts_of_one_table_get_valid_ids():
    def forward(layers, x):
        return layers.table(x + torch.tensor([0, 300])).prod(1).sum(-1)

    x = torch.stack([torch.randint(300, (32,)), torch.arange(32) % 4], 1)
    assert probe(probed_models.Net(forward, table=nn.Embedding(304, 8)), x).ok


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_traced_model_is_probed():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Softmax(0)), torch.randn(8, 4)
    assert probe(torch.jit.trace(model, x), x).findings[0].kind == "samples_mix"


def test_a_support_set_as_long_as_the_batch_is_not_accused():
    def forward(layers, support, queries):
        return torch.cdist(layers.embed(queries), layers.embed(support).view(5, 5, -1).mean(1))

    found = probe(probed_models.Net(forward, embed=nn.Linear(8, 8)), *torch.randn(2, 25, 8))
    assert (found.findings, found.ok) == ((), False)
    assert "right for a support set" in str(found)
