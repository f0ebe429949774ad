"""A first look at an error, which reads no frame."""

from __future__ import annotations

import re
import sys

from nbtensor.torch_internals.frame_names import COMPILER_MODULES

_BUILT_IN = (RuntimeError, ValueError, IndexError, AssertionError, NotImplementedError, TypeError)
# Any other TypeError is about a call's signature, whose text speaks of sizes, dtypes and devices.
_CONVERSION = re.compile(r"convert|unsupported ScalarType")
NO_TENSOR = re.compile(
    r"must be Tensor, not (?P<wanted>[\w.]+)|"
    r"invalid combination of arguments - got \((?P<first>[\w.]+)|"
    r"'(?P<lacking>[\w.]+)' object has no attribute '(size|dim)'|'int' object is not callable"
)
GIVE_A_PAIR = ("max", "min", "median", "mode", "sort", "topk", "kthvalue")
OF_A_PAIR = re.compile(
    rf"return_types\.({'|'.join(GIVE_A_PAIR)})\b|multiply sequence by non-int of type 'float'"
)
# What Python says when a tuple or a list of tensors is taken for one tensor.
OF_SEVERAL = re.compile(
    r"'(tuple|list)' (object has no attribute '(?P<attribute>\w+)'|and ')|and '(tuple|list)'$|"
    r"can only concatenate (tuple|list) \(not \"Tensor|(tuple|list) indices must be .* not tuple|"
    r"only integer tensors of a single element can be converted to an index"
)


def _is_about_an_operand(message: str) -> bool:
    return any(each.search(message) for each in (_CONVERSION, NO_TENSOR, OF_A_PAIR, OF_SEVERAL))


def message_of(error: BaseException) -> str | None:
    """None if torch or numpy can't have raised it about an operand."""
    if type(error) is AttributeError:
        text = error.args[0] if [*map(type, error.args)] == [str] else ""
        found = NO_TENSOR.search(text) or OF_A_PAIR.search(text) or OF_SEVERAL.search(text)
        return found.string if found and "torch" in sys.modules else None
    is_theirs = type(error).__module__.partition(".")[0] in ("torch", "numpy")
    if "numpy" not in sys.modules or not (is_theirs or type(error) in _BUILT_IN):
        return None
    # The compiler's errors come from a graph, whose operands are in no frame.
    if type(error).__module__.startswith(COMPILER_MODULES):
        return None
    if not is_theirs and any(type(each) is not str for each in error.args):
        return None
    message = str(error)
    return None if type(error) is TypeError and not _is_about_an_operand(message) else message
