"""Watching, tracking and recording a model that trains on a GPU."""

import ctypes
import inspect
import math
from contextlib import ExitStack

import mishaps
import more_slips
import pytest
import torch
from helpers import run
from IPython.utils.capture import capture_output
from torch import nn
from torch.utils.checkpoint import checkpoint

import nbtensor
from nbtensor.memory.holders.notebook import TRACEBACK, release

pytestmark = pytest.mark.gpu
MIB = 2**20


def mlp():
    return nn.Sequential(
        nn.Linear(64, 512), nn.ReLU(), nn.Linear(512, 512), nn.Linear(512, 8)
    ).cuda()


def train(model, optimizer, steps, *, loss_of=lambda y: y.square().mean(), scaler=None, keep=id):
    for _ in range(steps):
        optimizer.zero_grad()
        with torch.autocast("cuda", enabled=bool(scaler)):
            loss = loss_of(model(torch.randn(256, 64, device="cuda")))
        keep(loss)
        if scaler:
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        else:
            loss.backward()
            optimizer.step()


@pytest.mark.parametrize("with_model", [False, True])
@pytest.mark.parametrize(
    ("loss_of", "operator", "phase"),
    [
        (lambda y: y.log().mean(), "log", "forward"),
        (lambda y: (y * 0).sqrt().mean(), "sqrt", "backward"),
    ],
)
def test_the_origin_of_a_nan_is_named(with_model, loss_of, operator, phase):
    model = mlp()
    with nbtensor.watch(model if with_model else None) as w:
        train(model, torch.optim.SGD(model.parameters(), 0.01), 2, loss_of=loss_of)
    assert (w.origin.phase, w.origin.step) == (phase, 0)
    assert operator in w.origin.operator
    assert w.origin.line == loss_of.__code__.co_firstlineno


ASK_FOR_THE_CPU = {"real_overflow_among_the_scalers", "gradient_hook"}
# These need cuDNN, cuSOLVER or CUB.
NOT_FOR_THE_STAND_IN = {
    "overflow_that_looks_like_a_mask",
    "repeated_eigenvalues",
    "missing_targets",
    "sampling_from_the_top",
}
LABELLED = mishaps.MISHAPS | mishaps.HEALTHY


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.real_gpu] * (name in NOT_FOR_THE_STAND_IN))
        for name in sorted(LABELLED.keys() - ASK_FOR_THE_CPU)
    ],
)
def test_the_labelled_mishaps(name):
    case = LABELLED[name]
    with torch.device("cuda"):
        model, program = case.build()
        with nbtensor.watch(model) as w:
            program()
    found = (w.origin.line, w.origin.phase) if w.origin else (None, None)
    assert found == (case.line, case.phase)


def test_a_real_overflow_is_named_among_a_scalers():
    model, scaler = mlp(), torch.amp.GradScaler(init_scale=2.0**28, backoff_factor=2**-6)
    optimizer, factors = torch.optim.SGD(model.parameters(), 0.01), iter([1, 1, 1, 1, 1e9])

    def loss_of(y):
        return (y * next(factors)).float().square().mean()

    with nbtensor.watch() as w:
        train(model, optimizer, 5, loss_of=loss_of, scaler=scaler)
    assert (w.origin.line, w.origin.step) == (loss_of.__code__.co_firstlineno + 1, 4)


@pytest.mark.filterwarnings("ignore")
def test_a_track_knows_a_scalers_factor():
    model, scaler = mlp(), torch.amp.GradScaler(init_scale=2.0**28, backoff_factor=2**-6)
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.01), []
    with nbtensor.track(model, optimizer, every=1) as t:
        train(model, optimizer, 8, scaler=scaler, keep=lambda loss: losses.append(loss.item()))
    assert t.series("loss")[""] == pytest.approx(losses, rel=1e-4)
    assert not [each for each in t.findings if each.severity != "info"]


def test_a_scalers_skipped_steps_are_no_origin():
    model, scaler = mlp(), torch.amp.GradScaler(init_scale=2.0**28, backoff_factor=2**-6)
    with nbtensor.watch() as w:
        train(model, torch.optim.AdamW(model.parameters()), 5, scaler=scaler)
    assert scaler.get_scale() < 2**28
    assert w.origin is None
    assert "skipped" in str(w)


def test_a_track_sees_the_loss_and_the_gradients():
    model = nn.Linear(64, 8).cuda()
    with nbtensor.track(model) as t:
        (loss := model(torch.randn(64, 64, device="cuda")).square().mean()).backward()
    assert t.series("loss")[""] == pytest.approx([loss.item()])
    norm = model.weight.grad.norm().item()
    assert t.series("grad_norm")["weight"] == pytest.approx([norm], rel=1e-5)


@pytest.mark.parametrize("rate", [1e-2, 1e4])
def test_a_track_tells_a_divergence_from_a_healthy_run(rate):
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), rate)
    with nbtensor.track(model, optimizer, every=1) as t:
        train(model, optimizer, 12)
    assert len(t.steps) == 12
    assert bool(t.findings) == (not math.isfinite(t.series("loss")[""][-1])) == (rate > 1)


@pytest.mark.skipif(torch.__version__ < "2.5", reason="a track does not check the loss there")
def test_a_derivative_without_its_graph_is_found_on_the_devices_thread():
    case = more_slips.SLIPS["a_derivative_without_its_graph"]
    with torch.device("cuda"):
        model, program = case.build()
        with nbtensor.track(model) as t:
            program()
    assert (t.findings[0].kind, t.findings[0].line) == (case.kind, case.line)


def test_a_peak_is_split_as_the_allocator_has_it():
    model = mlp()
    optimizer, weights = (
        torch.optim.Adam(model.parameters()),
        sum(p.nbytes for p in model.parameters()),
    )
    with nbtensor.record_memory() as report:
        train(model, optimizer, 6)
    device = report.devices["cuda:0"]
    assert device.peak_requested == torch.cuda.memory_stats()["requested_bytes.all.peak"]
    assert (device.categories["parameters"], device.categories["optimizer"]) == (
        weights,
        2 * weights,
    )
    assert not report.leaks


def test_a_leak_is_named_with_its_holder(shell):
    model, outputs = mlp(), shell.user_ns.setdefault("outputs", [])

    def loss_of(y):
        outputs.append(y.detach().repeat(64, 1))
        return y.square().mean()

    with nbtensor.record_memory() as report:
        train(model, torch.optim.SGD(model.parameters(), 0.01), 10, loss_of=loss_of)
    (leak,) = report.leaks
    assert (leak.line, leak.bytes_per_step) == (loss_of.__code__.co_firstlineno + 1, MIB // 2)
    assert "outputs" in str(report)


def test_the_cpu_is_shown_beside_a_gpu_if_it_leaks():
    model, outputs = mlp(), []
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def loss_of(y):
        outputs.append(y.detach().repeat(64, 1).cpu())
        return y.square().mean()

    with nbtensor.record_memory() as healthy:
        train(model, optimizer, 10, keep=lambda loss: loss.cpu())
    with nbtensor.record_memory() as leaking:
        train(model, optimizer, 10, loss_of=loss_of)
    assert (healthy.ok, list(healthy.devices)) == (True, ["cuda:0"])
    assert [(each.device, each.bytes_per_step) for each in leaking.leaks] == [("cpu", MIB // 2)]


def test_work_on_the_cpu_is_recorded_though_a_gpu_is_in_use():
    weights = torch.ones(MIB, device="cuda")
    with nbtensor.record_memory() as report:
        torch.ones(len(weights) // 2).sum()
    assert next(iter(report.devices)) == "cpu"
    assert report.devices["cpu"].peak_requested == pytest.approx(2 * MIB, abs=8)


def test_a_backward_allocation_has_its_module_and_its_forward_line(tmp_path):
    class Wide(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.ones(1000, 1001))

        def forward(self, x):
            return x @ self.weight

    model = nn.ModuleDict({"wide": Wide()}).cuda()
    model.forward = lambda x: model["wide"](x)
    with nbtensor.record_memory() as report:
        model(torch.ones(2, 1000, device="cuda")).sum().backward()
    trace = report._state.traces["cuda:0"]
    row = (trace.birth * (trace.size == model["wide"].weight.nbytes)).argmax()
    assert trace.birth[row] > 0
    assert trace.attribution.labels[trace.attribution.label[row]].module == "ModuleDict.wide"
    lines = [frame.line for frame in trace.stacks[trace.stack[row]] if frame.is_users]
    assert inspect.getsourcelines(Wide.forward)[1] + 1 in lines


def oversized(free, total, cleanup):
    return lambda: torch.empty(2 * total, dtype=torch.uint8, device="cuda")


def exhausted(free, total, cleanup):
    kept = [torch.empty(free // 10, dtype=torch.uint8, device="cuda") for _ in range(9)]
    return lambda: kept.append(torch.empty(free // 5, dtype=torch.uint8, device="cuda"))


def fragmented(free, total, cleanup):
    torch.empty(free * 9 // 10, dtype=torch.uint8, device="cuda")
    kept = [torch.empty(free // 25, dtype=torch.uint8, device="cuda") for _ in range(22)][::2]
    return lambda: kept.append(torch.empty(free // 5, dtype=torch.uint8, device="cuda"))


def limited(free, total, cleanup):
    torch.cuda.set_per_process_memory_fraction(0.25)
    cleanup.callback(torch.cuda.set_per_process_memory_fraction, 1.0)
    kept = [torch.empty(total // 5, dtype=torch.uint8, device="cuda")]
    return lambda: kept.append(torch.empty(total // 10, dtype=torch.uint8, device="cuda"))


def crowded(free, total, cleanup):
    """As another process would, it takes memory behind the allocator's back."""
    runtime, address = ctypes.CDLL(None), ctypes.c_void_p()
    assert runtime.cudaMalloc(ctypes.byref(address), ctypes.c_size_t(free * 9 // 10)) == 0
    cleanup.callback(runtime.cudaFree, address)
    return lambda: torch.empty(free // 5, dtype=torch.uint8, device="cuda")


@pytest.mark.parametrize("prepare", [oversized, exhausted, fragmented, limited, crowded])
def test_the_cause_of_a_real_oom_is_told_and_saved(prepare, tmp_path):
    with ExitStack() as cleanup, nbtensor.record_memory() as report:
        fail = prepare(*torch.cuda.mem_get_info(), cleanup)
        with pytest.raises(torch.cuda.OutOfMemoryError):
            fail()
    assert [oom.cause for oom in report.ooms] == [prepare.__name__]
    report.save_snapshot(tmp_path / "oom.pickle")
    # Their frames differ, since a saved file has no absolute paths.
    assert repr(nbtensor.load_snapshot(tmp_path / "oom.pickle").ooms) == repr(report.ooms)
    assert not any(torch.cuda.memory._snapshot()["device_traces"])


def failing(shell, code):
    """What `%%memory` says of a cell that runs out of memory."""
    with capture_output():
        run(shell, "%%memory report\n" + code)
    return str(shell.user_ns["report"])


@pytest.mark.standin
def test_the_advice_after_an_oom_follows_what_fills_the_device(shell):
    run(
        shell,
        """
        import torch, nbtensor
        from torch import nn
        def evaluate(model):
            predictions = []
            for _ in range(100):
                predictions.append(model(torch.zeros(1024, 1, device="cuda")).cpu())
        wide = nn.Sequential(nn.Linear(1, 2**16), nn.ReLU(), nn.Linear(2**16, 1)).cuda()
        """,
    ).raise_error()
    assert "no_grad" in failing(shell, "evaluate(wide)")
    again = failing(shell, "evaluate(wide)")
    assert "press release all" in again
    assert "batch" not in again
    release(shell, [TRACEBACK])

    run(shell, "deep = nn.Sequential(*(nn.Linear(4096, 4096, device='cuda') for _ in range(15)))")
    run(shell, "optimizer = torch.optim.AdamW(deep.parameters())")
    words = failing(shell, "deep(torch.ones(2, 4096).cuda()).sum().backward(); optimizer.step()")
    assert "optimizer 1.88 GiB" in words
    assert "It failed in the optimizer's update" in words
    for text in (words, str(nbtensor.memory_summary())):
        assert "which a smaller batch can't shrink" in text
    release(shell, [TRACEBACK])


def test_a_derivative_in_a_reentrant_checkpoint_has_its_own_line():
    model, x = mlp(), torch.randn(4, 64, device="cuda", requires_grad=True)

    def distance(y):
        return (y - y).square().sum().sqrt()

    with nbtensor.watch() as w:
        checkpoint(distance, model(x), use_reentrant=True).backward()
    assert (w.origin.operator, w.origin.line) == ("sqrt", distance.__code__.co_firstlineno + 1)
