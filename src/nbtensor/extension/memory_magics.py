"""``%memory`` and ``%%memory``."""

from __future__ import annotations

import ast
import glob
import shlex
from pathlib import Path

from IPython.core.error import UsageError
from IPython.display import display

from nbtensor.core.errors import NbtensorError
from nbtensor.core.numbers import natural_order
from nbtensor.live import host
from nbtensor.memory.devices import is_device_name


def _paths(word: str) -> list[str]:
    """A pattern's files, with rank 10 after rank 9."""
    path = Path(word).expanduser()
    matches = [] if path.exists() else glob.glob(str(path))  # noqa: PTH207
    return sorted(matches, key=natural_order) or [word]


def memory_magic(line: str) -> None:
    """Show what fills each device in use and which variables hold it, or open a snapshot.

    %memory                   all devices in use
    %memory cuda:1            one device
    %memory oom.pickle        a snapshot; several paths, or a pattern, are ranks
    """
    from nbtensor.views.memory.report import load_snapshot, memory_summary

    # No escapes, so that a Windows path keeps its backslashes.
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.escape = True, ""
    try:
        words = [line.strip()] if line.strip() and Path(line.strip()).is_file() else list(lexer)
        if len(words) == 1 and (words[0].isdecimal() or is_device_name(words[0])):
            report = memory_summary(int(words[0]) if words[0].isdecimal() else words[0])
        elif words:
            report = load_snapshot(*(path for word in words for path in _paths(word)))
        else:
            report = memory_summary()
    except (ValueError, NbtensorError) as error:
        raise UsageError(str(error)) from None
    display(report)


def record_magic(line: str, cell: str) -> None:
    """Record the tensor allocations of a cell. `%%memory name` also keeps the report as `name`."""
    from nbtensor.views.memory.report import record_memory

    shell, name = host.shell(), line.partition("#")[0].strip()
    if name and not name.isidentifier():
        raise UsageError(f"%%memory takes a variable name for its report, not {name!r}")
    # The first line stands for the magic, so that line numbers are those of the cell.
    leading = len(cell) - len(cell.lstrip("\n"))
    source = "# %%memory\n" + "\n" * leading + shell.transform_cell(cell)
    result = shell.displayhook.exec_result
    filename = shell.compile.cache(source, result.execution_count if result else 0)
    body = shell.transform_ast(shell.compile.ast_parse(source, filename=filename)).body
    # Compiled on its own as interactive input, a last expression is displayed as usual.
    last = [body.pop()] if body and isinstance(body[-1], ast.Expr) else []
    if shell.should_run_async(source, transformed_cell=source):
        raise UsageError("%%memory can't await; put the await in `with nbtensor.record_memory():`")
    steps = [
        shell.compile(ast.Module(body, []), filename, "exec"),
        shell.compile(ast.Interactive(last), filename, "single"),
    ]
    report = None
    try:
        with record_memory() as report:
            for step in steps:
                exec(step, shell.user_global_ns, shell.user_ns)
    finally:
        if report is not None:
            if name:
                shell.user_ns[name] = report
            display(report)
