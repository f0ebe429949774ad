"""A notebook's holders: the user's variables, and the hidden ones that can be released."""

from __future__ import annotations

import gc
import sys
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from nbtensor.memory.holders.references import Unnumbered
from nbtensor.runtime.users_code import is_users_file
from nbtensor.runtime.variables import locals_of

TRACEBACK = "last traceback"
OUTPUT_CACHE = "Out"
_UNDERSCORES = ("_", "__", "___")


class Root(NamedTuple):
    name: str
    value: Any
    hidden: bool = False


def namespace_of(shell: Any) -> dict[str, Any]:
    namespace: dict[str, Any] = shell.user_ns if shell else vars(sys.modules["__main__"])
    return namespace


def roots(shell: Any) -> Iterator[Root]:
    """The user's variables in the order they were made, and then the hidden holders."""
    for name, value in list(namespace_of(shell).items()):
        if shell is None or not _is_automatic(shell, name, value):
            yield Root(str(name), value)
    results: dict[int, Root] = {}
    for name, value in _results(shell) if shell else ():
        results.setdefault(id(value), Root(name, value, hidden=True))
    yield from results.values()
    if errors := last_errors(shell):
        # An AttributeError keeps the object that lacked the attribute.
        held = [each for e in errors for each in (e.__traceback__, _subject(e)) if each is not None]
        yield Root(TRACEBACK, Unnumbered(held), hidden=True)


def _subject(error: BaseException) -> Any:
    return vars(AttributeError)["obj"].__get__(error) if isinstance(error, AttributeError) else None


def frames_from(innermost: FrameType) -> list[FrameType]:
    """That frame and its callers, after the frames that an error in flight keeps alive."""
    ended = [frame for frame, _ in traceback.walk_tb(sys.exc_info()[2])]
    running = [frame for frame, _ in traceback.walk_stack(innermost)]
    return list(dict.fromkeys([*reversed(ended), *running]))


def callers_variables() -> Iterator[Root]:
    """The variables of the user's functions that are running, the innermost function first."""
    for frame in frames_from(sys._getframe(1)):
        if is_users_file(frame.f_code.co_filename):
            yield from (Root(name, value) for name, value in locals_of(frame).items())


def _is_automatic(shell: Any, name: str, value: Any) -> bool:
    hidden = shell.user_ns_hidden
    return name in hidden and hidden[name] is value


def _results(shell: Any) -> Iterator[tuple[str, Any]]:
    for number, value in list(shell.history_manager.output_hist.items()):
        yield f"{OUTPUT_CACHE}[{number}]", value
    for name in _UNDERSCORES:
        yield f"last result {name}", getattr(shell.displayhook, name, None)
    # These stay when the output cache is reset.
    for name, value in list(shell.user_ns_hidden.items()):
        if name in _UNDERSCORES or (name[:1] == "_" and name[1:].isdecimal()):
            yield f"old result {name}", value


def last_errors(shell: Any) -> list[BaseException]:
    """The notebook's last exception, with its causes and contexts."""
    last = getattr(getattr(shell, "last_execution_result", None), "error_in_exec", None)
    waiting = [last, getattr(sys, "last_value", None), getattr(sys, "last_exc", None)]
    errors: dict[int, BaseException] = {}
    while waiting:
        error = waiting.pop()
        if isinstance(error, BaseException) and id(error) not in errors:
            errors[id(error)] = error
            waiting += [error.__cause__, error.__context__]
    return list(errors.values())


def release(shell: Any, names: Iterable[str]) -> None:
    """Drop every reference that the notebook keeps as these hidden holders, and collect garbage."""
    for name in names:
        if name == TRACEBACK:
            _release_traceback(shell)
        elif shell is not None:
            _release_result(shell, name)
    gc.collect()


def _release_result(shell: Any, name: str) -> None:
    for value in [value for each, value in _results(shell) if each == name]:
        outputs = shell.history_manager.output_hist
        for number in [number for number, each in outputs.items() if each is value]:
            del outputs[number]
        for key in [key for key, each in shell.user_ns_hidden.items() if each is value]:
            # A name that the user has assigned to since is theirs, and stays.
            automatic = key in shell.user_ns and _is_automatic(shell, key, shell.user_ns[key])
            for table in (
                (shell.user_ns_hidden, shell.user_ns) if automatic else [shell.user_ns_hidden]
            ):
                if key in _UNDERSCORES:
                    # IPython stops updating these if they differ from its own.
                    table[key] = ""
                else:
                    del table[key]
        for key in _UNDERSCORES:
            if getattr(shell.displayhook, key, None) is value:
                setattr(shell.displayhook, key, "")
        if getattr(shell.last_execution_result, "result", None) is value:
            shell.last_execution_result.result = None


def _release_traceback(shell: Any) -> None:
    printer = getattr(shell, "InteractiveTB", None)
    heads = [getattr(sys, "last_traceback", None), getattr(printer, "tb", None)]
    for error in last_errors(shell):
        heads.append(error.__traceback__)
        error.__traceback__ = None
        if isinstance(error, AttributeError):
            error.obj = None
    # Other code may keep a traceback's first entry, so the link to the user's frames is cut.
    for head in filter(None, heads):
        head.tb_next = None
    if printer is not None:
        printer.tb = None
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
