"""Opening a long trace against unpickling it, and redrawing its timeline in Chromium."""

import pickle
import random
import statistics
import tempfile
from functools import partial
from pathlib import Path

from lab import chromium

import nbtensor
from benchmarks.measure import print_heading, print_row, seconds

# From a key press to the end of the frame that it causes.
REDRAW = """async (canvas, key) => {
    await new Promise(requestAnimationFrame);
    const start = performance.now();
    if (key) canvas.dispatchEvent(new KeyboardEvent("keydown", { key }));
    else for (const type of ["pointerdown", "click"]) {
        const at = { clientX: 500, clientY: 200, button: 1 };
        canvas.dispatchEvent(new PointerEvent(type, at));
    }
    await new Promise(requestAnimationFrame);
    await new Promise((done) => setTimeout(done));
    return performance.now() - start;
}"""


def made_up_snapshot(events: int) -> dict:
    """Training steps of 300 allocations, each from a stack of 40 frames, with a slow leak."""
    pick = random.Random(0)
    frames = [{"filename": f"/src/m{n % 30}.py", "line": n, "name": "forward"} for n in range(600)]
    stacks = [pick.sample(frames, 40) for _ in range(300)]
    sizes = [512 * pick.randrange(1, 4000) for _ in stacks]
    trace: list[dict] = []

    def note(action: str, step: int, layer: int) -> None:
        address = 2**22 * (layer or 300 + step)
        event = {"action": action, "addr": address, "size": sizes[layer], "stream": 0}
        trace.append(event | {"time_us": 10**15 + 7 * len(trace), "frames": stacks[layer]})

    for step in range(events // 898 + 1):
        for layer in range(300):
            note("alloc", step, layer)
        for layer in range(299, 0, -1):
            note("free_requested", step, layer)
            note("free_completed", step, layer)
    return {"segments": [], "device_traces": [trace[:events]]}


def unpickle(path: Path) -> object:
    """The reference. This benchmark wrote the file itself."""
    return pickle.loads(path.read_bytes())


def open_card(path: Path) -> object:
    return nbtensor.load_snapshot(path)._repr_mimebundle_()


def redraw_ms(page_file: Path) -> list[float]:
    with chromium() as browser:
        page = browser.new_page()
        page.goto(page_file.as_uri())
        canvas = page.locator("canvas[aria-busy=false]")
        return [
            statistics.median(canvas.evaluate(REDRAW, key) for key in keys * 8)
            for keys in (["+", "-"], ["", ""])
        ]


def main() -> None:
    print_heading("events", "card, s", "unpickling, s", "ratio", "zoom, ms", "pick a moment, ms")
    with tempfile.TemporaryDirectory() as folder:
        path, page = Path(folder, "snapshot.pickle"), Path(folder, "page.html")
        for events in (10**5, 10**6):
            path.write_bytes(pickle.dumps(made_up_snapshot(events)))
            limit, taken = seconds(partial(unpickle, path), partial(open_card, path), rounds=5)
            nbtensor.load_snapshot(path).save(page)
            redraws = (f"{each:.0f}" for each in redraw_ms(page))
            print_row(
                f"{events:,}", f"{taken:.2f}", f"{limit:.2f}", f"{taken / limit:.1f}×", *redraws
            )
