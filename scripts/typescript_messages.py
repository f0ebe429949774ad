"""Writes js/src/messages.ts from nbtensor/live/messages.py, so that tsc checks the front end
against the very declarations that mypy checks the kernel against."""

import collections.abc
import json
import runpy
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, is_typeddict

ROOT = Path(__file__).parents[1]
ATOMS = {int: "number", float: "number", str: "string", bool: "boolean", type(None): "null"}


def translate(hint: Any) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if is_typeddict(hint):
        return hint.__name__
    if origin is Literal:
        return " | ".join(map(json.dumps, arguments))
    if origin in (Union, UnionType):
        return " | ".join(map(translate, arguments))
    if origin is tuple:
        return f"[{', '.join(map(translate, arguments))}]"
    if origin is collections.abc.Sequence:
        return f"({translate(arguments[0])})[]"
    if origin is collections.abc.Mapping:
        key, value = map(translate, arguments)
        return "object" if arguments[1] is Any else f"Record<{key}, {value}>"
    if origin is collections.abc.Callable:
        return f"{{ params: {translate(arguments[0][0])}; result: {translate(arguments[1])} }}"
    return "unknown" if hint is Any else ATOMS[hint]


def declaration(name: str, hint: Any) -> str:
    if not is_typeddict(hint):
        return f"export type {name} = {translate(hint)};"
    fields = (f"  {key}: {translate(each)};\n" for key, each in hint.__annotations__.items())
    return f"export interface {name} {{\n{''.join(fields)}}}"


if __name__ == "__main__":
    names = runpy.run_path(str(ROOT / "src/nbtensor/live/messages.py"))
    declared = (
        declaration(name, hint)
        for name, hint in names.items()
        if is_typeddict(hint) or get_args(hint)
    )
    heading = "// Generated from src/nbtensor/live/messages.py, which explains the fields."
    (ROOT / "js/src/messages.ts").write_text("\n".join([heading, *declared, ""]))
