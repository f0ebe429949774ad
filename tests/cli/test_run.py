"""`nbtensor run` leaves a script's arguments, output, signals and exit status as they are."""

import os
import signal
import subprocess
import sys
import time

import pytest

import nbtensor

SCRIPT = """
import os, sys, time
os.environ["OMP_NUM_THREADS"] = "1"
import torch
from torch import nn
print(__name__, sys.argv[1:], torch.get_num_threads(), os.path.basename(sys.path[0]))
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(40):
    x = torch.randn(16, 4)
    if step == 33 and "nan" in sys.argv:
        x[3, 1] = torch.nan
    optimizer.zero_grad()
    loss = (model(x) - x[:, :1]).square().mean()
    loss.backward()
    optimizer.step()
print(loss.item(), flush=True)
if "shape" in sys.argv:
    model(torch.ones(2, 5))
if "wait" in sys.argv:
    time.sleep(600)
sys.exit(3 if "exit" in sys.argv else 0)
"""
RUN = [sys.executable, "-m", "nbtensor", "run"]


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    (tmp_path / "train.py").write_text(SCRIPT)


def done(*command):
    return subprocess.run(command, capture_output=True, text=True)


def written(tmp_path):
    (folder,) = (tmp_path / "nbtensor-runs").iterdir()
    assert (folder / "run.html").exists()
    return nbtensor.view(folder)


@pytest.mark.extended
@pytest.mark.parametrize(
    "program",
    [
        ["-m", "train", "exit", "--stop", "--help", "a b"],
        ["train.py", "shape"],
    ],
)
def test_the_script_runs_as_it_does_alone(program, tmp_path):
    alone, tracked = done(sys.executable, *program), done(*RUN, *program)
    assert (tracked.stdout, tracked.returncode) == (alone.stdout, alone.returncode)
    assert "track of Sequential, 40 steps" in tracked.stderr
    assert written(tmp_path).steps.tolist() == [0, 10, 20, 30]
    if "shape" in program:
        assert alone.stderr.splitlines()[-1] in tracked.stderr
        assert "takes 4 features" in tracked.stderr
        assert "runpy" not in tracked.stderr


@pytest.mark.extended
def test_with_stop_watch_and_memory(tmp_path):
    tracked = done(*RUN, "--stop", "--watch", "--memory", "--out", "out", "train.py", "nan")
    assert tracked.returncode == 1
    assert "at step 33, so the run was stopped" in tracked.stderr
    pages = {"run.html", "run.watch.html", "run.memory.html", "run.replay.html", "run.track.json"}
    assert {each.name for each in (tmp_path / "out").iterdir()} == pages
    assert nbtensor.view("out").findings[0].index == (3, 1)
    again = done(*RUN, "--out", "out", "train.py")
    assert (again.returncode, again.stdout) == (2, "")
    assert "holds an earlier run" in again.stderr


@pytest.mark.extended
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_as_it_would_alone_and_the_track_is_written(number, tmp_path):
    def start():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [*RUN, "train.py", "wait"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=start) as process:
        for _ in range(2):
            process.stdout.readline()
        process.send_signal(number)
        assert process.wait(120) == -number
    t = written(tmp_path)
    assert "40 steps" in repr(t)
    assert not t.ok


@pytest.mark.extended
def test_a_run_that_is_killed_outright_leaves_its_track_so_far(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT.replace("range(40)", "range(10**9)"))
    with subprocess.Popen([*RUN, "train.py"], stdout=subprocess.DEVNULL) as process:
        deadline = time.monotonic() + 180
        while not list(tmp_path.glob("nbtensor-runs/*/run.html")) and time.monotonic() < deadline:
            time.sleep(0.2)
        process.kill()
    assert isinstance(written(tmp_path), nbtensor.Track)


@pytest.mark.parametrize(
    ("words", "cause"), [([], "give a script"), (["gone.py"], "no script gone")]
)
def test_bad_arguments(words, cause):
    refused = done(*RUN, *words)
    assert refused.returncode == 2
    assert cause in refused.stderr


RANKS = """
import os, sys, torch
from torch import distributed, nn
from torch.distributed.fsdp import fully_shard
rank = int(os.environ["RANK"])
distributed.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
torch.manual_seed(0)
model = inner = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
if "fsdp" in sys.argv:
    fully_shard(model, mesh=distributed.device_mesh.init_device_mesh("cpu", (2,)))
else:
    model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
torch.manual_seed(rank)
for step in range(40):
    x = torch.randn(16, 4)
    if (step, rank) == (23, 1) and "nan" in sys.argv:
        x[3, 1] = torch.nan
    if (step, rank) == (17, 1) and "drift" in sys.argv:
        inner[2].weight.data *= 1.1
    optimizer.zero_grad()
    (model(x) - x[:, :2]).square().mean().backward()
    optimizer.step()
distributed.destroy_process_group()
"""


@pytest.mark.extended
@pytest.mark.parametrize(
    ("words", "lead"),
    [
        ("fsdp", None),
        ("ddp nan", ("nonfinite", 23)),
        ("fsdp nan", ("nonfinite", 23)),
        ("ddp drift", ("replicas_drift", 20)),
    ],
)
def test_under_torchrun_the_folder_gives_one_report(words, lead, tmp_path):
    (tmp_path / "ranks.py").write_text(RANKS)
    # torchrun's own store would listen on every address, so its variables are set by hand.
    launch = {"GLOO_SOCKET_IFNAME": "lo", "WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "none"}
    command = [*RUN, "ranks.py", *words.split()]
    ranks = [subprocess.Popen(command, env=os.environ | launch | {"RANK": n}) for n in "01"]
    assert [each.wait(300) for each in ranks] == [0, 0]
    (folder,) = (tmp_path / "nbtensor-runs").iterdir()
    report = nbtensor.view(folder)
    assert report.ok == (lead is None), repr(report)
    assert "rank 1" in nbtensor.to_html(report)
    if lead:
        assert (report.findings[0].kind, report.findings[0].step) == lead
        assert report.findings[0].evidence["rank"] == 1
    (folder / "rank0.track.json").unlink()
    assert "1 of 2 ranks have no track" in nbtensor.view(folder).unchecked[0]


def test_a_leak_is_named_by_the_scripts_own_variable(tmp_path):
    leaky = SCRIPT.replace(
        "    loss.backward()", "    loss.backward(); kept.append(x.repeat(99, 9))"
    )
    (tmp_path / "train.py").write_text(f"kept = []{leaky}")
    assert "leak in `kept`" in done(*RUN, "--memory", "train.py").stderr
