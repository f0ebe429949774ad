"""Training runs of the size that people put on a GPU, with cuBLAS, cuDNN and fused attention.

Each is a function of the batch size and the number of steps. The weights are random.
"""

from contextlib import nullcontext
from functools import partial

import torch
import transformers
from torch import nn
from torch.nn import functional as F

# By name: a run, and a batch size.
RUNS = {}


def full_size(batch, dtype=None, optimizer=torch.optim.AdamW):
    """The function gives a model on the GPU, and its loss for a batch size."""

    def register(build):
        def run(batch, steps=3):
            with torch.device("cuda"):
                model, loss_of = build()
            update = optimizer([each for each in model.train().parameters() if each.requires_grad])
            scaler = torch.amp.GradScaler(init_scale=2.0, enabled=dtype == torch.float16)
            for _ in range(steps):
                with torch.autocast("cuda", dtype) if dtype else nullcontext():
                    loss = loss_of(batch)
                scaler.scale(loss).backward()
                scaler.step(update)
                scaler.update()
                update.zero_grad()

        RUNS[build.__name__] = run, batch
        return build

    return register


def ids(most, *shape):
    return torch.randint(most, shape).cuda()


def noise(*shape):
    return torch.randn(shape, device="cuda")


def of_language(model, length):
    def loss_of(batch):
        tokens = ids(model.config.vocab_size, batch, length)
        return model(tokens, labels=tokens).loss

    return model, loss_of


def llama():
    sizes = {"hidden_size": 1024, "intermediate_size": 2816, "num_hidden_layers": 8}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=16, num_key_value_heads=4)
    return transformers.LlamaForCausalLM(config)


def resnet():
    return transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000))


@full_size(batch=4)
def gpt2_in_float32():
    return of_language(transformers.GPT2LMHeadModel(transformers.GPT2Config()), 512)


@full_size(batch=8, dtype=torch.bfloat16, optimizer=partial(torch.optim.AdamW, fused=True))
def gpt2_under_autocast():
    return gpt2_in_float32()


@full_size(batch=4)
def llama_in_bfloat16():
    return of_language(llama().bfloat16(), 1024)


@full_size(batch=4, dtype=torch.bfloat16)
def llama_with_checkpoints():
    model = llama()
    model.gradient_checkpointing_enable()
    return of_language(model, 1024)


@full_size(batch=32, dtype=torch.float16)
def bert_with_padding():
    model = transformers.BertForSequenceClassification(transformers.BertConfig())

    def loss_of(batch):
        mask = (torch.arange(250) < 200).expand(batch, -1).long().cuda()
        return model(ids(30_000, batch, 250), mask, labels=ids(2, batch)).loss

    return model, loss_of


@full_size(batch=16)
def t5_in_float32():
    model = transformers.T5ForConditionalGeneration(transformers.T5Config(decoder_start_token_id=0))
    return model, lambda batch: model(ids(999, batch, 256), labels=ids(999, batch, 64)).loss


@full_size(batch=32, dtype=torch.bfloat16)
def vit_under_autocast():
    model = transformers.ViTForImageClassification(transformers.ViTConfig())
    return model, lambda batch: model(noise(batch, 3, 224, 224), labels=ids(2, batch)).loss


@full_size(batch=32, optimizer=partial(torch.optim.SGD, momentum=0.9))
def resnet50_in_float32():
    model = resnet()
    return model, lambda batch: model(noise(batch, 3, 224, 224), labels=ids(1000, batch)).loss


@full_size(batch=64, dtype=torch.float16, optimizer=partial(torch.optim.SGD, momentum=0.9))
def resnet50_channels_last():
    model = resnet().to(memory_format=torch.channels_last)

    def loss_of(batch):
        images = noise(batch, 3, 224, 224).contiguous(memory_format=torch.channels_last)
        return model(images, labels=ids(1000, batch)).loss

    return model, loss_of


def u_net(axes, widths, side):
    convolution, up = (getattr(nn, f"{name}{axes}d") for name in ("Conv", "ConvTranspose"))

    def stage(inputs, outputs):
        first = convolution(inputs, outputs, 3, padding=1), nn.GroupNorm(8, outputs), nn.SiLU()
        return nn.Sequential(*first, convolution(outputs, outputs, 3, padding=1), nn.ReLU())

    downs = nn.ModuleList(map(stage, (3, *widths), widths))
    ups = nn.ModuleList(up(2 * width, width, 2, 2) for width in widths[-2::-1])
    joins = nn.ModuleList(stage(2 * width, width) for width in widths[-2::-1])
    pool = getattr(F, f"max_pool{axes}d")

    def loss_of(batch):
        maps = [downs[0](noise(batch, 3, *[side] * axes))]
        for down in downs[1:]:
            maps.append(down(pool(maps[-1], 2)))
        x = maps.pop()
        for widen, join in zip(ups, joins, strict=True):
            x = join(torch.cat([widen(x), maps.pop()], 1))
        return F.cross_entropy(x, ids(8, batch, *[side] * axes))

    return nn.ModuleList([downs, ups, joins]), loss_of


@full_size(batch=8)
def u_net_on_images():
    return u_net(2, (64, 128, 256, 512), 256)


@full_size(batch=2, dtype=torch.bfloat16)
def u_net_on_volumes():
    return u_net(3, (32, 64, 128), 96)


def recurrent(layer):
    outputs = layer.hidden_size * (1 + layer.bidirectional)
    embed, head = nn.Embedding(1000, layer.input_size), nn.Linear(outputs, 1000)

    def loss_of(batch):
        tokens = ids(1000, batch, 200)
        return F.cross_entropy(head(layer(embed(tokens))[0]).flatten(0, 1), tokens.flatten())

    return nn.ModuleList([embed, layer, head]), loss_of


@full_size(batch=128)
def lstm():
    return recurrent(nn.LSTM(512, 1024, 2, batch_first=True, dropout=0.1))


@full_size(batch=128, dtype=torch.float16)
def bidirectional_gru():
    return recurrent(nn.GRU(256, 512, 3, batch_first=True, bidirectional=True))


@full_size(batch=32)
def torch_transformer():
    model = nn.Transformer(batch_first=True)

    def loss_of(batch):
        mask = nn.Transformer.generate_square_subsequent_mask(128, "cuda")
        return model(noise(batch, 128, 512), noise(batch, 128, 512), tgt_mask=mask).square().mean()

    return model, loss_of
