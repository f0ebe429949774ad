"""Sets up a pinned environment in .venv, and then runs one task in it.

python3 dev.py tour      open the tour in JupyterLab (further arguments go to JupyterLab)
python3 dev.py test      lint, type-check and test (further arguments go to pytest, alone)
python3 dev.py extended  test installs, hosts, frameworks and real models; then `oldest`
python3 dev.py oldest    run the tests on the oldest versions that nbtensor supports
python3 dev.py bench     run the benchmarks
python3 dev.py build     rebuild the committed front-end bundle
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENV = ROOT / ".venv"
BIN = ENV / ("Scripts" if os.name == "nt" else "bin")
OLDEST = ENV / "oldest"
PINS = ROOT / "requirements"
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
PIP_INSTALL = ("python", "-m", "pip", "install", "--no-compile")
IN_PARALLEL = ("--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal")


def succeeds(*command: str, cwd: Path = ROOT, **variables: str) -> bool:
    print("$", *command, flush=True)
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    program = shutil.which(command[0], path=path) or command[0]
    # Most installed modules are never imported, so each is compiled at its first use, and kept.
    environment = os.environ | {"PATH": path, "PYTHONDONTWRITEBYTECODE": "", **variables}
    return not subprocess.call([program, *command[1:]], cwd=cwd, env=environment)


def run(*command: str, cwd: Path = ROOT, **variables: str) -> None:
    if not succeeds(*command, cwd=cwd, **variables):
        sys.exit(1)


def pytest(*arguments: str, **variables: str) -> None:
    # Idle OpenMP threads would spin, and take the cores of the other workers.
    run("pytest", *arguments, OMP_WAIT_POLICY="passive", **variables)


def side_by_side(*actions: Callable[[], None]) -> None:
    with ThreadPoolExecutor() as executor:
        for job in [executor.submit(action) for action in actions]:
            job.result()


def when_changed(stamp: Path, inputs: list[Path], action: Callable[[], None]) -> None:
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    if not stamp.exists() or stamp.read_text() != digest:
        action()
        stamp.write_text(digest)


def install(*arguments: str) -> None:
    """uv is several times as fast, and pip knows of any mirror that this machine must use."""
    if not succeeds("uv", "pip", "install", "--python", str(ENV), *arguments):
        run(*PIP_INSTALL, *arguments)


def set_up_python(group: str = "test") -> None:
    if sys.version_info < (3, 11):
        sys.exit("The pinned environment needs Python 3.11 or newer.")
    if not (ENV / "pyvenv.cfg").exists():
        venv.create(ENV, with_pip=True)
    pinned = ("-c", str(PINS / "pins.txt"))

    def install_all() -> None:
        # pip may be set up to find a build of torch that suits this machine.
        run(*PIP_INSTALL, *pinned, "uv", "torch")
        install(*pinned, "-r", str(PINS / f"{group}.txt"), "-e", ".")

    inputs = [ROOT / "pyproject.toml", *sorted(PINS.iterdir())]
    when_changed(ENV / f"{group}.stamp", inputs, install_all)


def set_up_oldest() -> None:
    """A folder that goes before the pinned environment, so that torch is installed once."""

    def install_all() -> None:
        shutil.rmtree(OLDEST, ignore_errors=True)
        install("--no-deps", "--target", str(OLDEST), "-r", str(PINS / "oldest.txt"))

    when_changed(OLDEST / ".stamp", [PINS / "oldest.txt"], install_all)


def set_up_node() -> None:
    js = ROOT / "js"
    when_changed(
        js / "node_modules" / ".stamp",
        [js / "package-lock.json"],
        lambda: run("npm", "ci", "--no-audit", "--no-fund", cwd=js),
    )


def set_up_with_browser() -> None:
    system = Path("/etc/os-release")
    if os.environ.get("NBTENSOR_CHROMIUM") or shutil.which("chromium"):
        set_up_python()
    elif IS_ROOT and system.exists() and "ID=debian" in system.read_text().splitlines():
        side_by_side(set_up_python, install_debians_chromium)
    else:
        set_up_python()
        run("playwright", "install", "chromium")


def install_debians_chromium() -> None:
    run("apt-get", "update", "-qq")
    run("apt-get", "install", "-qq", "--no-install-recommends", "chromium", "fonts-dejavu-core")


def check_python() -> None:
    run("ruff", "check")
    run("ruff", "format", "--check")
    run("mypy")


def check_the_rest() -> None:
    run("lint-imports", "--no-cache")
    set_up_node()
    run("npm", "run", "check", cwd=ROOT / "js")


def tour(arguments: list[str]) -> None:
    set_up_python("tour")
    root = ["--allow-root"] if IS_ROOT else []
    run("jupyter", "lab", "examples/tour.ipynb", *root, *arguments)


def test(arguments: list[str]) -> None:
    set_up_with_browser()
    if arguments:
        pytest(*arguments)
        return
    side_by_side(check_python, check_the_rest)
    pytest(*IN_PARALLEL, "-m", "not extended")


def extended(_arguments: list[str]) -> None:
    set_up_with_browser()
    pytest(*IN_PARALLEL, "-m", "extended")
    oldest([])


def oldest(arguments: list[str]) -> None:
    set_up_with_browser()
    set_up_oldest()
    chosen = arguments or IN_PARALLEL
    pytest("--oldest", *chosen, PYTHONPATH=str(OLDEST), NBTENSOR_EXAMPLES="15")


def bench(arguments: list[str]) -> None:
    set_up_with_browser()
    run("python", "-m", "benchmarks", *arguments)


def build(_arguments: list[str]) -> None:
    set_up_python()
    set_up_node()
    run("npm", "run", "build", cwd=ROOT / "js")


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (tour, test, extended, oldest, bench, build)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    chosen = parser.parse_args()
    try:
        tasks[chosen.task](chosen.arguments)
    except KeyboardInterrupt:
        sys.exit(130)
