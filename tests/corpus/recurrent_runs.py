"""One training step of a recurrent layer, with the peak that it had on an H100 with cuDNN 9.19."""

from functools import partial

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence


def step(layer, batch=512, *, dtype=None, is_packed=False, is_training=True):
    model = layer().cuda().train(is_training)
    x = torch.randn(200, batch, 256, device="cuda")
    if is_packed:
        x = pack_padded_sequence(x, [200] * (batch - batch // 2) + [50] * (batch // 2))
    with torch.set_grad_enabled(is_training), torch.autocast("cuda", dtype, enabled=bool(dtype)):
        loss = model(x)[0][0 if is_packed else ...].square().mean()
    if is_training:
        loss.backward()


def of(layer, *sizes, **settings):
    return partial(layer, 256, *sizes, **settings)


RUNS = {
    "lstm": partial(step, of(nn.LSTM, 512)),
    "deep lstm": partial(step, of(nn.LSTM, 384, 4, dropout=0.2, batch_first=True)),
    "two-way lstm": partial(step, of(nn.LSTM, 256, 2, bidirectional=True)),
    "projected lstm": partial(step, of(nn.LSTM, 512, 2, proj_size=128)),
    "packed gru": partial(step, of(nn.GRU, 512, 2), is_packed=True),
    "two-way gru": partial(step, of(nn.GRU, 512, bidirectional=True), dtype=torch.float16),
    "rnn": partial(step, of(nn.RNN, 1024, 2)),
    "evaluated lstm": partial(step, of(nn.LSTM, 512, 2), is_training=False),
}
# The bytes that were requested at the peak.
PEAKS = {
    "lstm": 2_875_232_776,
    "deep lstm": 5_248_698_440,
    "two-way lstm": 4_611_707_400,
    "projected lstm": 4_411_429_384,
    "packed gru": 2_552_807_944,
    "two-way gru": 3_737_686_280,
    "rnn": 3_916_468_744,
    "evaluated lstm": 1_543_540_992,
}
