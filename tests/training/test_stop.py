"""`track(stop=True)` stops before the update, and its replay finds what a watch would."""

import copy
import gc
import weakref

import pytest
import torch
import torch._dynamo
import torch.nn.functional as F
from helpers import run
from reported_mishaps import HEALTHY, MISHAPS
from slips import batch, mlp
from torch import nn
from torch_state import torch_state

from nbtensor import NbtensorError, track, watch
from nbtensor.training import tape

BAD_STEP, BAD_SAMPLE = 13, 5


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.drop, self.body = nn.BatchNorm1d(16), nn.Dropout(0.2), mlp()

    def forward(self, x, *, extras):
        x = x * extras["sizes"].log()  # forward
        return self.body(self.drop(self.norm(x)))


def train(model, fault, *, scaled=False, accumulates=1, closure=False, steps=24):
    """The fault is in one sample of one batch. Yields the state before each step."""
    optimizer = torch.optim.Adam(model.parameters())
    scaler = torch.amp.GradScaler("cpu", 2.0**22, enabled=scaled)

    def passes(step):
        optimizer.zero_grad()
        for number in range(accumulates):
            (x, y), sizes, weights = batch(), torch.full((24, 1), 3.0), torch.ones(24)
            if (step, number) == (BAD_STEP, 0):
                sizes[BAD_SAMPLE] = -1 if fault == "forward" else 3
                weights[BAD_SAMPLE] = {"loss": -1, "backward": 0}.get(fault, 1)
            with torch.autocast("cpu", torch.float16, enabled=scaled):
                errors = F.cross_entropy(model(x, extras={"sizes": sizes}), y, reduction="none")
                loss = (errors * weights).sqrt().mean()  # loss backward
            scaler.scale(loss).backward()

    for step in range(steps):
        yield copy.deepcopy(model.state_dict())
        if closure:
            optimizer.step(lambda step=step: passes(step))
        else:
            passes(step)
            scaler.step(optimizer)
            scaler.update()


@pytest.mark.parametrize(
    "loop", [{}, {"scaled": True}, {"accumulates": 3}, {"closure": True}], ids=str
)
@pytest.mark.parametrize("fault", ["forward", "loss", "backward"])
def test_it_stops_before_the_update_with_the_origin(fault, loop):
    model, states = Net(), []
    before = torch_state(model)
    with pytest.raises(NbtensorError) as raised, track(model, stop=True) as t:
        states.extend(train(model, fault, **loop))
    assert torch_state(model) == before
    assert len(states) == BAD_STEP + 1
    torch.testing.assert_close(model.state_dict(), states[-1], rtol=0, atol=0)
    origin = t.replay().origin
    assert fault in origin.source.partition("#")[2]
    assert origin.phase == ("backward" if fault == "backward" else "forward")
    assert (origin.step, origin.index[0], origin.sample) == (BAD_STEP, BAD_SAMPLE, BAD_SAMPLE)
    assert str(origin) in str(raised.value)
    assert (t.findings[0].kind, t.findings[0].line) == ("nonfinite", origin.line)


@pytest.mark.parametrize("loop", [{}, {"scaled": True}, {"closure": True}], ids=str)
def test_a_healthy_run_and_its_routine_overflows_go_on_with_the_same_bits(loop):
    results = []
    for is_tracked in (False, True):
        torch.manual_seed(0)
        model = Net()
        with track(model, stop=True) if is_tracked else torch.enable_grad() as t:
            list(train(model, None, **loop))
        results.append([*model.state_dict().values(), torch.get_rng_state()])
    assert all(map(torch.equal, *results))
    assert ("scaler skipped" in repr(t)) == ("scaled" in loop)
    with pytest.raises(NbtensorError, match="nothing to replay"):
        t.replay()


@pytest.mark.parametrize("program", [*MISHAPS, *HEALTHY], ids=lambda each: each.__name__)
def test_any_origin_that_it_names_is_the_one_that_a_watch_names(program):
    def outcome(observe):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 4))
        block = observe(model)
        try:
            with block:
                program(model)
        except NbtensorError:
            return block, True
        return block, False

    (watched, _), (t, has_stopped) = outcome(watch), outcome(lambda model: track(model, stop=True))
    assert not [each for each in t.unchecked if "error in nbtensor" in each]
    assert watched.origin or not has_stopped
    origin = has_stopped and t._replay and t.replay().origin
    # What was born before the model was called reaches a replay as an input.
    if origin and origin.phase != "input":
        assert (origin.operator, origin.line) == (watched.origin.operator, watched.origin.line)


def stopped(model, loss_of):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with pytest.raises(NbtensorError) as raised, track(model, stop=True) as t:  # noqa: PT012
        loss_of().backward()
        optimizer.step()
    assert all(each.isfinite().all() for each in model.parameters())
    assert "Watch the steps that follow" in str(raised.value)
    assert not t.ok
    return t, str(raised.value)


def test_it_says_so_when_the_replay_does_not_reproduce_it():
    model, factors = mlp(), iter([torch.nan, 1.0])
    model[0].register_forward_hook(lambda _, __, output: output * next(factors))
    t, message = stopped(model, lambda: model(batch()[0]).sum())
    assert "did not reproduce it" in message
    assert (t.replay().origin, t.replay().ok) == (None, False)


def test_it_says_so_when_it_cannot_reach_the_loss_or_keep_the_inputs(monkeypatch):
    model = mlp()
    with torch.device("cpu"):
        t, message = stopped(model, lambda: model(batch()[0]).sum() * torch.nan)
    assert "could not reach the loss" in message
    monkeypatch.setattr(tape, "MOST_BYTES", 100)
    model.zero_grad()
    t, message = stopped(model, lambda: model(batch()[0]).sum() * torch.nan)
    with pytest.raises(NbtensorError, match="was not replayed, since it has more than"):
        t.replay()


@pytest.mark.parametrize("steps", [BAD_STEP + 1, 24])
@pytest.mark.parametrize("fault", ["forward", "loss"])
def test_where_backward_is_not_seen_a_scaler_does_not_hide_the_loss(fault, steps):
    model, states = Net(), []
    before = torch_state(model)
    with pytest.raises(NbtensorError) as raised, torch.device("cpu"), track(model, stop=True) as t:
        states.extend(train(model, fault, scaled=True, steps=steps))
    assert torch_state(model) == before
    assert f"at step {BAD_STEP}," in str(raised.value)
    assert bool(t.replay().origin) == (fault == "forward")
    torch.testing.assert_close(model.state_dict(), states[BAD_STEP], rtol=0, atol=0)


def test_a_stopped_track_holds_no_model():
    model = Net()
    with pytest.raises(NbtensorError), track(model, stop=True) as t:
        list(train(model, "loss"))
    weight, model = weakref.ref(model.norm.weight), None
    gc.collect()
    assert weight() is None
    assert t.replay().origin


def test_without_a_module_it_finds_the_one_that_is_trained():
    tracks = []
    for is_given in (True, False):
        torch.manual_seed(0)
        teacher, model = mlp(), Net()
        with track(model if is_given else None) as t:
            with torch.no_grad():
                teacher(batch()[0])
            list(train(model, None, steps=31))
        tracks.append(t)
    assert repr(tracks[0]) == repr(tracks[1])
    with track() as t:
        torch.ones(2, requires_grad=True).sum().backward()
    assert not t.ok
    assert "No module with weights" in repr(t)


def test_without_a_module_it_follows_each_model_that_an_optimizer_trains():
    maker, critic, judge = mlp(16), nn.Linear(16, 1), nn.Linear(16, 1)
    optimizers = [torch.optim.Adam(each.parameters()) for each in (critic, maker)]
    with track() as t:
        for _ in range(20):
            fake = maker(batch()[0])
            for optimizer, x in zip(optimizers, (fake.detach(), fake), strict=True):
                optimizer.zero_grad()
                (critic(x) + judge(x)).square().mean().backward()
                optimizer.step()
    assert set(t.series("update")) == {
        *dict(maker.named_parameters()),
        "critic.weight",
        "critic.bias",
    }
    assert len(t.series("loss")) == 2
    assert t.ok, repr(t)


@pytest.mark.parametrize(
    ("slip", "reason"),
    [
        (None, None),
        ("detach", "no gradient reaches it"),
        ("copy", "in no optimizer that has stepped"),
    ],
)
def test_an_optimizer_that_never_has_a_gradient_is_no_all_clear(slip, reason):
    critic, actor, target = mlp(1), mlp(16), mlp(16)
    of_critic = torch.optim.Adam(critic.parameters())
    of_actor = torch.optim.Adam((target if slip == "copy" else actor).parameters())
    with track() as t:
        for _ in range(40):
            x = batch()[0]
            of_critic.zero_grad()
            (critic(x) - x[:, :1]).square().mean().backward()
            of_critic.step()
            action = actor(x)
            of_actor.zero_grad()
            (-critic(action.detach() if slip == "detach" else action).tanh()).mean().backward()
            of_actor.step()
    assert t.ok == (slip is None), repr(t)
    if slip:
        assert t.findings[0].path == "actor"
        assert reason in t.findings[0].message


def test_the_cell_magic(shell):
    setup = "import torch; model = torch.nn.Linear(2, 1); opt = torch.optim.SGD(model.parameters())"
    run(shell, setup).raise_error()
    step = "(model(torch.ones(2)) * torch.tensor(2.5 - n).sqrt()).sum().backward()"
    loop = f"for n in range(5):\n    {step}\n"
    result = run(shell, f"%%track t --stop\n{loop}    opt.step(); opt.zero_grad()")
    assert isinstance(result.error_in_exec, NbtensorError)
    origin = shell.user_ns["t"].replay().origin
    assert (origin.operator, origin.line, origin.step) == ("sqrt", 3, 3)


def test_the_message_says_which_of_a_steps_batches_it_was():
    model = nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters())

    def accumulate():
        for last in (1.0, torch.nan):
            for value in (1.0, 2.0, last, 3.0):
                model(torch.full((4, 2), value)).sum().backward()
            optimizer.step()

    with pytest.raises(NbtensorError, match="step 1, after 3 of its"), track(model, stop=True):
        accumulate()


def test_a_nan_that_an_update_made_is_not_dated_before_the_block():
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def train_with_a_bad_rate():
        for step in range(9):
            optimizer.param_groups[0]["lr"] = float("nan") if step == 5 else 0.01
            x, y = batch()
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()

    with pytest.raises(NbtensorError, match="the update before it"), track(model, stop=True):
        train_with_a_bad_rate()
