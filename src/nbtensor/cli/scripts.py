"""``nbtensor run``: runs a script as Python would, and starts to observe once it imports torch."""

from __future__ import annotations

import argparse
import importlib.abc
import importlib.util
import os
import runpy
import signal
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from nbtensor.cli import exit_status
from nbtensor.cli.observation import Observation, say
from nbtensor.core.errors import NbtensorError
from nbtensor.core.paths import PACKAGE_FOLDER


class _AfterTorch(importlib.abc.MetaPathFinder):
    """A script may set variables that torch and numpy read as they are imported."""

    def __init__(self, then: Callable[[], None]) -> None:
        self._then = then
        self._is_searching = False

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name != "torch" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_start(module: ModuleType) -> None:
                load(module)
                self._then()

            spec.loader.exec_module = load_and_start  # type: ignore[method-assign]
        return spec


def run_script(given: argparse.Namespace) -> int:
    """Returns the script's exit status, or passes its own `SystemExit` on."""
    target = given.program[0]
    try:
        if not (given.is_module or os.access(target, os.R_OK)):
            raise NbtensorError(f"there is no script {target} that can be read")
        observation = Observation(given)
    except (NbtensorError, OSError) as error:
        say(f"nbtensor: {error}")
        return exit_status.BAD_INPUT
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, observation.on_termination)
    try:
        _run_observed(given, observation)
    except SystemExit as error:
        observation.finish(error if error.code else None)
        raise
    except BaseException as error:
        sys.excepthook(type(error), error.with_traceback(_scripts_part(error)), error.__traceback__)
        observation.finish(error)
        if isinstance(error, KeyboardInterrupt):
            # Python ends by the signal itself, so that a shell's loop stops too.
            sys.excepthook = lambda *_: None
            raise
        return 1
    observation.finish(None)
    return 0


def _run_observed(given: argparse.Namespace, observation: Observation) -> None:
    script = sys.modules["__main__"]

    def start() -> None:
        nonlocal script
        script = sys.modules["__main__"]
        observation.start()

    if "torch" in sys.modules:
        start()
    else:
        sys.meta_path.insert(0, _AfterTorch(start))
    try:
        _run(given.program, is_module=given.is_module)
    finally:
        # runpy has put ours back, but it is the script's variables that hold memory.
        sys.modules["__main__"] = script


def _run(program: list[str], *, is_module: bool) -> None:
    sys.argv = program
    sys.path[0] = str(Path.cwd() if is_module else Path(program[0]).resolve().parent)
    if is_module:
        runpy.run_module(program[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(program[0], run_name="__main__")


def _scripts_part(error: BaseException) -> TracebackType | None:
    traceback = error.__traceback__
    ours = (PACKAGE_FOLDER, runpy.run_path.__code__.co_filename)
    while traceback and traceback.tb_frame.f_code.co_filename.startswith(ours):
        traceback = traceback.tb_next
    return traceback
