"""A probe clears a padded batch only if each sample gets the output that it gets alone."""

import probed_models
import pytest
import torch
from torch import nn

from nbtensor import probe

LENGTHS = torch.tensor([4, 15, 7, 9])
MASK = torch.arange(15) < LENGTHS[:, None]


class Pooled(nn.Module):
    def __init__(self, pool):
        super().__init__()
        self.each = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Dropout(0.2))
        self.head, self.pool = nn.Linear(32, 3), pool

    def forward(self, x, mask):
        mask = (mask if mask.ndim == 2 else torch.arange(x.shape[1]) < mask[:, None])[..., None]
        return self.head(self.pool(self.each(x) * mask, mask))


POOLS = {
    "sum": (lambda h, m: h.sum(1), None),
    "mean": (lambda h, m: h.sum(1) / m.sum(1), None),
    "maximum": (lambda h, m: h.masked_fill(~m, -torch.inf).amax(1), None),
    "first": (lambda h, m: h[:, 0], None),
    "mean with padding": (lambda h, m: h.mean(1), "padding_leaks"),
    "maximum with zeros": (lambda h, m: h.amax(1), "padding_leaks"),
    "softmax with zeros": (lambda h, m: (h.softmax(1) * h).sum(1), "padding_leaks"),
    "count of the batch": (lambda h, m: h.sum(1) / m.sum(), "samples_mix"),
}


@pytest.mark.parametrize("marker", [MASK, LENGTHS], ids=["mask", "lengths"])
@pytest.mark.parametrize("name", POOLS)
def test_it_agrees_with_each_sample_run_alone(name, marker):
    pool, kind = POOLS[name]
    model, x = Pooled(pool), torch.randn(4, 15, 2) * MASK[..., None]
    found = probe(model, x, marker)
    assert model.each.training
    alone = [model.eval()(x[i, None, :n], MASK[i, None, :n]) for i, n in enumerate(LENGTHS)]
    assert found.ok == torch.allclose(torch.cat(alone), model(x, MASK), atol=1e-5)
    assert [each.kind for each in found.findings] == [kind] * bool(kind)
    assert found.unchecked == ()
    assert all(each.line for each in found.findings)


def test_rounding_under_autocast_is_no_leak():
    class Encoder(nn.TransformerEncoderLayer):
        def forward(self, x, mask):
            with torch.autocast("cpu", torch.bfloat16):
                return super().forward(x, src_key_padding_mask=~mask).float()

    found = probe(Encoder(64, 4, 128, batch_first=True), torch.randn(4, 15, 64), MASK)
    assert found.ok
    assert "padding does not leak" in str(found)


def test_a_second_sequence_of_the_same_shape_is_not_cut():
    class Pair(Pooled):
        def forward(self, x, mask, other, other_mask):
            return super().forward(x, mask) * super().forward(other, other_mask)

    x, other = torch.randn(2, 4, 15, 2)
    found = probe(Pair(POOLS["mean"][0]), x, MASK, other, MASK.flip(0))
    assert found.ok
    assert "padding does not leak" in str(found)


@pytest.mark.parametrize(
    ("pool", "reason"),
    [
        (lambda h, m: h.view(4, 15, 32).sum(1), "raised an error when its inputs were shortened"),
        (lambda h, m: (h * torch.rand_like(h)).sum(1), "random"),
    ],
)
def test_what_cannot_be_cut_is_not_said_to_pass(pool, reason):
    found = probe(Pooled(pool), torch.randn(4, 15, 2), MASK)
    assert reason in found.unchecked[0]
    assert "padding does not leak" not in str(found)


def test_an_output_with_nan_is_no_all_clear():
    found = probe(Pooled(lambda h, m: h.sum(1).log()), torch.randn(4, 15, 2), MASK)
    assert not found.ok
    assert "came out as NaN" in found.unchecked[0]


def test_a_packed_output_is_listed():
    class Packed(nn.Module):
        def forward(self, x, lengths):
            return self.rnn(nn.utils.rnn.pack_padded_sequence(x, lengths, True, False))[1][0]

    model = Packed()
    model.rnn = nn.GRU(2, 5)
    found = probe(model, torch.randn(4, 15, 2), LENGTHS)
    assert found.layers[1].shapes == ((int(LENGTHS.sum()), 5), (1, 4, 5))


@pytest.mark.parametrize("fill", [0.0, -torch.inf])
def test_the_padding_of_a_second_input_is_checked(fill):
    class Attending(nn.Module):
        def forward(self, queries, memory, mask):
            return (queries @ memory.mT).masked_fill(~mask[:, None], fill).softmax(-1) @ memory

    found = probe(Attending(), torch.randn(4, 6, 8), torch.randn(4, 15, 8), MASK)
    assert [each.kind for each in found.findings] == ["padding_leaks"] * (fill == 0)


@pytest.mark.parametrize("channels", [1, 12])
@pytest.mark.parametrize("pooling", ["masked", "over the padded length", "with stale lengths"])
def test_padding_along_the_last_axis(channels, pooling):
    def forward(net, x, lengths):
        def real(y, lengths):
            return (torch.arange(y.shape[-1]) < lengths[:, None])[:, None]

        features = net.conv(x * real(x, lengths)).relu()
        if pooling == "over the padded length":
            return features.mean(-1)
        counts = real(features, (lengths + 1) // 2 if pooling == "masked" else lengths)
        return (features * counts).sum(-1) / counts.sum(-1)

    torch.manual_seed(0)
    model = probed_models.Net(forward, conv=nn.Conv1d(channels, 8, 5, 2, 2))
    x, lengths = torch.randn(4, channels, 61), torch.tensor([61, 20, 33, 50])
    x *= (torch.arange(61) < lengths[:, None])[:, None]
    alone = model(x[1:2, :, :20], lengths[1:2])[0]
    assert probe(model, x, lengths).ok == torch.allclose(model(x, lengths)[1], alone, atol=1e-5)


@pytest.mark.parametrize("is_masked", [True, False])
def test_a_mask_that_the_model_makes_from_its_ids_marks_the_padding(is_masked):
    def forward(layers, ids):
        is_real = (ids != 1)[..., None]
        return (layers.embed(ids) * (is_real if is_masked else 1)).sum(1) / is_real.sum(1)

    ids = torch.randint(2, 9, (4, 15)).masked_fill(~MASK, 1)
    found = probe(probed_models.Net(forward, embed=nn.Embedding(9, 4)), ids)
    assert found.ok == is_masked
    assert ("padding does not leak" if is_masked else "the padding id 1") in str(found)


@pytest.mark.parametrize("where", [(slice(2), -1), (slice(None), slice(3))], ids=["end", "image"])
def test_an_id_with_another_meaning_is_no_padding(where):
    def forward(layers, ids):
        return (layers.embed(ids) * (1 + (ids == 1)[..., None])).sum(1)

    ids = torch.randint(2, 9, (4, 15))
    ids[where] = 1
    assert probe(probed_models.Net(forward, embed=nn.Embedding(9, 4)), ids).findings == ()


@pytest.mark.parametrize("is_packed", [True, False])
def test_a_strided_convolution_may_read_zeros_beyond_the_end(is_packed):
    def forward(layers, x, lengths):
        hidden = layers.conv(x.mT).mT
        if not is_packed:
            return layers.rnn(hidden)[0] * (lengths > 0)[:, None, None]
        packed = nn.utils.rnn.pack_padded_sequence(hidden, (lengths + 1) // 2, True, False)
        return nn.utils.rnn.pad_packed_sequence(layers.rnn(packed)[0], True)[0]

    rnn = nn.GRU(6, 5, batch_first=True, bidirectional=True)
    model = probed_models.Net(forward, conv=nn.Conv1d(2, 6, 3, 2, 1), rnn=rnn)
    x = torch.randn(4, 15, 2) * MASK[..., None]
    alone = model(x[2:3, :7], LENGTHS[2:3])
    found = probe(model, x, LENGTHS)
    assert found.ok == is_packed == torch.allclose(alone[0], model(x, LENGTHS)[2, :4], atol=1e-5)
    assert found.findings[0].kind == "padding_leaks"


def test_experts_with_a_capacity_are_no_graph():
    def forward(layers, x):
        rows = x.flatten(0, 1)
        chosen = (layers.router(rows)[:, 0] > 0).nonzero()[:20, 0]
        return rows.index_add(0, chosen, layers.expert(rows[chosen])).view_as(x)

    model = probed_models.Net(forward, router=nn.Linear(4, 1, bias=False), expert=nn.Linear(4, 4))
    found = probe(model, torch.randn(4, 16, 4))
    assert not found.ok
    assert "Experts with a capacity" in str(found)
