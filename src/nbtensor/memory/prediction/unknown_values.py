"""What a dry run does when the program reads a value that was never computed."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import torch

from nbtensor.core.blocks import Undo
from nbtensor.core.errors import NbtensorError
from nbtensor.core.numbers import name_list
from nbtensor.core.paths import PACKAGE_FOLDER
from nbtensor.core.report import Gap
from nbtensor.memory.live_frames import live_frame
from nbtensor.memory.snapshots.stacks import Frame
from nbtensor.runtime.frames import is_machinery
from nbtensor.torch_internals.dispatch import PASSES_ON
from nbtensor.torch_internals.dry_run.mode import OPERATOR_FILES
from nbtensor.torch_internals.dry_run.replacing import replace
from nbtensor.torch_internals.dry_run.storages import FakeStorages
from nbtensor.torch_internals.switches import unseen

_CARRIERS = (PACKAGE_FOLDER, *OPERATOR_FILES)
_HINT = "Leave that out for the prediction, or take the case that needs most memory."


class MadeUp(float):
    """A number in place of an unknown one. It tells when the program compares it."""

    on_comparison: Callable[[], None]
    __hash__ = float.__hash__

    def __reduce__(self) -> Any:
        return float, (float(self),)


def _made_up(value: float, on_comparison: Callable[[], None]) -> MadeUp:
    number = MadeUp(value)
    number.on_comparison = on_comparison
    return number


def _comparing(name: str) -> Any:
    def method(self: MadeUp, other: Any) -> Any:
        # A number that differs from itself is a NaN, and values are assumed to be finite.
        if other is not self:
            self.on_comparison()
        return getattr(float, name)(self, other)

    return method


def _calculating(name: str) -> Any:
    def method(self: MadeUp, *other: Any) -> Any:
        result = getattr(float, name)(self, *other)
        return _made_up(result, self.on_comparison) if type(result) is float else result

    return method


for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(MadeUp, f"__{_name}__", _comparing(f"__{_name}__"))
for _name in ("add", "radd", "sub", "rsub", "mul", "rmul", "truediv", "rtruediv", "neg", "abs"):
    setattr(MadeUp, f"__{_name}__", _calculating(f"__{_name}__"))


class UnknownValues:
    """A number is made up, since it is usually only logged. A branch of the user's is an error."""

    def __init__(self, storages: FakeStorages, shell: Any) -> None:
        self._storages = storages
        self._shell = shell
        # The places, in the order in which they were first met.
        self._reads: dict[str, None] = {}
        self._branches: dict[str, None] = {}
        self._guesses: dict[str, None] = {}

    def install(self, undo: Undo) -> None:
        replace(torch.Tensor, "item", self._item, undo)
        replace(torch.Tensor, "__bool__", self._bool, undo)
        replace(torch.Tensor, "__index__", self._index, undo)
        replace(torch.Tensor, "tolist", self._all_values, undo)
        replace(torch.Tensor, "numpy", self._all_values, undo)

    @unseen
    def _is_known(self, x: torch.Tensor) -> bool:
        is_weight = x.requires_grad or isinstance(x, torch.nn.Parameter)
        return x.is_meta or (not is_weight and self._storages.contents(x).is_known)

    @unseen
    def _is_guessed(self, x: torch.Tensor) -> bool:
        return not x.is_meta and self._storages.contents(x).is_guessed

    def _item(self, original: Any, x: torch.Tensor) -> Any:
        value = original(x)
        if type(value) is not float or self._is_known(x):
            return value
        return _made_up(value, self._note_comparison)

    def _bool(self, original: Any, x: torch.Tensor) -> Any:
        return original(x) if x.numel() != 1 or self._is_known(x) else self.truth()

    def _index(self, original: Any, x: torch.Tensor) -> Any:
        if x.numel() == 1 and not x.is_floating_point() and not self._is_known(x):
            raise self.shape("a slice or a range")
        return original(x)

    def _all_values(self, original: Any, x: torch.Tensor, **keywords: Any) -> Any:
        if not self._is_known(x):
            self.number()
        elif self._is_guessed(x):
            self.note_guess(is_branch=False)
        return original(x, **keywords)

    def number(self) -> int:
        if (frame := self._caller()) is not None:
            self._reads[frame.place] = None
        # Not 0, which a program that averages would divide by.
        return 1

    def truth(self) -> bool:
        """torch's own code asks only to sample again or to check an argument, except in LBFGS."""
        innermost = next(_frames())
        is_optimizer = innermost.f_globals.get("__package__") == torch.optim.__name__
        if is_machinery(innermost.f_code.co_filename) and not is_optimizer:
            return False
        frame = self._describe(innermost)
        if frame.is_users:
            raise NbtensorError(
                f"{_quoted(frame)} branches on the value of a tensor that depends on the model's "
                f"weights or is large. A dry run does not compute such values. {_HINT}"
            )
        self._branches[frame.place] = None
        return False

    def shape(self, operator: str) -> Exception:
        frame = self._caller()
        where = _quoted(frame) if frame else "The program"
        return NbtensorError(
            f"{where} makes a tensor whose shape depends on values (through {operator}) that a dry "
            f"run does not compute. {_HINT}"
        )

    def note_guess(self, *, is_branch: bool) -> None:
        if (frame := self._caller()) is not None:
            (self._branches if is_branch and frame.is_users else self._guesses)[frame.place] = None

    def _note_comparison(self) -> None:
        if (frame := self._describe(next(_frames()))).is_users:
            self._branches[frame.place] = None

    def _describe(self, frame: FrameType) -> Frame:
        return live_frame(
            frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name, self._shell
        )

    def _caller(self) -> Frame | None:
        frames = (each for each in _frames() if not is_machinery(each.f_code.co_filename))
        return next(map(self._describe, frames), None)

    def gaps(self) -> Iterator[Gap]:
        if self._branches:
            yield Gap(
                f"The code at {name_list([*self._branches])} branches on values that a dry run "
                "does not compute. One branch was followed, and the other may need more memory."
            )
        if self._guesses:
            sentence = (
                f"The code at {name_list([*self._guesses])} depends on what `topk` chooses, which "
                "a dry run spreads evenly. A router that favours one expert may need more memory."
            )
            yield Gap(sentence, withholds_all_clear=False)
        if self._reads:
            sentence = f"The numbers that were read at {name_list([*self._reads])} are made up."
            yield Gap(sentence, withholds_all_clear=False)


def _frames() -> Iterator[FrameType]:
    """The running frames, innermost first, without those that only carry an operator to us."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        code = frame.f_code
        if not code.co_filename.startswith(_CARRIERS) and code.co_name != PASSES_ON:
            yield frame
        frame = frame.f_back


def _quoted(frame: Frame) -> str:
    return (
        f"The line `{frame.source}` at {frame.place}"
        if frame.source
        else f"The code at {frame.place}"
    )
