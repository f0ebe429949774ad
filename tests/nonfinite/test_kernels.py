"""What real stacks do behind torch's operators, imitated on the CPU."""

import ctypes
import math

import pytest
import torch
import torch.distributed as dist
from helpers import scanning
from torch import nn

from nbtensor import watch

pytestmark = pytest.mark.parametrize("on_device", [False, True])


def kernel(out, value, blocks=1):
    """Writes through the address, as Triton does: ones, and last that value."""
    floats = (ctypes.c_float * out.numel()).from_address(out.data_ptr())
    floats[:] = [1] * (out.numel() - 1) + [value]


def allocating(x, value):
    out = torch.empty_like(x)
    blocks = math.ceil(out.numel() / 4)
    kernel(out, value, blocks)  # origin
    return out


def accumulating(x, value):
    out = x.new_zeros(x.shape)
    rows = out.view(-1)
    if value:
        kernel(  # origin
            rows, value
        )
    return out


class Launching(nn.Module):
    def __init__(self, launch, value):
        super().__init__()
        self.forward = lambda x: launch(x, value)


@pytest.mark.parametrize("launch", [allocating, accumulating])
@pytest.mark.parametrize("value", [math.nan, 2.0])
@pytest.mark.parametrize(
    "use",
    [
        lambda launch, value: launch(torch.ones(()), value).item(),
        lambda launch, value: launch(torch.ones(()), value).requires_grad_().backward(),
        lambda launch, value: launch(torch.ones(3, 4), value).exp().sum().item(),
        lambda launch, value: launch(torch.ones(3, 4), value).mul_(2).sum().item(),
        lambda launch, value: Launching(launch, value)(torch.ones(3, 4)),
    ],
)
def test_a_kernels_nan_is_blamed_on_its_launch(launch, use, value, on_device):
    with scanning(on_device=on_device), watch() as w:
        use(launch, value)
    if math.isnan(value):
        assert w.origin.operator == "a custom kernel"
        assert w.origin.source.endswith("# origin")
    else:
        assert w.ok


def with_a_derivative(value):
    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return x.clone()

        @staticmethod
        def backward(_, gradient):
            return allocating(gradient.contiguous(), value)

    return Custom.apply


def test_a_kernels_gradient_has_its_origin(on_device):
    weight = nn.Parameter(torch.ones(3))
    with scanning(on_device=on_device), watch() as w:
        with_a_derivative(math.nan)(weight).sum().backward()
    assert w.origin.phase == "backward"
    assert w.origin.source.endswith("# origin")


def test_a_write_to_an_operators_result_is_not_blamed_on_the_reader(on_device):
    def spoil(x):
        kernel(x, math.inf)
        return x

    def make():
        return torch.rand(3) + 1

    with scanning(on_device=on_device), watch() as w:
        spoil(make()).exp().sum().item()
    assert w.origin.operator == "a custom kernel"
    assert "the result of `add`" in w.origin.message


def scaled_step(model, loss_of):
    optimizer, scaler = torch.optim.SGD(model.parameters(), 0.1), torch.amp.GradScaler("cpu")
    with torch.autocast("cpu", torch.float16):
        y = model(torch.randn(1, 1, 5, 8))
    scaler.scale(loss_of(y)).backward()
    scaler.step(optimizer)
    scaler.update()
    assert scaler.get_scale() == 2**15


@pytest.mark.parametrize("value", [math.inf, -math.inf, math.nan])
def test_a_kernels_overflow_under_a_scaler_is_routine(value, on_device):
    with scanning(on_device=on_device), watch(model := nn.Linear(8, 8)) as w:
        scaled_step(model, lambda y: with_a_derivative(value)(y.float()).mean())
    assert w.origin is None
    assert "the cause was a custom kernel" in str(w)


@pytest.fixture
def padded_attention():
    """As on CUDA, its logsumexp is padded with inf to a multiple of 32 queries."""

    def forward(query, _key, value, *_, **__):
        logsumexp = torch.full((*query.shape[:2], 32), math.inf)
        logsumexp[..., : query.shape[2]] = 1
        return value.clone(), logsumexp, torch.tensor(0), torch.tensor(0)

    name = "_scaled_dot_product_efficient_attention"
    library = torch.library.Library("aten", "IMPL")
    library.impl(name, forward, "CPU")
    library.impl(f"{name}_backward", lambda g, *_, **__: (g * 1, g * 1, g * 1, None), "CPU")
    yield getattr(torch.ops.aten, name)
    library._destroy()


def test_the_padding_of_fused_attention_is_no_origin(padded_attention, on_device):
    with scanning(on_device=on_device), watch(model := nn.Linear(8, 8)) as w:
        scaled_step(model, lambda q: padded_attention(q, q, q, None, True)[0].float().sum())
    assert w.origin is None
    assert "had a NaN or an infinity" not in str(w)


def test_a_freed_storage_is_not_read(on_device):
    weight = torch.ones(2**20)
    with scanning(on_device=on_device), watch() as w:
        weight.copy_(torch.full_like(weight, math.nan))
        total = weight.sum()
        weight.untyped_storage().resize_(0)
        total.item()
    assert ("was freed before" if on_device else "the number NaN") in w.origin.message


@pytest.fixture
def mesh():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield dist.device_mesh.init_device_mesh("cpu", (1,))
    dist.destroy_process_group()


def test_a_sharded_weight_is_named_though_it_is_freed_after_use(mesh, on_device):
    fsdp = pytest.importorskip("torch.distributed.fsdp")
    if not hasattr(fsdp, "fully_shard"):
        pytest.skip("this torch shards no weights on the CPU")
    model = nn.Sequential(nn.Linear(512, 512), nn.Linear(512, 4))
    model[0].weight.data[3, 4] = math.nan
    for each in (*model, model):
        fsdp.fully_shard(each, mesh=mesh, reshard_after_forward=True)
    with scanning(on_device=on_device), watch() as w:
        model(torch.ones(2, 512)).sum().backward()
    assert (w.origin.phase, w.origin.module) == ("input", "0")
    assert "weight `0.weight`" in w.origin.message


def test_a_weight_that_an_operator_hands_back_is_not_its_result(on_device):
    """As cuDNN's recurrent operator does."""
    weight = torch.tensor([1.0, math.nan])
    with torch.library._scoped_library("handing_back", "DEF") as library:
        library.define("layer(Tensor x, Tensor weight) -> (Tensor, Tensor)")
        library.impl("layer", lambda x, weight: (x * weight, weight), "CPU")
        with scanning(on_device=on_device), watch() as w:
            torch.ops.handing_back.layer(torch.ones(2), weight)[0].sum().item()
    assert "already held NaN" in w.origin.message
