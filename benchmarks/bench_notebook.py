"""What a notebook feels: loading the extension, many displays, and a long life."""

import statistics
import tempfile
from pathlib import Path

from lab import Lab, Server, chromium

from benchmarks.measure import ms, print_heading, print_row

LOAD = """import sys, time
start = time.perf_counter()
%load_ext nbtensor
print(time.perf_counter() - start, *{"torch", "matplotlib", "numpy"} & {*sys.modules})"""
SETUP = "import numpy as np, psutil\nrng = np.random.default_rng(0)\nrng.random((64, 64))"
HUNDRED = "for _ in range(100): display(rng.random((64, 64)))"
LONG_LIFE = """format = get_ipython().display_formatter.format
for number in range(10_001):
    format(rng.random((128, 128)))
    if number % 2500 == 0:
        print(psutil.Process().memory_info().rss >> 20)"""
UNTIL_SHOWN = """
const area = panel.content.widgets[2].outputArea, start = performance.now();
panel.content.activeCellIndex = 2;
jupyterapp.commands.execute("notebook:run-cell");
const frame = () => new Promise(requestAnimationFrame);
while (area.model.length > 0) await frame();
while (area.node.querySelectorAll(".nbt").length < 100) await frame();
await frame();
return (performance.now() - start) / 1000;"""


def main() -> None:
    print_heading("In JupyterLab", "Measured")
    with tempfile.TemporaryDirectory() as home, chromium() as browser:
        server = Server(Path(home))
        try:
            measure(Lab(browser, server))
        finally:
            server.stop()


def measure(lab: Lab) -> None:
    lab.create(LOAD, SETUP, HUNDRED, LONG_LIFE)
    lab.panel("panel.content.notebookConfig.maxNumberOutputs = 0;")
    lab.panel("panel.content.widgets[2].maxNumberOutputs = 1000;")
    loads = []
    for _ in range(5):
        lab.restart()
        lab.run(0)
        taken, *imported = lab.output(0).inner_text().split()
        loads.append(float(taken))
    imports = ", ".join(imported) or "none of torch, matplotlib and numpy"
    print_row("`%load_ext nbtensor`", f"{ms(statistics.median(loads))} ms, importing {imports}")
    lab.run(1)
    lab.live(1)
    shown = statistics.median(lab.panel(UNTIL_SHOWN) for _ in range(5))
    lab.page.wait_for_timeout(2000)
    live = lab.output(2).locator(".nbt-live").count()
    print_row(
        "100 displays of 64 × 64", f"all shown in {shown:.2f} s; the {live} in sight are live"
    )
    lab.run(3)
    sizes = ", ".join(lab.output(3).inner_text().split())
    print_row("10,000 displays of 128 × 128", f"the kernel at every 2,500th: {sizes} MiB")
