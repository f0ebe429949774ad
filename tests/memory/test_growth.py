"""Over generated loops, a leak is reported exactly when memory keeps rising.

The oracle follows the kept storages by weak references, in a much longer run with no recording.
"""

import collections
import inspect
import weakref

import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from torch import nn

from nbtensor import record_memory

_STEPS = 6
_STORES = ("list", "dict", "cat", "sum", "queue", "last", "replay", "cache")


class Loop:
    def __init__(self, store, reset, every, has_graph, is_uneven, accumulates, validates):
        self.kind, self.reset, self.every = store, reset, every
        self.has_graph, self.is_uneven = has_graph, is_uneven
        self.accumulates, self.validates = accumulates, validates
        self.model = nn.Sequential(nn.Linear(8, 64), nn.Tanh())
        self.optimizer = torch.optim.SGD(self.model.parameters(), 0.01, momentum=0.9)
        self.random = torch.Generator().manual_seed(0)
        self.storages = []
        self.empty()

    def empty(self):
        self.store = {
            "dict": {},
            "cache": {},
            "cat": torch.zeros(0, 64),
            "sum": 0,
            "queue": collections.deque(maxlen=3),
        }.get(self.kind, [])

    def below(self, limit):
        return int(torch.randint(limit, (), generator=self.random))

    def batch(self):
        return torch.ones(16 + self.is_uneven * self.below(48), 8)

    def keep(self, number):
        with torch.set_grad_enabled(self.has_graph):
            features = self.model(self.batch())  # made
        self.storages.append(weakref.ref(features.untyped_storage()))
        if self.kind == "cat":
            self.store = torch.cat([self.store, features])  # made
            self.storages.append(weakref.ref(self.store.untyped_storage()))
        elif self.kind == "sum":
            self.store = self.store + features.mean()
        elif self.kind == "dict":
            self.store[number] = features
        elif self.kind == "cache":
            self.store.setdefault(min(len(self.store), 2), features)
        elif self.kind == "last":
            self.store = features
        elif self.kind == "replay" and len(self.store) == 3:
            self.store[self.below(3)] = features
        else:
            self.store.append(features)

    def run(self, epochs):
        """Returns the kept bytes at the end of each epoch."""
        kept = []
        for epoch in range(epochs):
            if self.reset:
                self.empty()
            for step in range(_STEPS):
                self.model(self.batch()).square().mean().backward()
                if step % self.accumulates == self.accumulates - 1:
                    self.optimizer.step()
                    self.optimizer.zero_grad()
                if step % self.every == self.every - 1:
                    self.keep((epoch, step))
            with torch.no_grad():
                for _ in range(self.validates):
                    self.model(self.batch())
            kept.append(sum(each().nbytes() for each in self.storages if each() is not None))
        return kept


_LINES, _FIRST = inspect.getsourcelines(Loop)
_MADE = {_FIRST + at for at, text in enumerate(_LINES) if text.endswith("# made\n")}


@settings(max_examples=max(20, settings().max_examples // 4), phases=[Phase.generate])
@given(
    store=st.sampled_from(_STORES),
    reset=st.booleans(),
    every=st.sampled_from([1, 2, _STEPS]),
    has_graph=st.booleans(),
    is_uneven=st.booleans(),
    accumulates=st.sampled_from([1, 2]),
    validates=st.sampled_from([0, 3]),
)
@pytest.mark.extended
def test_a_leak_is_reported_exactly_when_memory_keeps_rising(**options):
    kept = Loop(**options).run(24)
    keeps_rising = kept[-1] > 4 * max(kept[:3])
    loop = Loop(**options)
    with record_memory() as report:
        loop.run(8 if options["every"] == _STEPS else 4)
    if keeps_rising:
        assert not report.ok
        assert report.leaks[0].line in _MADE
        assert report.leaks[0].holder == "loop.store"
    elif not options["has_graph"] or options["store"] == "last":
        # Several unused graphs at once are reported as waste, even if their number is bounded.
        assert report.leaks == []
        assert report.ok or options["is_uneven"]


def test_a_leak_into_a_deque_of_tuples_is_not_named_as_one_of_its_items():
    model, buffer = torch.nn.Linear(8, 4096), collections.deque(maxlen=1000)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with record_memory() as report:
        for step in range(12):
            (output := model(torch.ones(64, 8))).mean().backward()
            optimizer.step()
            buffer.append((step, output.detach()))
    assert "`buffer`" in report.findings[0].message


def test_a_list_of_losses_is_named_and_not_the_fast_weights_behind_them():
    model, history = nn.Linear(8, 1), []
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with record_memory() as report:
        for _ in range(10):
            loss = 0
            for x in torch.randn(3, 4, 8):
                fast = dict(model.named_parameters())
                for _ in range(2):
                    inner = torch.func.functional_call(model, fast, x).square().mean()
                    steps = torch.autograd.grad(inner, [*fast.values()], create_graph=True)
                    fast = {k: fast[k] - 0.1 * g for k, g in zip(fast, steps, strict=True)}
                loss = loss + torch.func.functional_call(model, fast, x).square().mean()
            loss.backward()
            optimizer.step()
            history.append(loss)
    assert [each.holder for each in report.leaks] == ["history"]


def test_calls_without_gradients_are_not_counted_as_piled_up():
    model, reference = (
        nn.Sequential(
            nn.Linear(8, 512), nn.Tanh(), nn.Linear(512, 512), nn.Tanh(), nn.Linear(512, 1)
        )
        for _ in range(2)
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.001)
    with record_memory() as report:
        for first, second in torch.randn(5, 2, 2048, 8):
            margin = model(first) - model(second)
            with torch.no_grad():
                before = reference(first) - reference(second)
            loss = (margin - before).sigmoid().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    assert "piled_up" not in [each.kind for each in report.findings]
