import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import bundle, soup

import nbtensor
from nbtensor.memory import holders


def held(report):
    return {holder.name: holder.bytes for holder in report.holders}


def test_each_storage_is_counted_once(shell):
    x, array = torch.zeros(1000), np.zeros(500)
    shell.user_ns.update(x=x, row=x[:3], array=array, part=array[::2], same=x.numpy())
    shell.user_ns.update(nest={"a": [(torch.zeros(10), x)]}, number=3)
    report = nbtensor.memory_summary()
    assert held(report) == {"x": 4000, "array": 4000, "nest": 40, "row": 0, "part": 0, "same": 0}
    cpu = report.devices["cpu"]
    assert cpu.allocated == 8040 < cpu.reserved <= cpu.peak
    assert "12 B view of a larger storage; counted under x" in str(report)


def test_models_gradients_optimizers_and_the_output_cache(shell):
    shell.run_cell(
        """
import torch
model = torch.nn.Linear(100, 100, bias=False)
optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
model(torch.ones(100)).sum().backward()
optimizer.step()
torch.zeros(77)""",
        store_history=True,
    ).raise_error()
    assert held(nbtensor.memory_summary()) == {"model": 80_000, "optimizer": 40_000, "Out[1]": 308}


def test_the_walk_runs_no_user_code(shell):
    class Trap(list):
        def __getattribute__(self, name):
            raise AssertionError(name)

        def __iter__(self):
            raise AssertionError

    shell.user_ns["trap"] = Trap([torch.zeros(5)])
    try:
        assert held(nbtensor.memory_summary()) == {"trap": 20}
    finally:
        del shell.user_ns["trap"]


def test_the_walk_says_when_it_ran_out_of_time(shell, monkeypatch):
    monkeypatch.setattr(holders, "BUDGET_SECONDS", 0)
    shell.user_ns.update(huge=[[] for _ in range(300_000)], x=torch.zeros(5))
    report = nbtensor.memory_summary()
    assert "ran out of time in 1 variable: huge" in str(report)
    assert held(report) == {"x": 20}


def test_a_report_holds_no_tensor_and_names_stay_text(shell):
    shell.user_ns["<i>x</i>"] = torch.zeros(5)
    report, alive = nbtensor.memory_summary(), weakref.ref(shell.user_ns["<i>x</i>"])
    del shell.user_ns["<i>x</i>"]
    assert alive() is None
    assert "<i>x</i>" in soup(bundle(shell, report)["text/html"]).text


def test_only_devices_in_use_are_shown(shell, monkeypatch):
    names = (
        "allocated_bytes.all.current",
        "reserved_bytes.all.current",
        "allocated_bytes.all.peak",
    )
    used = dict(zip(names, (512, 2**21, 1024), strict=True)) | {"reserved_bytes.all.peak": 2**21}
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 2,
        memory_stats=[dict.fromkeys(used, 0), used].__getitem__,
    )
    monkeypatch.setattr(torch, "cuda", cuda)
    assert list(nbtensor.memory_summary().devices) == ["cuda:1", "cpu"]
    assert str(nbtensor.memory_summary(1)).startswith(
        "cuda:1  512 B allocated, 2 MiB reserved, peak 1 KiB"
    )
    with pytest.raises(ValueError, match="cuda:0 is not in use"):
        nbtensor.memory_summary("cuda:0")
