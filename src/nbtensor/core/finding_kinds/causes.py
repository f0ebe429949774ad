"""Why an operator makes a NaN or an infinity, and the usual remedy for each cause."""

from __future__ import annotations

from typing import NamedTuple


class Cause(NamedTuple):
    # It follows "It began in `log`:".
    words: str
    remedy: str = ""


_CLAMP = "Clamp its argument, or add a small eps."
_WHY_NEGATIVE = (
    "If it is an output that must be positive, pass it through softplus. If rounding took it "
    "below 0, clamp it or add a small eps. A later `where` does not help."
)
_KEEP_AWAY = "Add a small eps to its argument, or clamp it. A later `where` does not help."
_ADD_EPS = "Add a small eps to the divisor."
_LOG_SOFTMAX = (
    "After a softmax, a sigmoid or a sum of exponentials, use log_softmax, logsigmoid or "
    "logsumexp. Otherwise, or if a mask has made it 0, clamp its argument or add a small eps."
)
_CLAMP_INSIDE = "Clamp its argument just inside that range, such as to ±(1 - 1e-6) in float32."
_OVERFLOW = "an overflow of {dtype}, whose largest value is {limit:digits 5}"

EPS_LOST = Cause(
    "the optimizer's eps is rounded to 0 in float16, so it divides by 0",
    "Keep the weights in float32, or set eps=1e-4.",
)
EQUAL_EIGENVALUES = Cause(
    "the derivative is infinite where two eigenvalues are equal",
    "Add a little noise to the diagonal.",
)
INFINITE_SLOPE = Cause("the slope is infinite at that point, so it divides by 0", _KEEP_AWAY)
SLOPE_AT_ONE = Cause("its slope is infinite at the ends of the range -1 to 1", _CLAMP_INSIDE)
ZERO_BY_ZERO = Cause("0/0", _ADD_EPS)
RATIO_OF_EXPONENTIALS = Cause(
    "0/0, since an exp has become 0 in {dtype}",
    "Subtract the logs before the exp, or use softmax. An eps would give a wrong value.",
)
ZERO_COUNT = Cause(
    "0/0, since the count that it divides by is 0", "Divide by at least 1, or leave this term out."
)
DIVISION_BY_ZERO = Cause("a division by 0", _ADD_EPS)
DIVISION_BY_A_NUMBER = Cause(
    DIVISION_BY_ZERO.words,
    "The divisor is a plain number, such as a temperature. Check it, or handle 0 separately.",
)
NEGATIVE_POWER_OF_ZERO = Cause("0 to a negative power, which divides by 0", _CLAMP)
NEGATIVE_ROOT = Cause("the root of a negative number", _WHY_NEGATIVE)
NEGATIVE_LOG = Cause("the log of a negative number", _WHY_NEGATIVE)
NEGATIVE_TARGET = Cause(
    NEGATIVE_LOG.words,
    "kl_div takes probabilities as its target. Apply softmax to raw scores, and pass "
    "log_target=True with log-probabilities.",
)
OUTSIDE_ONE = Cause("an argument outside -1 to 1", _CLAMP_INSIDE)
INFINITE_AT_ONE = Cause("it is infinite at the ends of the range -1 to 1", _CLAMP_INSIDE)
FRACTIONAL_POWER = Cause("a fractional power of a negative number", _WHY_NEGATIVE)
LOG_OF_ZERO = Cause("the log of 0", _LOG_SOFTMAX)
LOG_OF_A_PRODUCT = Cause(
    "the log of a product or a determinant that is 0",
    "A long product underflows. Use logdet, or sum the logs. An eps would give a wrong value.",
)
FAILED_FACTOR = Cause(
    "the log of the diagonal of a Cholesky factorisation that has failed",
    "Check the `info` that cholesky_ex returns, and add a little to the matrix's diagonal.",
)
ROOT_OF_ZERO = Cause("1 over the root of 0", _CLAMP)
EMPTY_MEAN = Cause("the mean of an empty tensor", "Leave this term out for such a batch.")
ALL_IGNORED = Cause(
    "a mean over no values, since every label is ignored",
    "Skip this call, or pass reduction='sum' and divide by the number of real labels in the batch.",
)
SINGLE_VALUE = Cause(
    "the variance of a single value",
    "Use two values or more, pass correction=0, or leave this term out for such a batch.",
)
ZERO_TIMES_INFINITY = Cause(
    "0 times an infinity", "To apply a mask, use masked_fill or where, and not a product."
)
FROM_INFINITY = Cause("it turned an infinity into NaN")
SHORT_INPUT = Cause(
    "an input is too short for its target",
    "Downsample time less, and check the lengths. If few samples are too short, "
    "zero_infinity=True leaves them out.",
)
SINGULAR = Cause("the matrix is singular", "Add a small eps to its diagonal.")
OVERFLOW = Cause(
    _OVERFLOW, "If the values grew in training, try a lower learning rate. `track` shows where."
)
OVERFLOW_OF_FLOAT16 = Cause(_OVERFLOW, "Use bfloat16, or run this part in float32.")
OVERFLOW_OF_EXP = Cause(
    _OVERFLOW,
    "In a softmax, subtract the maximum first, and for log(1 + exp(x)) use softplus. Elsewhere "
    "bound its argument, with tanh or a clamp. If that has grown in training, try a lower "
    "learning rate.",
)
UNKNOWN = Cause("it made {value} from finite values")
MASKED_ROW = Cause(
    "row {row:index} of its input is all -inf",
    "Leave one value of each row unmasked. Check that the mask is not inverted, and that this is "
    "the axis to normalise.",
)
MASKED_KEYS = Cause(
    "row {row:index} of its mask hides every key",
    "In torch's masks, True means hidden. Check that the mask is not inverted, and that no "
    "sequence is all padding. Under a causal mask, padding on the left has no key to see.",
)
LITERAL = Cause("Python passed it the number {value}")
UNCHECKED_INPUT = Cause("its {kind} input can't be checked, and may have brought it")
FREED_INPUT = Cause("an input was freed before it could be checked, and may have brought it")
KERNEL = Cause(
    "no operator of torch wrote the {value}. This line hands on the tensor from {maker}",
    "Check that the kernel writes every element, and how it treats masked and empty rows.",
)
UNWRITTEN = Cause(
    "no operator of torch wrote the {value}, so it is uninitialised memory or a custom kernel's",
    "Initialise the tensor, or check the kernel that fills it.",
)
WRITTEN_LATER = Cause(
    "the result of {maker} was finite, and had {value} when it was next read",
    "Look for a kernel, a numpy view or another thread that writes to it in between.",
)
OTHER_RANK = Cause("{value} came from another rank", "That rank's watch names the origin.")

OVERFLOWS = (OVERFLOW, OVERFLOW_OF_FLOAT16, OVERFLOW_OF_EXP)
# What a loss scaler's factor may be behind. Any other cause is there at every scale.
MAY_BE_THE_SCALE = (*OVERFLOWS, UNKNOWN, UNCHECKED_INPUT, FREED_INPUT)
