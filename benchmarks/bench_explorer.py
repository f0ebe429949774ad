"""The live view of 10^8 values, in JupyterLab and Chromium."""

import statistics
import tempfile
from pathlib import Path

from lab import Lab, Server, chromium

from benchmarks.measure import print_heading, print_row

# From an input to the frame in which the picture is sharp again.
STEP = """async (card, label) => {
    const deep = (root) => [...root.querySelectorAll("*")].flatMap((each) =>
        [each, ...(each.shadowRoot ? deep(each.shadowRoot) : [])]);
    const all = deep(card);
    const canvas = all.find((each) => each.matches("canvas"));
    const start = performance.now();
    all.find((each) => each.ariaLabel === label).click();
    do await new Promise(requestAnimationFrame);
    while (canvas.ariaBusy !== "false");
    return performance.now() - start;
}"""
PAN = """async (canvas) => {
    const start = await new Promise(requestAnimationFrame);
    let now = start;
    for (let frame = 0; frame < 240; frame++) {
        const key = frame % 60 < 30 ? "ArrowRight" : "ArrowLeft";
        canvas.dispatchEvent(new KeyboardEvent("keydown", { key }));
        now = await new Promise(requestAnimationFrame);
    }
    return 240_000 / (now - start);
}"""
# Each with the zoom steps that need a new tile. Later ones are drawn from the last.
SHAPES = {"10^4 × 10^4": ("10_000, 10_000", 4), "100 × 1000 × 1000": ("100, 1000, 1000", 2)}


def main() -> None:
    print_heading("float32", "zoom step, ms", "slowest, ms", "slider step, ms", "panning, frames/s")
    with tempfile.TemporaryDirectory() as home, chromium() as browser:
        server = Server(Path(home))
        try:
            for name, (shape, steps) in SHAPES.items():
                lab = Lab(browser, server, height=800)
                lab.create("%load_ext nbtensor\nimport torch", f"torch.randn({shape})").run(0, 1)
                card, zooms = lab.live(1), []
                for _ in range(20 // steps):
                    zooms += [card.evaluate(STEP, "zoom in") for _ in range(steps)]
                    card.evaluate(STEP, "show the whole slice")
                slides = [
                    card.evaluate(STEP, "next on axis 0")
                    for _ in range(20 * (shape.count(",") - 1))
                ]
                for _ in range(3):
                    card.evaluate(STEP, "zoom in")
                print_row(
                    name,
                    f"{statistics.median(zooms):.0f}",
                    f"{max(zooms):.0f}",
                    f"{statistics.median(slides):.0f}" if slides else "–",
                    f"{card.locator('canvas').evaluate(PAN):.0f}",
                )
                lab.close_notebooks(keep_the_used=False)
                lab.context.close()
        finally:
            server.stop()
