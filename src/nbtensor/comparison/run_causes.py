"""Why two layers that were given the same input return different outputs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from nbtensor.comparison.hints import leading_values
from nbtensor.comparison.pairs import PairResult
from nbtensor.core.finding_kinds.comparisons_of_runs import Mode, Residual, Setting, Weight
from nbtensor.core.layer_calls import Call, WeightSample
from nbtensor.core.numbers import clip, format_index
from nbtensor.core.summary import Finding
from nbtensor.sources.base import Source

# Settings that can't change a result.
_IDLE = ("inplace", "layer_idx", "gradient_checkpointing")
_MOST_SETTINGS = 3
# The bits in the significands of bfloat16 and float16, and the smallest step of the latter.
_SIGNIFICANT_BITS = (8, 11)
_SMALLEST_FLOAT16 = 2.0**-24


def _drops_values(call: Call) -> bool:
    rates = (
        text
        for name, text in call.settings.items()
        if "drop" in name or (name == "p" and "Drop" in call.kind)
    )
    return any(text not in ("0", "0.0", "False") for text in rates)


def random_layer(call: Call, side: str) -> Iterator[Finding]:
    """A finding if a layer that only ``side`` has is a dropout in training mode."""
    if call.training and _drops_values(call):
        yield Mode.lone_dropout(side=side)


def random_parts(calls: Iterable[Call], side: str) -> Iterator[Finding]:
    """The same for the layers inside one, which have no partner."""
    for call in calls:
        if call.training and _drops_values(call):
            yield Mode.inner_dropout(name=clip(call.module, 80), side=side)


def layer_causes(own: Call, other: Call, unit: float, *, step: int) -> Iterator[Finding]:
    """What is seen to differ between two layers. ``unit`` is the error of one rounding."""
    has_statistics = any("running_mean" in each.weights for each in (own, other))
    is_random = any(each.training and _drops_values(each) for each in (own, other))
    if own.training != other.training and (has_statistics or is_random):
        training, resting = ("actual", "expected") if own.training else ("expected", "actual")
        yield Mode.differs(training=training, resting=resting)
        return
    if is_random:
        yield Mode.dropout()
    fewer, more = sorted((set(own.weights), set(other.weights)), key=len)
    have_one_naming = bool(fewer) and fewer <= more
    for name in dict.fromkeys([*own.weights, *other.weights]):
        if name in own.weights and name in other.weights:
            yield from _weight_causes(name, own.weights[name], other.weights[name], unit, step)
        elif have_one_naming and own.size != other.size:
            side = "actual" if name in own.weights else "expected"
            yield Weight.one_side(name=clip(name, 60), side=side)
    yield from setting_causes(own, other)


def _settings_of(call: Call) -> dict[str, str]:
    """Each library has its own name for a norm's eps."""
    return {"eps" if "epsilon" in name else name: text for name, text in call.settings.items()}


def setting_causes(own: Call, other: Call) -> Iterator[Finding]:
    """A finding for each attribute, such as eps, that both layers have with other values."""
    settings = [_settings_of(each) for each in (own, other)]
    differing = [
        name
        for name, text in settings[0].items()
        if settings[1].get(name, text) != text and name not in _IDLE
    ]
    for name in differing[:_MOST_SETTINGS]:
        actual, expected = (clip(each[name], 60) for each in settings)
        yield Setting.differs(name=clip(name, 60), actual=actual, expected=expected)


def _are_close(a: Sequence[float], b: Sequence[float], unit: float) -> bool:
    return len(a) == len(b) and bool(np.allclose(a, b, rtol=4 * unit, atol=unit * 1e-4))


def _is_rounding_of(coarse: Sequence[float], fine: Sequence[float]) -> bool:
    """Whether it is ``fine`` in 16 bits. A constant fits them too, and is only untrained."""
    if len(coarse) != len(fine) or len(set(coarse)) < 2:
        return False
    fractions, exponents = np.frexp(coarse)
    errors = abs(np.subtract(coarse, fine))
    return any(
        (fractions * 2**bits % 1 == 0).all()
        and (errors <= np.ldexp(1.0, exponents - bits) + _SMALLEST_FLOAT16).all()
        for bits in _SIGNIFICANT_BITS
    )


def _weight_causes(
    name: str, own: WeightSample, other: WeightSample, unit: float, step: int
) -> Iterator[Finding]:
    name = clip(name, 60)
    same_values = own.checksum is not None and own.checksum == other.checksum
    if own.shape != other.shape:
        # Another layout of the same values may be just what the other layer needs.
        if not same_values:
            shapes = format_index(own.shape), format_index(other.shape)
            yield Weight.shape(name=name, actual=shapes[0], expected=shapes[1])
    elif _are_close(own.values, other.values, unit):
        if None not in (own.checksum, other.checksum) and not same_values and unit < 1e-6:
            yield Weight.differs(name=name)
    elif step:
        yield Weight.updated(name=name)
    elif _is_rounding_of(own.values, other.values) or _is_rounding_of(other.values, own.values):
        yield Weight.rounded(name=name)
    elif _are_close(own.transposed, other.values, unit):
        yield Weight.transposed(name=name)
    else:
        yield Weight.permuted(name=name) if same_values else Weight.differs(name=name)


def missing_term(pair: PairResult, terms: Mapping[str, Source], limit: float) -> Finding | None:
    """A finding if the difference of the pair is one of ``terms``, as with a forgotten residual."""
    if not (pair.actual and pair.expected and pair.actual.grid == pair.expected.grid):
        return None
    a = leading_values(pair.actual)
    b = leading_values(pair.expected)
    if a is None or b is None:
        return None
    with np.errstate(all="ignore"):
        allowed = min(limit * np.linalg.norm(b), (1 - Residual.EXPLAINED) * np.linalg.norm(a - b))
        for name, source in terms.items():
            term = leading_values(source) if source.grid == pair.actual.grid else None
            if term is None:
                continue
            if np.linalg.norm(a + term - b) < allowed:
                return Residual.lacking(term=name)
            if np.linalg.norm(a - term - b) < allowed:
                return Residual.extra(term=name)
    return None
