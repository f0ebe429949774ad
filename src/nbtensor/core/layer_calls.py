"""Where in a run a kept tensor came from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

# The phase of a kept tensor that a module was given and that no module had returned.
INPUT = "input"


class WeightSample(NamedTuple):
    """Enough of a parameter or a buffer to tell whether two layers hold the same one."""

    shape: tuple[int, ...]
    values: tuple[float, ...]
    # For a matrix, the values at the same places of its transpose.
    transposed: tuple[float, ...]
    # Equal for the same values in any order. None after the first step.
    checksum: int | None


@dataclass(frozen=True, eq=False)
class Call:
    """One call of one module."""

    module: str
    kind: str
    parent: Call | None
    training: bool
    # The digest of each tensor that it was given, by the argument's position or name.
    inputs: Mapping[str, str]
    # Its plain attributes, such as eps, as text.
    settings: Mapping[str, str]
    weights: Mapping[str, WeightSample]
    # Of all parameters in it and below it: their number of values, and the sum of their checksums.
    size: int
    checksum: int

    def ancestors(self) -> Iterator[Call]:
        """The calls around it, from the innermost out."""
        call = self.parent
        while call:
            yield call
            call = call.parent


class LayerCall(NamedTuple):
    # The module's class.
    kind: str
    phase: str
    step: int
    # The rest is not in a dump of version 1.
    call: Call | None = None
    # Which of the call's outputs it is, such as "output.0".
    tensor: str = ""
    # Equal for tensors with the same shape, dtype and bits. Empty if it is not known.
    digest: str = ""
    # Whether a GPU may have computed it, or anything before it, in TF32.
    is_after_tf32: bool = False


def as_json(records: Mapping[str, LayerCall]) -> dict[str, Any]:
    """The records and their calls as plain data. A call is listed after its parent."""
    numbers: dict[Call | None, int] = {}
    calls: list[dict[str, Any]] = []
    for record in records.values():
        for call in reversed([record.call, *record.call.ancestors()] if record.call else []):
            if call not in numbers:
                numbers[call] = len(calls)
                calls.append(vars(call) | {"parent": numbers.get(call.parent)})
    listed = [
        {"name": name, **record._asdict(), "call": numbers.get(record.call)}
        for name, record in records.items()
    ]
    return {"records": listed, "calls": calls}


def from_json(saved: Mapping[str, Any]) -> dict[str, LayerCall]:
    """The reverse of `as_json`."""
    calls: list[Call] = []
    for each in saved.get("calls", ()):
        call = Call(
            module=str(each["module"]),
            kind=str(each["kind"]),
            parent=None if each["parent"] is None else calls[each["parent"]],
            training=bool(each["training"]),
            inputs={name: str(digest) for name, digest in each["inputs"].items()},
            settings={name: str(text) for name, text in each["settings"].items()},
            weights={name: _weight(*parts) for name, parts in each["weights"].items()},
            size=int(each["size"]),
            checksum=int(each["checksum"]),
        )
        calls.append(call)
    return {
        str(each["name"]): LayerCall(
            str(each["kind"]),
            str(each["phase"]),
            int(each["step"]),
            None if each.get("call") is None else calls[each["call"]],
            str(each.get("tensor", "")),
            str(each.get("digest", "")),
            bool(each.get("is_after_tf32")),
        )
        for each in saved["records"]
    }


def _weight(shape: Any, values: Any, transposed: Any, checksum: Any) -> WeightSample:
    return WeightSample(
        tuple(map(int, shape)),
        tuple(map(float, values)),
        tuple(map(float, transposed)),
        None if checksum is None else int(checksum),
    )
