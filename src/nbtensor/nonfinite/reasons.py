"""Says why an operator made a NaN or an infinity, from its operands at the first such index."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from nbtensor.core.finding_kinds import causes
from nbtensor.core.finding_kinds.causes import Cause
from nbtensor.core.finding_kinds.kind import filled_in
from nbtensor.core.numbers import format_exact, format_index
from nbtensor.core.summary import Index
from nbtensor.nonfinite.operands import broadcast_index
from nbtensor.runtime.listeners import Place
from nbtensor.sources.torch.memory import dtype_name
from nbtensor.torch_internals.operators import Operator

SUMS_OVER_LABELS = ("nll_loss", "nll_loss2d")
_FUSED_ATTENTION = ("transformer_encoder_layer_fwd", "native_multi_head_attention")
_DIVISIONS = ("div", "reciprocal", "addcdiv")
_WITHIN_ONE = ("acos", "asin", "atanh")
# The operand that makes each of these non-finite by being 0, whatever the others are.
_POLES = {"div": 1, "reciprocal": 0, "rsqrt": 0, "pow": 0}
_INFINITE_AT_0 = ("reciprocal", "rsqrt", "log", "log2", "log10")
# Those whose infinities can only be results too large for their dtype.
_GROWS = re.compile(
    r"add|sub|mul|div|mm$|mv$|dot|conv|sum|mean|prod|pow|exp|norm|cast|copy|var|loss|lerp"
)
_UNDEFINED = {"ctc_loss": causes.SHORT_INPUT, "linalg_slogdet": causes.SINGULAR}
_OUT_OF_DOMAIN = {
    **dict.fromkeys(("sqrt", "rsqrt"), causes.NEGATIVE_ROOT),
    **dict.fromkeys(("log", "log2", "log10", "log1p"), causes.NEGATIVE_LOG),
    **dict.fromkeys(_WITHIN_ONE, causes.OUTSIDE_ONE),
    "pow": causes.FRACTIONAL_POWER,
    "xlogy": causes.NEGATIVE_TARGET,
}


class Reason(NamedTuple):
    cause: Cause
    # The cause's words, with their figures.
    words: str
    # The operands at the first bad index, or only that index.
    operands: str = ""
    # The place that wrote the infinities which came in.
    mask: str | None = None
    # What an index counts, if that is not the tensor's own values.
    indexed: str | None = None

    @classmethod
    def of(cls, cause: Cause, **figures: Any) -> Reason:
        return cls(cause, filled_in(cause.words, figures))

    def __str__(self) -> str:
        operands = f" ({self.operands})" if self.operands else ""
        mask = f" The infinity was written by {self.mask}." if self.mask else ""
        indexed = f" Indices count {self.indexed}." if self.indexed else ""
        return f"{self.words}{operands}.{mask}{indexed}"


def operator_words(operator: Operator, place: Place) -> str:
    """A derivative is made of operators that the user never called, and one takes the gradient."""
    return f"the derivative's {operator.name}" if place.is_derivative else operator.name


def poles(operator: Operator, inputs: Sequence[Any], output: torch.Tensor) -> torch.Tensor | None:
    """Where ``output`` comes from a division by 0, however large the numerator. None if nowhere."""
    operand = inputs[_POLES[operator.name]] if operator.name in _POLES else None
    if not isinstance(operand, torch.Tensor | float | int) or not operator.is_pointwise:
        return None
    is_zero = torch.as_tensor(operand == 0, device=output.device)
    found = is_zero & ~output.isfinite()
    return found if found.any() else None


def reason_for(
    operator: Operator, place: Place, inputs: Sequence[Any], output: torch.Tensor, index: Index
) -> Reason:
    """Why ``output`` is not finite at ``index``. An input that was overwritten is None."""
    if (row := _masked_row(operator, inputs, index)) is not None:
        return Reason.of(causes.MASKED_ROW, row=row)
    if (row := _hidden_keys(operator, inputs)) is not None:
        return Reason.of(causes.MASKED_KEYS, row=row)
    operands = _operands_at(inputs, output, index) if operator.is_pointwise else []
    is_nan = bool(output[index].isnan())
    dtype = dtype_name(output.dtype)
    tensors = [x for x in inputs if isinstance(x, torch.Tensor)]
    cause = (
        _cause_in_operands(operator.name, place, operands, dtype, is_nan=is_nan)
        or _cause_in_labels(operator.name, inputs)
        or _cause_in_tensors(operator.name, tensors, output)
        or _overflow(operator.name, dtype, is_nan=is_nan)
        or causes.UNKNOWN
    )
    if cause in (causes.LOG_OF_ZERO, causes.NEGATIVE_LOG) and tensors:
        cause = _cause_behind_a_log(tensors[0], cause)
    elif cause is causes.UNKNOWN and operator.name == "mul" and is_nan and 0 in operands:
        cause = causes.ZERO_TIMES_INFINITY
    elif cause is causes.ZERO_BY_ZERO and operator.name == "div" and _is_count(inputs[1]):
        cause = causes.ZERO_COUNT
    elif cause is causes.ZERO_BY_ZERO and any(map(_is_an_exponential, tensors)):
        cause = causes.RATIO_OF_EXPONENTIALS
    elif cause is causes.DIVISION_BY_ZERO and type(inputs[-1]) in (int, float) and not inputs[-1]:
        cause = causes.DIVISION_BY_A_NUMBER
    value = "NaN" if is_nan else "an infinity"
    reason = Reason.of(cause, dtype=dtype, limit=torch.finfo(output.dtype).max, value=value)
    return reason._replace(operands=_operand_words(operator, place, operands, output, index))


def _cause_behind_a_log(x: torch.Tensor, cause: Cause) -> Cause:
    """Where autograd tells what made its argument, an eps may be the wrong remedy."""
    node = x.grad_fn
    if cause is causes.LOG_OF_ZERO and type(node).__name__.startswith(("LinalgDet", "Prod")):
        return causes.LOG_OF_A_PRODUCT
    before = node.next_functions[0][0] if node and type(node).__name__.startswith("Diag") else None
    return causes.FAILED_FACTOR if type(before).__name__.startswith("LinalgCholesky") else cause


def _is_an_exponential(x: torch.Tensor) -> bool:
    node = x.grad_fn
    while node and type(node).__name__.startswith("ToCopy"):
        node = node.next_functions[0][0]
    return type(node).__name__.startswith("ExpBackward")


def _is_count(x: Any) -> bool:
    if isinstance(x, torch.Tensor):
        return not (x.is_floating_point() or x.is_complex())
    return isinstance(x, int)


def _operand_words(
    operator: Operator,
    place: Place,
    operands: list[float | None],
    output: torch.Tensor,
    index: Index,
) -> str:
    """Such as "operands at [3]: 1, 0"."""
    is_single = output.dtype != torch.float64
    shown = [
        format_exact(each + 0, single=is_single).removesuffix(".0")
        for each in operands
        if each is not None
    ]
    at = f" at {format_index(index)}" if index else ""
    if not shown:
        return f"first{at}" if at else ""
    noun = "operands" if shown[1:] else "operand"
    if operator.written and operands[0] is None:
        noun = f"other {noun}"
    if place.is_derivative:
        noun += f" of {operator_words(operator, place)}"
    return f"{noun}{at}: {', '.join(shown)}"


def _operands_at(inputs: Sequence[Any], output: torch.Tensor, index: Index) -> list[float | None]:
    def value(x: Any) -> float | None:
        if not isinstance(x, torch.Tensor):
            return None if x is None else float(x)
        at = broadcast_index(index, x, output)
        return None if at is None or x.is_complex() else float(x[at])

    return [value(x) for x in inputs if x is None or isinstance(x, torch.Tensor | float | int)]


def _cause_in_operands(
    name: str, place: Place, operands: list[float | None], dtype: str, *, is_nan: bool
) -> Cause | None:
    # Its operand was overwritten, and only 0 gives that.
    if name in _INFINITE_AT_0 and operands == [None] and not is_nan:
        operands = [0]
    by_zero = name in _DIVISIONS and 0 in operands[-1:] + operands[2:3]
    if by_zero and place.phase == "optimizer" and dtype == "float16":
        return causes.EPS_LOST
    if place.is_derivative and (by_zero or (name in ("pow", "rsqrt") and 0 in operands[:1])):
        if place.operator in _DIVISIONS:
            return causes.DIVISION_BY_ZERO
        if place.operator in _WITHIN_ONE:
            return causes.SLOPE_AT_ONE
        is_spectral = "eig" in place.operator or "svd" in place.operator
        return causes.EQUAL_EIGENVALUES if is_spectral else causes.INFINITE_SLOPE
    if by_zero:
        return causes.ZERO_BY_ZERO if is_nan else causes.DIVISION_BY_ZERO
    if is_nan and name in _OUT_OF_DOMAIN:
        return _OUT_OF_DOMAIN[name]
    if name == "pow" and operands and not operands[0] and (operands[-1] or 0) < 0:
        return causes.NEGATIVE_POWER_OF_ZERO
    if name == "atanh" and operands:
        return causes.INFINITE_AT_ONE
    if name.startswith(("log", "rsqrt")) and (-1 if name == "log1p" else 0) in operands[:1]:
        return causes.ROOT_OF_ZERO if name == "rsqrt" else causes.LOG_OF_ZERO
    return None


def _cause_in_labels(name: str, inputs: Sequence[Any]) -> Cause | None:
    if name not in SUMS_OVER_LABELS or not isinstance(inputs[1], torch.Tensor):
        return None
    _, labels, _, _, ignored = inputs
    return causes.ALL_IGNORED if labels.numel() and (labels == ignored).all() else None


def _cause_in_tensors(name: str, tensors: list[torch.Tensor], output: torch.Tensor) -> Cause | None:
    if not tensors:
        return None
    if not tensors[0].numel():
        return causes.EMPTY_MEAN
    if name.startswith(("std", "var")) and tensors[0].numel() == output.numel():
        return causes.SINGLE_VALUE
    if any(x.is_floating_point() and not x.isfinite().all() for x in tensors):
        return causes.FROM_INFINITY
    return _UNDEFINED.get(name)


def _overflow(name: str, dtype: str, *, is_nan: bool) -> Cause | None:
    if not _GROWS.search(name) or (is_nan and dtype != "float16"):
        return None
    if name == "exp":
        return causes.OVERFLOW_OF_EXP
    return causes.OVERFLOW_OF_FLOAT16 if dtype == "float16" else causes.OVERFLOW


def _masked_row(operator: Operator, inputs: Sequence[Any], index: Index) -> list[object] | None:
    """The index of the row that a softmax found all -inf, with a colon for its axis."""
    if not operator.name.endswith("softmax") or not index or inputs[0] is None:
        return None
    axis = inputs[1] % len(index)
    row = tuple(slice(None) if each == axis else at for each, at in enumerate(index))
    if not bool((inputs[0][row] == -math.inf).all()):
        return None
    return [":" if each == axis else at for each, at in enumerate(index)]


def _hidden_keys(operator: Operator, inputs: Sequence[Any]) -> list[object] | None:
    """The same for the mask of torch's fused layers, which is the last tensor that they take."""
    if operator.name not in _FUSED_ATTENTION:
        return None
    mask = next(x for x in reversed(inputs) if isinstance(x, torch.Tensor))
    is_hidden = mask if mask.dtype == torch.bool else mask == -math.inf
    rows = is_hidden.all(-1).nonzero()
    return [*rows[0].tolist(), ":"] if len(rows) else None
