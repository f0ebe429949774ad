"""Every code block of the manual runs, and every link leads somewhere."""

import pickle
import re
import shlex
import socket
from pathlib import Path

import pytest
import torch
from allocator_model import fragmented_oom
from helpers import run, run_python, words
from IPython.display import display
from IPython.utils.capture import capture_output

from nbtensor.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))
# What the pages take their reader to have.
READERS_OWN = """
import copy, pathlib, torch, nbtensor
from collections import OrderedDict
from torch import nn

def language_model(blocks, up):
    parts = OrderedDict(embed=nn.Embedding(4, 8))
    parts[blocks] = nn.Sequential(OrderedDict({up: nn.Linear(8, 4)}))
    return nn.Sequential(parts)

def train():
    for _ in range(12):
        optimizer.zero_grad()
        model(ids).square().mean().backward()
        optimizer.step()

model, port, original = (language_model("blocks", "up") for _ in range(3))
base, tuned, quantised_model = (copy.deepcopy(model) for _ in range(3))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
tokenizer = tokens = ["a", "b", "c", "d"]
ids, attention, images = torch.tensor([[0, 3, 1]]), torch.rand(2, 4, 4), torch.rand(2, 3, 8, 8)
logits = model(ids)
logits.sum().backward()
x, y, actual, expected = torch.randn(4, 14, 6, 5)
cu_seqlens = [0, 9, 14]
for name in ("model.safetensors", "step-900/model.safetensors", "step-1000/model.safetensors"):
    pathlib.Path(name).parent.mkdir(exist_ok=True)
    nbtensor.dump(model, name)
for name, prefix in (("last.pt", ""), ("plain.pt", ""), ("ddp.pt", "module.")):
    torch.save(model.state_dict(prefix=prefix), name)
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


@pytest.fixture
def one_rank(monkeypatch):
    if "lo" in dict(map(reversed, socket.if_nameindex())):
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    distributed = torch.distributed
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    yield
    distributed.destroy_process_group()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_code_runs(page, shell, tmp_path, monkeypatch, request, capsys):
    monkeypatch.chdir(tmp_path)
    Path("oom.pickle").write_bytes(pickle.dumps(fragmented_oom().snapshot()))
    run(shell, READERS_OWN).raise_error()
    # The line for a profile has a test of its own.
    for code in (each for each in blocks(page, "python") if not each.startswith("c.")):
        if "across_ranks" in code:
            request.getfixturevalue("one_rank")
        run(shell, code).raise_error()
    printed = capsys.readouterr().out
    assert all(text in printed for text in blocks(page, "text"))
    for line in "".join(blocks(page, "sh")).splitlines():
        command, *arguments = shlex.split(line, comments=True)
        assert (command, main(arguments)) == ("nbtensor", 0)


def test_the_readmes_code_does_what_it_says(shell):
    shown = []
    for code in blocks(ROOT / "README.md", "python"):
        with capture_output() as captured:
            done = shell.run_cell(code, store_history=True)
            done.raise_error()
            display(done.result)
        shown.append(" ".join(words(each.data.get("text/html", "")) for each in captured.outputs))
    promised = (
        "1 NaN at [5, 7, 300, 123]",
        "1.linear1",
        "2 has not moved in 100 steps",
        "bfloat16",
        "scores = (q @ q.mT)",
        ", 447]",
    )
    for text, part in zip(shown, promised, strict=True):
        assert part in text


def test_terminal_ipython_shows_text_and_a_profile_loads_the_extension(tmp_path):
    (line,) = (code for page in PAGES for code in blocks(page, "python") if code.startswith("c."))
    (tmp_path / "profile_default").mkdir()
    (tmp_path / "profile_default" / "ipython_config.py").write_text(line)
    typed = "import numpy as np; x = np.eye(30); x[3, 4] = np.nan\nx\n{'w': x}\n%memory\nexit\n"
    start = (
        f"import IPython; IPython.start_ipython(['--simple-prompt', '--ipython-dir={tmp_path}'])"
    )
    text = run_python(start, input=typed).stdout
    assert text.count("1 NaN at [3, 4]") == 2
    assert "numpy float64[30, 30]" in text
    assert "<div" not in text


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), (path, anchor)


def test_the_index_is_whole():
    index = (ROOT / "README.md").read_text()
    assert [page for page in PAGES if f"(docs/{page.name})" not in index] == []
