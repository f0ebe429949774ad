"""Models in which the wrong things depend on each other, and right ones like them.

Each function returns a model and its arguments. The labels are a model's.
"""

import torch
import torch.nn.functional as F
from crashes import marked
from torch import nn

FAULTY, HEALTHY = {}, {}
SAMPLES, LENGTH, WIDTH = 4, 7, 8


def faulty(kind, path=None):
    return lambda make: FAULTY.update({make.__name__: (make, kind, path, marked(make, "# slip"))})


def healthy(make):
    HEALTHY[make.__name__] = make


class Net(nn.Module):
    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x, mask=None):
        return self.function(self, x) if mask is None else self.function(self, x, mask)


def sequences():
    return torch.randn(SAMPLES, LENGTH, WIDTH)


def padded_ids():
    """The ids, and a mask that is true for padding."""
    is_padded = torch.arange(LENGTH) >= torch.tensor([7, 3, 5, 6])[:, None]
    return torch.randint(1, 20, (SAMPLES, LENGTH)).masked_fill(is_padded, 0), is_padded


def encoder(**settings):
    return nn.TransformerEncoderLayer(WIDTH, 2, 16, **{"batch_first": True} | settings)


def causal_mask():
    return nn.Transformer.generate_square_subsequent_mask(LENGTH)


def linear(outputs=3):
    return nn.Linear(WIDTH, outputs)


@faulty("samples_mix", "rnn")
def a_recurrent_layer_runs_along_the_batch():
    def forward(net, x):
        states, _ = net.rnn(x)  # slip
        return net.head(states[:, -1])

    return Net(forward, rnn=nn.LSTM(WIDTH, WIDTH), head=linear()), sequences()


@faulty("samples_mix")
def a_softmax_over_the_batch():
    def forward(net, x):
        weights = net.score(x).softmax(0)  # slip
        return net.head((weights * x).sum(1))

    return Net(forward, score=linear(1), head=linear()), sequences()


@faulty("samples_mix")
def hidden_states_are_viewed_and_not_transposed():
    def forward(net, x):
        _, last = net.rnn(x)
        joined = last.view(len(x), -1)  # slip
        return net.head(joined)

    rnn = nn.GRU(WIDTH, 4, batch_first=True, bidirectional=True)
    return Net(forward, rnn=rnn, head=linear()), sequences()


@faulty("samples_mix", "block.self_attn")
def attention_without_batch_first():
    def forward(net, x):
        hidden = net.block(x)  # slip
        return net.head(hidden.mean(1))

    return Net(forward, block=encoder(batch_first=False), head=linear()), sequences()


@faulty("sees_future", "block.self_attn")
def a_mask_the_wrong_way_round():
    return Net(lambda net, x: net.block(x, causal_mask().T), block=encoder()), sequences()


@faulty("sees_future", "block.self_attn")
def a_mask_of_ones_that_is_only_added():
    mask = torch.ones(LENGTH, LENGTH).tril()
    return Net(lambda net, x: net.block(x, mask), block=encoder()), sequences()


@faulty("sees_future", "second.self_attn")
def the_second_layer_gets_no_mask():
    def forward(net, x):
        hidden = net.first(x, causal_mask())
        return net.second(hidden)  # slip

    return Net(forward, first=encoder(), second=encoder()), sequences()


@faulty("padding_leaks")
def a_mean_over_padding():
    def forward(net, ids, mask):
        return net.block(net.embed(ids), src_key_padding_mask=mask).mean(1)

    return Net(forward, embed=nn.Embedding(20, WIDTH), block=encoder()), *padded_ids()


@faulty("padding_leaks", "block.self_attn")
def attention_to_padding():
    def forward(net, ids):
        return net.block(net.embed(ids))

    return Net(forward, embed=nn.Embedding(20, WIDTH, 0), block=encoder()), padded_ids()[0]


@faulty("unused_input")
def a_condition_that_is_dropped():
    return Net(lambda net, x, _: net.head(x), head=linear()), sequences(), torch.randn(SAMPLES, 2)


@faulty("unused_input")
def a_time_below_1_that_is_cast_to_an_id():
    def forward(net, x, time):
        return net.head(x + net.embed(time.long())[:, None])

    model = Net(forward, embed=nn.Embedding(1000, WIDTH), head=linear())
    return model, sequences(), torch.rand(SAMPLES)


@faulty("unused_layer", "norm")
def a_result_that_is_not_assigned():
    def forward(net, x):
        net.norm(x)
        return net.head(x)

    return Net(forward, norm=nn.LayerNorm(WIDTH), head=linear()), sequences()


@faulty("unused_layer", "second")
def the_first_layer_is_called_twice():
    layers = {"first": linear(WIDTH), "second": linear(WIDTH)}
    return Net(lambda net, x: net.first(net.first(x)), **layers), sequences()


@healthy
def convolutions_with_batch_norm_and_dropout():
    parts = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Dropout(), nn.Flatten()
    return nn.Sequential(*parts, nn.Linear(64, 3)), torch.randn(SAMPLES, 3, 6, 6)


@healthy
def batch_norm_without_statistics():
    norm = nn.BatchNorm1d(WIDTH, track_running_stats=False)
    return nn.Sequential(norm, linear()), torch.randn(SAMPLES, WIDTH)


@healthy
def a_causal_transformer():
    return Net(lambda net, x: net.block(x, causal_mask()), block=encoder()), sequences()


@healthy
def an_encoder_in_evaluation_mode():
    def forward(net, ids, mask):
        hidden = net.blocks(net.embed(ids), src_key_padding_mask=mask)
        return hidden.masked_fill(mask[..., None], 0).sum(1)

    layers = {"embed": nn.Embedding(20, WIDTH), "blocks": nn.TransformerEncoder(encoder(), 2)}
    return Net(forward, **layers).eval(), *padded_ids()


@healthy
def a_mask_that_is_made_from_the_ids():
    def forward(net, ids):
        return net.block(net.embed(ids), src_key_padding_mask=ids == 0)[:, 0]

    return Net(forward, embed=nn.Embedding(20, WIDTH, 0), block=encoder()), padded_ids()[0]


@healthy
def packed_sequences():
    def forward(net, ids, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(net.embed(ids), lengths.tolist(), True, False)
        return net.rnn(packed)[1][-1]

    ids, is_padded = padded_ids()
    layers = {"embed": nn.Embedding(20, WIDTH), "rnn": nn.GRU(WIDTH, 5)}
    return Net(forward, **layers), ids, (~is_padded).sum(1)


@healthy
def an_encoder_and_a_decoder_of_one_length():
    def forward(net, source, target):
        return net.both(source, target, tgt_mask=causal_mask())

    both = nn.Transformer(WIDTH, 2, 1, 1, 16, batch_first=True)
    return Net(forward, both=both), sequences(), sequences()


@healthy
def time_first():
    model = Net(lambda net, x: net.head(net.rnn(x)[0][-1]), rnn=nn.GRU(WIDTH, WIDTH), head=linear())
    return model, sequences().transpose(0, 1)


@healthy
def a_graph_as_a_matrix():
    neighbours = (torch.rand(9, 9) < 0.3).float()
    model = Net(lambda net, x, edges: edges @ net.head(x), head=linear())
    return model, torch.randn(9, WIDTH), neighbours


@healthy
def causal_convolutions():
    model = Net(lambda net, x: net.conv(F.pad(x, (2, 0))), conv=nn.Conv1d(WIDTH, 5, 3))
    return model, sequences().mT


@healthy
def experts_that_get_different_samples():
    def forward(net, x):
        chosen, output = net.gate(x).softmax(-1).max(-1), torch.zeros(len(x), 3)
        for number, expert in enumerate(net.experts):
            rows = chosen.indices == number
            output[rows] = expert(x[rows]) * chosen.values[rows, None]
        return output

    experts = nn.ModuleList([linear(), linear()])
    return Net(forward, gate=linear(2), experts=experts), torch.randn(16, WIDTH)


def table(scale, order):
    def forward(net, *inputs):
        codes, numbers = inputs[::order]
        return net.head(scale(numbers) + net.few(codes[:, 0]) + net.many(codes[:, 1]))

    model = Net(forward, few=nn.Embedding(3, WIDTH), many=nn.Embedding(16, WIDTH), head=linear())
    codes = torch.stack([torch.arange(16) % 3, torch.arange(16)], 1)
    return model, *(codes, torch.randn(16, WIDTH))[::order]


@faulty("samples_mix")
def the_second_input_is_standardised_by_its_batch():
    return table(lambda x: x - x.mean(0), 1)  # slip


@faulty("samples_mix")
def the_statistics_of_its_batch_outweigh_the_second_input():
    return table(lambda x: x + 9 * x.std(0), 1)  # slip


@faulty("samples_mix")
def two_columns_of_codes_are_no_edges():
    return table(lambda x: x - x.mean(0), -1)  # slip


@healthy
def columns_of_codes_with_tables_of_two_sizes():
    return table(lambda x: x, 1)


@healthy
def as_many_prototypes_as_samples():
    model = Net(lambda net, x, prototypes: net.head(x + prototypes.mean(0)), head=linear())
    return model, torch.randn(SAMPLES, WIDTH), torch.randn(SAMPLES, WIDTH)


@faulty("samples_mix")
def a_view_of_the_states_of_unsorted_packed_sequences():
    def forward(net, x):
        packed = nn.utils.rnn.pack_padded_sequence(x, [5, 7, 3, 6], True, enforce_sorted=False)
        return net.head(net.rnn(packed)[1].view(SAMPLES, -1))  # slip

    return Net(forward, rnn=nn.GRU(WIDTH, 4, bidirectional=True), head=linear()), sequences()


@faulty("unregistered_weights")
def layers_in_a_plain_list():
    layers = [nn.Linear(WIDTH, WIDTH)]
    return Net(lambda net, x: net.head(layers[0](x)), head=linear()), sequences()  # slip


@faulty("samples_mix")
def a_softmax_over_a_batch_that_was_sorted_by_its_lengths():
    def forward(net, ids):
        rnn = nn.utils.rnn
        packed = rnn.pack_padded_sequence(net.embed(ids), ids.ne(0).sum(1).cpu(), True, False)
        states, _ = rnn.pad_packed_sequence(net.rnn(packed)[0], True)
        return states.sum(1).softmax(0)  # slip

    ids, is_padded = padded_ids()
    embed = nn.Embedding(int(ids.max()) + 1, WIDTH, padding_idx=0)
    return Net(forward, embed=embed, rnn=nn.GRU(WIDTH, 4)), ids.masked_fill(is_padded, 0)


@healthy
def an_expert_that_no_sample_is_routed_to():
    def forward(net, x):
        chosen = (net.router(x) - torch.tensor([0, 0, 99])).argmax(1)
        y = net.router(x)
        for number, expert in enumerate(net.experts):
            (rows,) = torch.where(chosen == number)
            if len(rows):
                y = y.index_add(0, rows, expert(x[rows]))
        return y

    experts = nn.ModuleList(linear() for _ in range(3))
    return Net(forward, router=linear(), experts=experts), torch.randn(8, WIDTH)


def tagger(**settings):
    def forward(net, ids):
        return net.head(net.rnn(net.table(ids))[0])

    table = nn.Embedding(20, WIDTH, padding_idx=0)
    return Net(forward, table=table, rnn=nn.GRU(WIDTH, WIDTH, **settings), head=linear())


@faulty("time_first")
def a_tagger_of_padded_rows_runs_along_the_batch():
    return tagger(), padded_ids()[0]


@healthy
def a_time_first_tagger_of_sorted_sequences():
    ids, is_padded = padded_ids()
    return tagger(), ids[is_padded.sum(1).argsort()].T


def positions_along(axis):
    def forward(net, x):
        positions = net.positions(torch.arange(x.shape[axis])).unsqueeze(1 - axis)
        return net.head(net.layer(x + positions))

    layer = encoder(batch_first=False)
    return Net(forward, positions=nn.Embedding(LENGTH, WIDTH), layer=layer, head=linear())


@faulty("time_first")
def positions_on_one_axis_and_attention_along_the_other():
    return positions_along(1), sequences()


@healthy
def a_time_first_transformer_with_dropout():
    return positions_along(0), sequences().transpose(0, 1)


@healthy
def a_time_first_model_that_draws_noise():
    def forward(net, x):
        states, _ = net.rnn(x)
        return states + torch.randn_like(states)

    return Net(forward, rnn=nn.GRU(WIDTH, WIDTH)), sequences().transpose(0, 1)


@faulty("unused_input", "rnn")
def a_recurrent_layer_is_read_at_its_first_step():
    rnn = nn.GRU(WIDTH, WIDTH, batch_first=True)
    return Net(lambda net, x: net.head(net.rnn(x)[0][:, 0]), rnn=rnn, head=linear()), sequences()


@healthy
def a_layer_of_both_directions_is_read_at_its_first_step():
    rnn = nn.GRU(WIDTH, WIDTH // 2, batch_first=True, bidirectional=True)
    return Net(lambda net, x: net.head(net.rnn(x)[0][:, 0]), rnn=rnn, head=linear()), sequences()


@faulty("unused_input", "rnn")
def a_recurrent_layer_behind_a_convolution_is_read_at_its_first_step():
    def forward(net, images):
        return net.head(net.rnn(net.conv(images)[:, 0].mT)[0][:, 0])

    layers = {"conv": nn.Conv2d(1, 1, 3, padding=1), "rnn": nn.GRU(WIDTH, WIDTH, batch_first=True)}
    return Net(forward, **layers, head=linear()), sequences().mT[:, None]
