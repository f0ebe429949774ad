"""What only real kernels show: cuDNN, TF32, fused attention and failed assertions."""

import copy
import math

import probed_models
import pytest
import torch
from helpers import run_python
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pack_padded_sequence

import nbtensor

pytestmark = [pytest.mark.gpu, pytest.mark.real_gpu]
RECURRENT = (nn.LSTM, nn.GRU, nn.RNN)


@pytest.mark.parametrize("layer", RECURRENT)
def test_a_nan_in_a_recurrent_weight_is_put_down_to_it(layer):
    model = layer(8, 16, 2).cuda()
    model.weight_hh_l1.data[3, 4] = math.nan
    with nbtensor.watch(model) as w:
        model(torch.randn(5, 4, 8, device="cuda"))
    assert "weight_hh_l1" in w.origin.message
    assert "custom kernel" not in str(w)


@pytest.mark.parametrize("layer", RECURRENT)
@pytest.mark.parametrize("observe", [nbtensor.watch, nbtensor.track, nbtensor.record_memory])
def test_an_observed_recurrent_layer_trains_to_the_same_bits(layer, observe):
    def train():
        torch.manual_seed(0)
        model = layer(8, 16, 2).cuda()
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(3):
            optimizer.zero_grad()
            model(torch.randn(5, 4, 8, device="cuda"))[0].square().mean().backward()
            optimizer.step()
        return model.state_dict()

    with observe():
        observed = train()
    torch.testing.assert_close(observed, train(), rtol=0, atol=0)


@pytest.mark.parametrize("backend", ["FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION"])
def test_what_fused_attention_leaves_unwritten_is_no_nan(backend):
    spoilt = [torch.full((2**power,), math.nan, device="cuda") for power in range(7, 22)]
    del spoilt
    x = torch.randn(2, 4, 50, 64, device="cuda", dtype=torch.float16, requires_grad=True)
    with nbtensor.watch() as w, sdpa_kernel(getattr(SDPBackend, backend)):
        nn.functional.scaled_dot_product_attention(x, x, x).float().sum().backward()
    assert w.ok


def compared_with_the_cpu(model, original, x, folder):
    with nbtensor.watch(model.cuda(), keep=True) as actual:
        model(x.cuda())
    with nbtensor.watch(original, keep=True) as expected:
        original(x)
    nbtensor.dump(actual, folder / "run.safetensors")
    return nbtensor.compare(folder / "run.safetensors", expected)


def convolutions():
    layers = (each for _ in range(4) for each in (nn.Conv2d(64, 64, 3), nn.ReLU()))
    return nn.Sequential(*layers), torch.randn(8, 64, 32, 32)


@pytest.mark.parametrize("make", [convolutions, lambda: (nn.LSTM(64, 128), torch.randn(9, 16, 64))])
@pytest.mark.parametrize("is_allowed", [True, False])
def test_tf32_is_rounding(make, is_allowed, tmp_path):
    if torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("this GPU has no TF32")
    model, x = make()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=is_allowed):
        result = compared_with_the_cpu(copy.deepcopy(model), model, x, tmp_path)
    assert result.ok
    assert f"to {'TF32' if is_allowed else 'float32'}'s rounding" in str(result)


def test_a_mistake_stands_out_from_tf32(tmp_path):
    model, x = convolutions()
    port = copy.deepcopy(model)
    port[5] = nn.LeakyReLU()
    assert compared_with_the_cpu(port, model, x, tmp_path).findings[0].evidence["layer"] == "5"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", probed_models.FAULTY | probed_models.HEALTHY)
def test_a_probe_gives_the_verdict_of_the_cpu(name):
    with torch.device("cuda"):
        if name in probed_models.HEALTHY:
            assert nbtensor.probe(*probed_models.HEALTHY[name]()).ok
        else:
            make, kind, *_ = probed_models.FAULTY[name]
            assert nbtensor.probe(*make()).findings[0].kind == kind


def backward_in_evaluation_mode():
    nn.GRU(4, 4).cuda().eval()(torch.ones(2, 4, device="cuda"))[0].sum().backward()


def lengths_on_the_gpu():
    lengths = torch.tensor([3, 2], device="cuda")
    pack_padded_sequence(torch.ones(3, 2, 4, device="cuda"), lengths)


def half_weights_under_a_scaler():
    model, scaler = nn.PReLU().cuda().half(), torch.amp.GradScaler()
    scaler.scale(model(model.weight).sum()).backward()
    scaler.step(torch.optim.SGD(model.parameters()))


def a_product_of_integers():
    counts = torch.ones(2, 2, dtype=torch.int64, device="cuda")
    return counts @ counts


@pytest.mark.parametrize(
    ("fail", "remedy"),
    [
        (backward_in_evaluation_mode, "model.train()"),
        (lengths_on_the_gpu, "lengths.cpu()"),
        (half_weights_under_a_scaler, ".half()"),
        (a_product_of_integers, "counts.float()"),
    ],
)
def test_errors_that_only_a_gpu_raises(fail, remedy):
    with pytest.raises((RuntimeError, ValueError)) as raised:
        fail()
    assert remedy in str(nbtensor.explain(raised.value))


IN_A_SHELL = """
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell = InteractiveShell.instance(config=Config(HistoryManager=Config(enabled=False)))
    shell.run_cell("%load_ext nbtensor")
    shell.run_cell("import time, torch; from torch import nn")
    shell.run_cell("table, ids = nn.Embedding(10, 4).cuda(), torch.tensor([1, 12]).cuda()")
    shell.run_cell({!r})
"""


@pytest.mark.parametrize(
    "cell",
    [
        "table(ids)",
        "head = nn.Linear(4, 4).cuda(); rows = table(ids); time.sleep(0.1); head(rows).tolist()",
        "head = nn.Conv1d(2, 4, 1).cuda(); rows = table(ids); time.sleep(0.1); head(rows).tolist()",
        "%%track\ntable(ids).tolist()",
    ],
)
def test_a_failed_assertion_is_named_wherever_it_surfaces(cell):
    done = run_python(IN_A_SHELL.format(cell))
    assert "Restart Python" in done.stdout
    for blame in ("error in nbtensor", "could not show", "recording has stopped"):
        assert blame not in done.stdout + done.stderr


def test_a_watch_stops_before_the_assertion():
    table, ids = nn.Embedding(10, 4).cuda(), torch.tensor([1, 12]).cuda()
    with pytest.raises(IndexError, match="holds 12"), nbtensor.watch():
        table(ids)
    assert ids.sum().item() == 13
