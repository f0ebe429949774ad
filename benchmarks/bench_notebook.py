"""What a notebook feels: loading the extension, many displays, and a long life."""

import statistics
import tempfile
from pathlib import Path

from lab import Lab, Server, chromium

from benchmarks.measure import ms, print_heading, print_row

LOAD = """import sys, time
# So that the page has drawn the running cell, and leaves the cores alone.
time.sleep(0.5)
start = time.perf_counter()
%load_ext nbtensor
print(time.perf_counter() - start, *{"torch", "matplotlib", "numpy"} & {*sys.modules})"""
SETUP = "import numpy as np, psutil\nrng = np.random.default_rng(0)\nrng.random((64, 64))"
READY = "card = get_ipython().display_formatter.format(rng.random((64, 64)))[0]"
REPEATED = "for _ in range(100): display(card, raw=True)"
HUNDRED = "for _ in range(100): display(rng.random((64, 64)))"
LONG_LIFE = """format = get_ipython().display_formatter.format
for number in range(10_001):
    format(rng.random((64, 128)))
    if number % 2500 == 0:
        print(psutil.Process().memory_info().rss >> 20)"""
UNTIL_SHOWN = """
const area = panel.content.widgets[CELL].outputArea;
area.model.clear();
const start = performance.now();
panel.content.activeCellIndex = CELL;
jupyterapp.commands.execute("notebook:run-cell");
const frame = () => new Promise(requestAnimationFrame);
while (area.node.querySelectorAll(".nbt").length < 100) {
    if (performance.now() - start > 60_000) throw Error("not all were shown");
    await frame();
}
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


def seconds_until_shown(lab: Lab, cell: int) -> float:
    return statistics.median(lab.panel(UNTIL_SHOWN.replace("CELL", str(cell))) for _ in range(5))


def measure(lab: Lab) -> None:
    lab.create(LOAD, SETUP, HUNDRED, LONG_LIFE, READY, REPEATED)
    loads = []
    for _ in range(5):
        lab.restart()
        # Until the page has finished asking the new kernel its own questions.
        lab.page.wait_for_timeout(3000)
        lab.run(0)
        taken, *imported = lab.output(0).inner_text().split()
        loads.append(float(taken))
    imports = ", ".join(imported) or "none of torch, matplotlib and numpy"
    print_row("`%load_ext nbtensor`", f"{ms(statistics.median(loads))} ms, importing {imports}")
    lab.run(1)
    lab.live(1)
    lab.run(4)
    floor = seconds_until_shown(lab, 5)
    lab.command("notebook:clear-all-cell-outputs")
    shown = seconds_until_shown(lab, 2)
    lab.page.wait_for_timeout(2000)
    live = lab.output(2).locator(".nbt-live").count()
    print_row(
        "100 displays of 64 × 64", f"all shown in {shown:.2f} s; the {live} in sight are live"
    )
    print_row("One finished card, sent 100 times", f"all shown in {floor:.2f} s")
    lab.run(3)
    sizes = ", ".join(lab.output(3).inner_text().split())
    print_row("10,000 displays of 64 × 128", f"the kernel at every 2,500th: {sizes} MiB")
