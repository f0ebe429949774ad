"""Sets up a pinned environment in .venv, and then runs one task in it.

python3 dev.py tour     open the tour in JupyterLab (further arguments go to JupyterLab)
python3 dev.py test     lint, type-check and test everything
python3 dev.py bench    run the benchmarks
python3 dev.py build    rebuild the committed front-end bundle
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENV = ROOT / ".venv"
BIN = ENV / ("Scripts" if os.name == "nt" else "bin")
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0


def run(*command: str, cwd: Path = ROOT) -> None:
    print("$", *command, flush=True)
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    program = shutil.which(command[0], path=path) or command[0]
    status = subprocess.call([program, *command[1:]], cwd=cwd, env=os.environ | {"PATH": path})
    if status:
        sys.exit(status)


def when_changed(stamp: Path, inputs: list[Path], action: Callable[[], None]) -> None:
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    if not stamp.exists() or stamp.read_text() != digest:
        action()
        stamp.write_text(digest)


def set_up_python(group: str) -> None:
    if sys.version_info < (3, 11):
        sys.exit("The pinned environment needs Python 3.11 or newer.")
    if not (ENV / "pyvenv.cfg").exists():
        venv.create(ENV, with_pip=True)
    pins = ROOT / "requirements"
    install = ["-r", str(pins / f"{group}.txt"), "-c", str(pins / "pins.txt"), "-e", "."]
    when_changed(
        ENV / f"{group}.stamp",
        [ROOT / "pyproject.toml", *sorted(pins.iterdir())],
        lambda: run("python", "-m", "pip", "install", *install),
    )


def set_up_node() -> None:
    js = ROOT / "js"
    when_changed(
        js / "node_modules" / ".stamp",
        [js / "package-lock.json"],
        lambda: run("npm", "ci", "--no-audit", "--no-fund", cwd=js),
    )


def set_up_browser() -> None:
    if os.environ.get("NBTENSOR_CHROMIUM") or shutil.which("chromium"):
        return
    system = Path("/etc/os-release")
    if IS_ROOT and system.exists() and "ID=debian" in system.read_text().splitlines():
        run("apt-get", "update")
        run("apt-get", "install", "-y", "chromium", "fonts-dejavu-core")
    else:
        run("playwright", "install", "chromium")


def tour(arguments: list[str]) -> None:
    set_up_python("tour")
    root = ["--allow-root"] if IS_ROOT else []
    run("jupyter", "lab", "examples/tour.ipynb", *root, *arguments)


def test(arguments: list[str]) -> None:
    set_up_python("test")
    set_up_node()
    set_up_browser()
    if not arguments:
        run("ruff", "check")
        run("ruff", "format", "--check")
        run("mypy")
        run("lint-imports", "--no-cache")
        run("npm", "run", "check", cwd=ROOT / "js")
    run("pytest", *arguments)


def bench(arguments: list[str]) -> None:
    set_up_python("test")
    run("python", "-m", "benchmarks", *arguments)


def build(_arguments: list[str]) -> None:
    set_up_python("test")
    set_up_node()
    run("npm", "run", "build", cwd=ROOT / "js")


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (tour, test, bench, build)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    chosen = parser.parse_args()
    try:
        tasks[chosen.task](chosen.arguments)
    except KeyboardInterrupt:
        sys.exit(130)
