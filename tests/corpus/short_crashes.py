"""Programs of a few lines that end in an error, with its kind and words that must be said.

The labels are model-labelled. A kind of None means that nothing may be said.
"""

import itertools
import linecache

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

NAMES = {"torch": torch, "nn": nn, "F": F, "np": np, "r": torch.randn, "t": torch.tensor}
NAMES |= {"DataLoader": DataLoader, "TensorDataset": TensorDataset}
_numbers = itertools.count()


def run_source(source, **names):
    filename = f"<program {next(_numbers)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    exec(compile(source, filename, "exec"), {"__name__": "program", **NAMES, **names})


def error_of(source, **names):
    torch.manual_seed(0)
    try:
        run_source(source, **names)
    except Exception as error:
        return error
    return None


def _cases(text):
    """Each is a line of its kind and its words, and then its source."""
    for block in text.strip().split("\n\n"):
        head, source = block.split("\n", 1)
        kind, *words = head.removeprefix("# ").split(" | ")
        yield source + "\n", None if kind == "nothing" else kind, words


SHORT_CRASHES = list(
    _cases("""
# shape | takes 784 features | x.flatten(1)
x = r(4, 1, 28, 28); fc = nn.Linear(784, 10)
fc(x)

# shape | x.unsqueeze(-1)
x = r(50); fc = nn.Linear(1, 1)
fc(x)

# shape | `x.view(2, -1)` has 12 | nn.Linear(12, 3)
x = r(2, 3, 4); fc = nn.Linear(10, 3)
fc(x.view(2, -1))

# shape | `w.t()` | sizes 4 and 5
x, w = r(3, 4), r(2, 5)
torch.mm(x, w.t())

# shape | `bmm` takes tensors with 3 and 3 axes | b.unsqueeze(-1)
a, b = r(2, 3, 4), r(2, 4)
torch.bmm(a, b)

# shape | size for `d`
a, b = r(2, 3, 4), r(2, 3, 5)
torch.einsum("bqd,bkd->bqk", a, b)

# shape | mask[:, None, None, :]
q = r(2, 4, 7, 8); mask = torch.ones(2, 7, dtype=torch.bool)
F.scaled_dot_product_attention(q, q, q, attn_mask=mask)

# shape | `mask == 0` | (mask == 0)[:, None, None, :]
s, mask = r(2, 4, 7, 7), r(2, 7)
s.masked_fill(mask == 0, -1e9)

# shape | `conv(x)` | [2, 8, 6, 6]
x = r(2, 8, 8, 8); conv = nn.Conv2d(8, 8, 3)
conv(x) + x

# shape | `block(x)` | sizes 2 and 4 on axis 1
x = r(3, 4); block = lambda x: x[:, :2]
block(x) + x

# shape | writes to `image`
image, mean = r(1, 5, 5), r(3)
image.sub_(mean[:, None, None])

# shape | `out[0]` | `row`
out, row = torch.zeros(3, 4), r(5)
out[0] = row

# shape | `+=`
total, part = torch.zeros(4), r(4, 4)
total += part

# shape | `out[1]`
out = np.zeros((3, 4)); row = np.ones(6)
out[1] = row

# shape | w.T
x, w = np.ones((5, 3)), np.ones((2, 3))
np.dot(x, w)

# shape | b[:, None]
a, b = np.ones((5, 3)), np.ones(5)
np.concatenate([a, b], axis=1)

# shape | asks for [3, 5]
a = np.arange(12)
a.reshape(3, 5)

# shape | `np.sum(a, axis=1)` | [:, None]
a = np.ones((5, 3))
a / np.sum(a, axis=1)

# shape | axis 1
a = np.ones(5)
np.argmax(a, axis=1)

# shape | `rows[0]` | `rows[1]`
rows = [np.ones(3), np.ones(4)]
np.array(rows)

# shape | indexes 2 axes
a = np.ones(5)
a[:, 0]

# shape | torch.stack
losses = [t(1.0), t(2.0)]
torch.cat(losses)

# shape | dim=1
a, b = r(2, 3), r(2, 5)
torch.cat((a, b))

# shape | no multiple of 400 | x.view(-1, 576)
x = r(4, 16, 6, 6)
x.view(-1, 400)

# shape | batch size | [2, 8, 4, 4] into [4, 64]
x = nn.Conv2d(1, 8, 1)(r(2, 1, 4, 4)); out = nn.Linear(64, 3)(x.view(-1, 64)); y = t([0, 1])
F.cross_entropy(out, y)

# shape | y.squeeze(1)
out, y = r(4, 3), torch.zeros(4, 1).long()
nn.CrossEntropyLoss()(out, y)

# shape | y.squeeze(1)
out, y = r(2, 3, 8, 8), torch.zeros(2, 1, 8, 8).long()
nn.CrossEntropyLoss()(out, y)

# shape | y.unsqueeze(1)
out, y = torch.rand(4, 1), torch.ones(4)
nn.BCELoss()(out, y)

# shape | number of classes
out, y = r(4, 3), torch.zeros(4).long()
nn.CrossEntropyLoss(weight=torch.ones(2))(out, y)

# shape | `out` | `y` | same shape
out, y = r(4, 3), r(4)
nn.MSELoss()(out, y)

# shape | takes 3 channels | nn.Conv2d(4, 8, ...)
x = r(2, 4, 8, 8); conv = nn.Conv2d(3, 8, 3)
conv(x)

# shape | x.unsqueeze(1)
x = r(5, 8, 8); conv = nn.Conv2d(1, 8, 3)
conv(x)

# shape | x.permute(0, 2, 1)
x = r(2, 20, 6); conv = nn.Conv1d(6, 8, 3)
conv(x)

# shape | takes 4 axes
x = r(2, 64); conv = nn.Conv2d(1, 8, 3)
conv(x)

# shape | window of 5×5 | only 3×3
x = r(2, 1, 3, 3); conv = nn.Conv2d(1, 8, 5)
conv(x)

# shape | window of 2×2
x = r(2, 4, 1, 1)
nn.MaxPool2d(2)(x)

# shape | takes 8 channels
x = r(2, 4, 5, 5)
nn.BatchNorm2d(8)(x)

# shape | takes 4 axes
x = r(2, 4)
nn.BatchNorm2d(4)(x)

# shape | drop_last
x = r(1, 4)
nn.BatchNorm1d(4)(x)

# shape | nn.LayerNorm(6)
x = r(2, 5, 6)
nn.LayerNorm(8)(x)

# shape | takes 10 features
x = r(5, 2, 7)
nn.LSTM(10, 4)(x)

# shape | `h` to be [2, 5, 4] | (batch, time, features)
x, h = r(5, 3, 7), torch.zeros(2, 8, 4)
nn.LSTM(7, 4, 2, batch_first=True)(x, (h, h))

# shape | takes 3 axes
x = r(5, 1, 3, 7)
nn.GRU(7, 4)(x)

# shape | takes 16 features
x = r(5, 2, 12)
nn.TransformerEncoderLayer(16, 2)(x)

# shape | `mask` to be [2, 5] | (time, batch, features)
x, mask = r(5, 2, 16), torch.zeros(5, 2).bool()
nn.MultiheadAttention(16, 2)(x, x, x, key_padding_mask=mask)

# shape | uses axis 1
x = r(5)
torch.max(x, 1)

# shape | uses axis 1
x = r(5)
F.softmax(x, dim=1)

# shape | names 3 axes
x = r(1, 3, 4, 4)
x.permute(1, 2, 0)

# shape | unpacks 3 sizes
x = r(4, 5)
b, n, c = x.shape

# shape | unpacks 2 sizes
x = r(4, 5, 6)
b, n = x.size()

# shape | single value
x = r(4)
x.item()

# shape | .any()
x = r(4)
if x > 0: pass

# shape | number of samples
x, y = r(4, 2), r(5)
TensorDataset(x, y)

# shape | y.unsqueeze(1)
q, y = r(4, 3), t([0, 1, 2, 0])
q.gather(1, y)

# shape | The mask `keep`
x, keep = r(4, 3), torch.ones(3).bool()
x[keep]

# shape | asks for 5 values
x = r(4, 3)
x.topk(5, 1)

# shape | takes 4 axes
x = r(3, 8, 8)
F.interpolate(x, size=(4, 4), mode="bilinear")

# shape | `expand`
x = r(3, 2)
x.expand(3, 4)

# shape | `rows[0]` is a tensor of 3 values | torch.stack
rows = [r(3), r(3)]
torch.tensor(rows)

# shape | row 2 has 1
rows = [[1, 2], [3, 4], [5]]
torch.LongTensor(rows)

# shape | sample 1 has 1
next(iter(DataLoader([[1, 2], [3]], batch_size=2)))

# shape | writes to `a[0]`
a, v = np.zeros(3), np.ones(2)
a[0] = v

# shape | `ids` has 1 axis
ids = t([1, 2, 3]); input_shape = ids.size()
batch, length = input_shape

# autograd | `w` is the result of `mul`
w = r(3, requires_grad=True) * 0.1
torch.optim.SGD([w], 0.1)

# autograd | inference_mode
with torch.inference_mode(): x = r(2, 3)
nn.Linear(3, 3)(x)

# autograd | kind of view
a, b = (r(4, requires_grad=True) * 2).chunk(2)
a += 1

# dtype | x.float()
x = torch.zeros(2, 3, 8, 8, dtype=torch.uint8)
nn.Conv2d(3, 4, 3)(x)

# dtype | x.float()
x = torch.ones(2, 4).long()
nn.Linear(4, 4)(x)

# dtype | x.float()
x = r(5, 2, 3).double()
nn.LSTM(3, 4)(x)

# dtype | x.float()
x = r(5, 3).double()
nn.BatchNorm1d(3)(x)

# dtype | x.half()
x = r(5, 3)
nn.Linear(3, 3).half()(x)

# dtype | ids.long()
ids = torch.ones(2, 3)
nn.Embedding(5, 4)(ids)

# dtype | y.long()
out, y = r(4, 3), torch.zeros(4).int()
nn.NLLLoss()(out, y)

# dtype | y.float()
out, y = torch.rand(4), torch.zeros(4).long()
nn.BCELoss()(out, y)

# dtype | y.float()
out, y = r(4), torch.zeros(4).long()
nn.BCEWithLogitsLoss()(out, y)

# dtype | probabilities
out, y = r(4, 3), torch.zeros(4, 3).long()
F.cross_entropy(out, y)

# dtype | `out.argmax(1)[:, None].expand(4, 3)`
out, y = r(4, 3), torch.zeros(4).long()
F.cross_entropy(out.argmax(1)[:, None].expand(4, 3), y)

# dtype | (a == b).float()
a, b = t([1, 2]), t([1, 3])
(a == b).mean()

# dtype | can't hold
image = torch.ones(3, dtype=torch.uint8)
image /= 255

# dtype | mask.bool()
x, mask = r(3), torch.ones(3)
x.masked_fill(mask, 0)

# dtype | index.long()
x, index = r(3), torch.ones(2)
x[index]

# dtype | y.long()
y = torch.ones(3)
F.one_hot(y, 4)

# dtype | bfloat16
x = r(3).bfloat16()
x.numpy()

# dtype | bool
mask = r(3) > 0
1 - mask

# device | `torch.zeros(3)` is on cpu
x = torch.ones(3, device="meta")
x + torch.zeros(3)

# device | Move the model
x = torch.ones(3, 4, device="meta"); fc = nn.Linear(4, 2)
fc(x)

# device | `x` is on cpu
x = torch.ones(3, 2, 4); lstm = nn.LSTM(4, 2).to("meta")
lstm(x)

# device | `h` is on cpu
x, h = torch.ones(3, 2, 4, device="meta"), torch.zeros(1, 2, 2)
nn.GRU(4, 2).to("meta")(x, h)

# device | nn.ModuleList
class Net(nn.Module):
    def __init__(self): super().__init__(); self.layers = [nn.Linear(4, 4)]
    def forward(self, x): return self.layers[0](x)
Net().to("meta")(torch.ones(3, 4, device="meta"))

# device | x.cpu()
x = torch.ones(3, device="meta")
np.asarray(x)

# index | holds -1 at [2] | ignore_index=-1
out, y = r(3, 4), t([0, 1, -1])
F.cross_entropy(out, y)

# index | holds 7 at [2]
out, y = r(3, 4), t([0, -100, 7])
nn.CrossEntropyLoss()(out, y)

# index | `y.view(-1, 1)` holds 3 at [1, 0]
y = t([0, 3])
torch.zeros(2, 3).scatter_(1, y.view(-1, 1), 1)

# index | `i + 1` holds 4 at [1]
x, i = r(4), t([0, 3])
x[i + 1]

# index | The index 4
x = r(4, 2)
for i in range(5): x[i]

# index | `num_classes` is 3
y = t([0, 3])
F.one_hot(y, num_classes=3)

# autograd | loss.mean().backward()
loss = r(3, requires_grad=True) * 2
loss.backward()

# autograd | `net.weight` | step()
net = nn.Linear(3, 3); x = r(2, 3, requires_grad=True)
opt = torch.optim.SGD(net.parameters(), 0.1)
loss = net(x).sum(); loss.backward(retain_graph=True); opt.step()
loss.backward()

# autograd | The result of `sigmoid`
net = nn.Sequential(nn.Linear(3, 3), nn.Sigmoid(), nn.ReLU(inplace=True))
net(r(2, 3)).sum().backward()

# autograd | `features` was computed once
features = nn.Linear(3, 3)(r(2, 3)).tanh(); head = nn.Linear(3, 1)
for _ in range(2):
    loss = head(features).sum()
    loss.backward()

# autograd | `g_loss` shares | `d_loss` | `fake`
g, d = nn.Linear(3, 3), nn.Linear(3, 1)
fake = g(r(2, 3))
d_loss = d(fake).sum()
d_loss.backward()
g_loss = -d(fake).sum()
g_loss.backward()

# autograd | `hidden` carries
lstm, hidden = nn.LSTM(3, 3), None
for _ in range(2):
    out, hidden = lstm(r(4, 1, 3), hidden)
    loss = out.sum()
    loss.backward()

# autograd | `total` still holds
net, total = nn.Linear(3, 3), 0
for _ in range(2):
    total += net(r(3)).square().sum()
    total.backward()

# autograd | `net.state` carries
class Net(nn.Module):
    def __init__(self): super().__init__(); self.cell = nn.GRUCell(3, 3); self.state = r(3)
    def forward(self, x): self.state = self.cell(x, self.state); return self.state.sum()
net = Net()
for _ in range(2):
    net(r(3)).backward()

# autograd | gradients turned off
net = nn.Linear(3, 3)
with torch.no_grad():
    out = net(r(3))
loss = out.sum()
loss.backward()

# autograd | every parameter of `net` is frozen
net = nn.Linear(3, 3).requires_grad_(False)
loss = net(r(3)).sum()
loss.backward()

# autograd | indices of `max`
out = nn.Linear(3, 3)(r(2, 3))
_, predicted = torch.max(out, 1)
loss = (predicted - 1.0).sum()
loss.backward()

# autograd | `item`
out = nn.Linear(3, 3)(r(2, 3))
loss = torch.tensor(out.sum().item())
loss.backward()

# autograd | no_grad
w = r(3, requires_grad=True)
w -= 0.1

# autograd | no_grad
w = r(3, requires_grad=True)
w[0] = 1

# autograd | out.detach()
out = r(3, requires_grad=True) * 2
out.numpy()

# autograd | not computed from `x[0]`
x = [r(3, requires_grad=True)]; y = r(3, requires_grad=True).sum()
torch.autograd.grad(y, x)

# nothing
x = r(3, 4)
assert x.shape == (4, 3), "wrong shape"

# nothing
x = r(3, 4)
raise RuntimeError("size mismatch: 3 and 4")

# nothing
xs = [r(3)]
xs[1]

# dtype | `state` has the type `ndarray` | `torch.as_tensor(state).float()`
fc, state = nn.Linear(4, 2), np.zeros(4)
fc(state)

# dtype | `conv` (Conv2d) needs a tensor | `torch.as_tensor(image)`
conv, image = nn.Conv2d(1, 2, 3), np.zeros((1, 1, 5, 5), "float32")
conv(image)

# dtype | `reset()` has the type `ndarray`
def reset(): return np.zeros(4)
nn.Sequential(nn.Linear(4, 2))(reset())

# dtype | `ids` has the type `list` | `torch.as_tensor(ids)`
table, ids = nn.Embedding(4, 2), [1, 2]
table(ids)

# dtype | `rnn(x)` has the type `tuple` | `rnn(x)[0]`
rnn, fc, x = nn.LSTM(3, 4), nn.Linear(4, 2), r(5, 2, 3)
fc(rnn(x))

# dtype | Layer `1` (Linear) needs a tensor, but its input has the type `tuple` | pass on one
nn.Sequential(nn.LSTM(3, 4), nn.Linear(4, 2))(r(5, 2, 3))

# dtype | `model()` has the type `dict` | `model()['logits']` | hidden, logits
def model(): return {"hidden": r(2, 5), "logits": r(2, 3)}
F.cross_entropy(model(), t([0, 1]))

# dtype | `-` does not work on bool | `done.float()`
done = t([True, False])
1 - done

# dtype | up to 255
conv, image = nn.Conv2d(3, 2, 3), torch.zeros(2, 3, 5, 5, dtype=torch.uint8)
conv(image)

# shape | try `grey.expand(-1, 3, -1, -1)`
conv, grey = nn.Conv2d(3, 2, 3), r(2, 1, 5, 5)
conv(grey)

# shape | as many axes as `values()` | `actions.unsqueeze(-1)`
def values(): return r(3, 4)
actions = t([0, 1, 2])
values().gather(1, actions)

# index | The index 5 is out of range | `betas` has the size 5
betas = r(5)
betas[torch.randint(1, 6, (99,))]

# autograd | `[each.item() for each in losses]`
losses = [r(3, requires_grad=True).sum() for _ in range(3)]
np.array(losses)

# dtype | gets `y` before `scores` | Swap them
scores, y = r(2, 3), t([0, 1])
F.cross_entropy(y, scores)

# dtype | `batch` has the type `list` | `batch[0]`
fc, batch = nn.Linear(3, 2), [r(2, 3), t([0, 1])]
fc(batch)

# dtype | `y` has the type `ndarray`
x, y = r(3), np.zeros(3)
F.mse_loss(x, y)

# dtype | `out` has the type `tuple` | `out[0]`
out, y = nn.GRU(3, 3)(r(2, 3)), r(2, 3)
F.mse_loss(out, y)

# nothing
x = np.zeros(3)
np.zeros(x.size(0))

# nothing
nn.Linear(3, 3)(None)

# nothing
x = r(3, 4)
x.sum(dims=5)

# nothing
x = r(3, 4)
torch.cat(x, x)

# nothing
x = r(3)
a, b = {"one": x}

# nothing
nn.Linear(3, 3).load_state_dict({})

# nothing
x = torch.zeros(3, 3)
torch.linalg.inv(x)

# nothing
x = r(3)
int("size")

# nothing
a, b = r(3), r(4)
try: a + b
finally: b = r(7)

# shape | one label for each sample | out.mean(1)
out, y = r(4, 5, 10), t([0, 1, 2, 7])
F.cross_entropy(out, y)

# value | `scores` holds | binary_cross_entropy_with_logits
scores, y = t([0.5, -2.0]), t([0.0, 1.0])
F.binary_cross_entropy(scores, y)

# value | as its target, but `y` holds 16 at [1] | Scale the targets
shares, y = t([0.5, 0.1]), t([0.0, 16.0])
nn.BCELoss()(shares, y)

# value | holds NaN at [0] | watch
shares, y = t([torch.nan, 0.1]), t([0.0, 1.0])
F.binary_cross_entropy(shares, y)

# value | `scores` holds -1 at [0, 1] | `scores.softmax(-1)`
scores = t([[2.0, -1.0, -torch.inf]])
torch.multinomial(scores, 1)

# shape | takes 1 or 2 axes | `shares[:, -1]`
shares = r(2, 5, 7).softmax(-1)
torch.multinomial(shares, 1)

# value | `Normal` takes values above 0 | `scale` holds -0.5 at [1] | softplus
torch.distributions.Normal(r(2), t([1.0, -0.5]), validate_args=True)

# value | `Categorical` refuses `logits`, which holds NaN at [1, 0] | one of 2
torch.distributions.Categorical(logits=t([[0.0, 1.0], [torch.nan, 1.0]]), validate_args=True)

# value | `Categorical` takes probabilities | `logits=`
torch.distributions.Categorical(t([[3.0, -1.0]]), validate_args=True)

# value | whole numbers from 0 to 1 as a sample | holds 2
torch.distributions.Categorical(t([0.5, 0.5]), validate_args=True).log_prob(t(2))

# index | Cut the sequence to 16 tokens
positions = nn.Embedding(16, 4)
positions(torch.arange(17))

# autograd | every parameter of `model` is frozen
def finish(loss): loss.backward()
def train(model): finish(model(r(3)).sum())
train(nn.Linear(3, 1).requires_grad_(False))

# dtype | fractions such as 0.4 | mix their one-hot rows
scores, mixed = r(2, 3), t([1.0, 0.4])
F.cross_entropy(scores, mixed)

# shape | `x.unsqueeze(-1)`
fc, x = nn.Linear(1, 32), r(8, 24)
fc(x)

# index | put the padding id in its place
table, ids = nn.Embedding(9, 4), t([3, -100])
table(ids)

# value | `checkpoint['model']`
model = nn.Linear(3, 2)
checkpoint = {"epoch": 3, "model": model.state_dict()}
model.load_state_dict(checkpoint)

# value | the prefix `module.`
model = nn.Linear(3, 2)
saved = nn.ModuleDict({"module": model}).state_dict()
model.load_state_dict(saved)

# shape | fits 0 of the model's 2 tensors
model, saved = nn.Linear(3, 2), nn.Linear(3, 5).state_dict()
model.load_state_dict(saved)

# shape | add `.unsqueeze(-1)` to the value
density, y = torch.distributions.Normal(r(8, 3), 1.0), r(8)
density.log_prob(y)

# shape | nn.BatchNorm2d(16)
norm, x = nn.BatchNorm2d(8), r(2, 16, 8, 8)
norm(x)

# shape | `scores.argmax(1)`
scores, y = r(8, 3), t([1] * 8)
scores == y

# shape | `batch_first=True`
model = nn.Transformer(8, 2, 1, 1, 8, custom_encoder=nn.Identity())
src, tgt = r(4, 6, 8), r(4, 5, 8)
model(src, tgt)

# value | NaN
scores, is_raw = t([[1.0, float("nan")]]), True
torch.multinomial(scores.softmax(-1) if is_raw else scores, 1)

# dtype | uint8
conv, pixels = nn.Conv2d(3, 2, 1), torch.ones(1, 3, 4, 4, dtype=torch.uint8)
with torch.autocast("cpu"): conv(pixels)

# dtype | `mask.bool()`
depth, mask = r(2, 1, 4, 4), torch.ones(2, 1, 4, 4)
depth[mask]

# dtype | `ids.long()`
table, ids = r(5, 3), t([0, 1, 1])
table[ids.float()]

# shape | F.interpolate(up, size=skip.shape[2:])
skip, up = r(1, 2, 23, 23), r(1, 2, 24, 24)
torch.cat([skip, up], 1)

# shape | same number of classes
x, weights = r(8, 6), torch.ones(8)
F.binary_cross_entropy_with_logits(x, x.sigmoid(), pos_weight=weights)

# autograd | set it to 0 after each
layer, loss = nn.Linear(2, 1), 0
for _ in range(2):
    loss = loss + layer(r(3, 2)).square().mean()
    loss.backward()

# dtype | needs a score for each class
values, labels = r(8), t([0, 1, 2, 0, 1, 2, 0, 1])
F.cross_entropy(values, labels)

# shape | pass `batch_first=True`
x, lengths = r(8, 5, 3), t([1, 2, 3, 4, 5, 4, 3, 2])
nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)

# shape | but `size` has 2
clips = r(2, 1, 4, 6, 6)
F.interpolate(clips, size=(8, 8), mode="trilinear")

# shape | `clips.transpose(1, 2)`
conv, clips = nn.Conv3d(3, 2, 1), r(2, 5, 3, 4, 4)
conv(clips)

# shape | `momentum_buffer` has the shape [2, 3]
layer = nn.Linear(3, 4, bias=False)
optimizer = torch.optim.SGD(layer.parameters(), 0.1, momentum=0.9)
optimizer.state[layer.weight]["momentum_buffer"], layer.weight.grad = r(2, 3), r(4, 3)
optimizer.step()

# value | `checkpoint['b']`
a, b = nn.Sequential(nn.Linear(2, 2)), nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1, False))
b.load_state_dict({"a": a.state_dict(), "b": b.state_dict()})

# value | several sets of weights
a, b = nn.Linear(2, 2), nn.Linear(2, 2)
b.load_state_dict({"a": a.state_dict(), "b": b.state_dict()})

# dtype | `~seen`
seen = t([True, False])
1 - seen

# shape | `<its input>.unsqueeze(0)`
net, image = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)), r(3, 8, 8)
net(image)

# shape | needs `padding` to be [4, 5] | `padding.T`
layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
x, padding = r(4, 5, 8), r(5, 4) > 1
layer(x, src_key_padding_mask=padding)

# shape | needs `padding` to be [5, 4] | change `batch_first`
layer = nn.TransformerEncoderLayer(8, 2, 16)
encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
x, padding = r(4, 5, 8), r(4, 5) > 1
encoder(x, src_key_padding_mask=padding)

# dtype | `kept` is int64 | `kept == 0`
layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
x, kept = r(4, 5, 8), torch.ones(4, 5).long()
layer(x, src_key_padding_mask=kept)

# dtype | `kept == 0`
layer, x, kept = nn.MultiheadAttention(8, 2), r(5, 4, 8), torch.ones(4, 5).long()
layer(x, x, x, kept)

# index | `labels.clamp(min=0)`
scores, labels = r(3, 5), t([[1], [2], [-100]])
scores.gather(1, labels)

# dtype | `pad_packed_sequence`
packed = nn.utils.rnn.pack_sequence([r(3, 4), r(2, 4)])
head = nn.Linear(4, 2)
head(packed)

# dtype | `huber_loss` was given float32 and float64 | `.to(torch.float32)`
loss = 2 * F.huber_loss(nn.Linear(4, 1)(r(6, 4)), r(6, 1).double())
loss.backward()

# dtype | `kept.bool()`
net, kept = lambda: r(4, 2), t([0.0, 1, 1, 0])
net()[kept]

# shape | use cross entropy
scores, labels = r(4, 3), t([0.0, 2, 1, 0])
F.binary_cross_entropy_with_logits(scores, labels)

# shape | If they are one sample
net, window = nn.Sequential(nn.Flatten(), nn.Linear(15, 2)), r(3, 5)
net(window)

# shape | `features.T` instead
net, features = nn.Linear(6, 2), r(6, 9)
net(features)

# shape | `weight.T`
codes, weight = r(3, 7), r(7, 5)
F.linear(codes, weight)

# shape | F.interpolate(up, size=skip.shape[2:])
skip, up = r(1, 2, 30, 30), F.interpolate(r(1, 2, 8, 8).requires_grad_() * 2, scale_factor=4)
torch.cat([skip, up], 1)

# shape | `scores.transpose(0, 1)`
scores, text, frames = r(2, 7, 5), t([[1, 2], [3, 4]]), t([7, 7])
F.ctc_loss(scores, text, frames, t([2, 2]))

# shape | `scores.transpose(0, 1)`
scores, text, frames, loss = r(2, 7, 5), t([[1, 2], [3, 4]]), t([7, 7]), nn.CTCLoss()
loss(scores, text, frames, t([2, 2]))

# dtype | `tokens.argmax(-1)`
tokens, table = F.one_hot(t([0, 2, 1])).float(), nn.Embedding(3, 4)
table(tokens)

# dtype | `spectrum.abs()`
spectrum, net = torch.fft.rfft(r(2, 14)), nn.Linear(8, 2)
net(spectrum)

# shape | `images.flatten(1)`
images, labels = r(4, 3, 5, 5), r(4, 10)
torch.cat([images, labels], 1)

# shape | `x`, without its `.transpose(1, 2)`
x, net = r(2, 3, 9), nn.Conv1d(3, 4, 1)
net(x.transpose(1, 2))

# index | `frames` holds 28 at [0] | 7 positions on axis 0 | strides and pooling
scores, text, frames = r(7, 2, 5), t([[1, 2], [3, 4]]), t([28, 20])
F.ctc_loss(scores, text, frames, t([2, 2]))

# index | `sizes` holds 3 at [1] | `text` has 2 positions on axis 1
scores, text, sizes, loss = r(7, 2, 5), t([[1, 2], [3, 4]]), t([2, 3]), nn.CTCLoss()
loss(scores, text, t([7, 7]), sizes)

# index | `sizes` holds 0 at [2] | no empty sequence
x, sizes = r(3, 5, 4), t([5, 2, 0])
nn.utils.rnn.pack_padded_sequence(x, sizes, batch_first=True)

# shape | `user.expand(-1, 4, -1)` | `dim=1`
user, items = r(6, 1, 3), r(6, 4, 3)
torch.cat([user, items], -1)

# dtype | `max` along an axis | .values
q = r(4, 3)
r(4) + 0.9 * q.max(1)

# dtype | `topk` along an axis
r(4, 3).topk(1).detach()

# dtype | `min` along an axis
F.mse_loss(r(4), r(4, 3).min(1))

# nothing
0.9 * sorted([1, 2])

# nothing
[1, 2] * np.ones(3).max()

# nothing
[1, 2] * np.ones(3).max(0)

# value | `fc` for `head` | strict=False
saved = nn.ModuleDict({"body": nn.Linear(4, 8), "fc": nn.Linear(8, 2)}).state_dict()
nn.ModuleDict({"body": nn.Linear(4, 8), "head": nn.Linear(8, 2)}).load_state_dict(saved)

# value | `2` for `3`
saved = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).state_dict()
nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 2)).load_state_dict(saved)

# value | the prefix `module.`, and the checkpoint's lack it | get_submodule('module')
model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2))
nn.ModuleDict({"module": model}).load_state_dict(model.state_dict())

# nothing
saved = nn.ModuleDict({"body": nn.Linear(4, 8), "fc": nn.Linear(8, 5)}).state_dict()
nn.ModuleDict({"body": nn.Linear(4, 8), "head": nn.Linear(8, 2)}).load_state_dict(saved)

# shape | `edges` is one array, with 7 on axis 0 | edges.T
edges = torch.randint(5, (7, 2))
source, target = edges

# shape | `target` and `x`, but they have 7 and 5
x, target = r(5, 3), torch.randint(5, (7,))
torch.zeros(5, 3).index_add_(0, target, x)

# index | If the indices count from 1
x, nodes = r(5, 3), t([1, 5, 2])
x[nodes]

# shape | join them with `dim=2`
cache, key = r(2, 4, 8, 16), r(2, 4, 1, 16)
torch.cat([cache, key], 1)

# dtype | Try `cache.bfloat16()`
class Attention(nn.Linear):
    def forward(self, x, cache):
        query = super().forward(x)
        return query @ cache
cache = torch.zeros(4, 3)
Attention(4, 4).bfloat16()(r(2, 4).bfloat16(), cache)

# value | those of `kernel` run from | times the identity
x = torch.linspace(0, 6, 100)
kernel = (-(x - x[:, None]).square()).exp()
torch.linalg.cholesky(kernel)

# value | at [1] run from -1 to 3 | check how the matrix is built
matrices = t([[[2.0, 1], [1, 2]], [[1, 2], [2, 1]]])
torch.linalg.cholesky(matrices)

# value | holds NaN at [1, 1]
matrix = t([[2.0, 1], [1, torch.nan]])
torch.linalg.cholesky(matrix)

# autograd | takes only dense gradients | second optimizer
table = nn.Embedding(5, 3, sparse=True)
table(t([1])).sum().backward()
torch.optim.Adam(table.parameters()).step()

# autograd | takes only sparse gradients
table = nn.Embedding(5, 3)
table(t([1])).sum().backward()
torch.optim.SparseAdam(table.parameters()).step()

# index | torch.arange(32)
scores, items = r(32, 32), torch.randperm(400)[:32]
F.cross_entropy(scores, items)

# dtype | too large for float16 | finfo
scores = r(3, 3).half()
scores.masked_fill(scores > 0, -1e9)

# dtype | `out` has the type `tuple` | `out[1]` is [100]
out, mask = (r(100, 2), r(100)), r(2)
out * mask

# dtype | `out` has the type `tuple`
out = (r(100, 2), r(100))
r(2) - out

# dtype | `.view` needs a tensor | Try `out[0]`
out = nn.LSTM(3, 4)(r(5, 2, 3))
out.view(10, 4)

# dtype | An index with several axes needs a tensor | Try `out[0]`
out = nn.LSTM(3, 4)(r(5, 2, 3))
out[:, -1]

# dtype | Try `torch.stack(losses)`
losses = [r(3), r(3)]
losses.mean()

# shape | mask[:, None] | If the samples of `x` lie along axis 1, try `x.T`
x, mask = r(2, 1000), r(2)
x * mask

# dtype | weights of both dtypes, such as `0.weight` and `1.weight`
model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2).bfloat16())
model(r(3, 4))

# shape | has [2] weights in its groups, and this one [4]
model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2))
saved = torch.optim.Adam(model[1].parameters()).state_dict()
torch.optim.Adam(model.parameters()).load_state_dict(saved)

# value | `weight_orig` and `weight_mask` for `weight`
import torch.nn.utils.prune
saved = torch.nn.utils.prune.l1_unstructured(nn.Linear(4, 4), "weight", 0.5).state_dict()
nn.Linear(4, 4).load_state_dict(saved)

# value | the prefix `model.` in the checkpoint
model = nn.ModuleDict({name: nn.Linear(4, 4) for name in ("a", "b", "head")})
saved = {f"model.{k}".replace("model.head", "head"): x for k, x in model.state_dict().items()}
model.load_state_dict(saved)

# autograd | with gradients turned off | enable_grad
def adapt(model):
    loss = model(r(3, 4)).sum()
    return torch.autograd.grad(loss, [*model.parameters()], create_graph=True)
with torch.no_grad():
    adapt(nn.Linear(4, 2))
""")
)
