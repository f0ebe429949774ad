"""Dtypes. Which ones a call takes varies by version and device, so the message must name them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from nbtensor.core.finding_kinds.errors import DtypeError
from nbtensor.explain import phrases
from nbtensor.explain.arrays import Array, leaves
from nbtensor.explain.calls import Call
from nbtensor.explain.faults import Fault, Remedy, code_for
from nbtensor.explain.names import Names
from nbtensor.explain.rules.indices import OF_EACH_VALUE, OF_SLICES
from nbtensor.explain.stand_ins import readable_floats

# For each dtype: its method, and its other names in messages from Python and C++.
_NAMES = {
    "float32": ("float",),
    "float64": ("double",),
    "float16": ("half",),
    "bfloat16": ("bfloat16",),
    "int64": ("long", "__int64"),
    "int32": ("int",),
    "int16": ("short",),
    "int8": ("char",),
    "uint8": ("byte", "unsigned char"),
    "bool": ("bool", "boolean"),
    "complex64": ("cfloat", "complexfloat", "complex<float"),
    "complex128": ("cdouble", "complexdouble", "complex<double"),
}
_ONE_DTYPE = r"same (scalar )?d?type|mixed dtype|dtypes? (to |must )?(match|be equal)|dtype.* equal"
_UNSUPPORTED = r"implemented|support|floating.point|must be a? ?(float|complex)"
_CAST = re.compile(rf"\.({'|'.join(names[0] for names in _NAMES.values())})\(\)$")
_MASK_TYPES = re.compile(r"only bool and floating types of (\w+)")
_CANNOT_HOLD = r"(can't|cannot) (be )?cast"


class _Role(NamedTuple):
    position: int
    keyword: str
    words: str
    dtypes: tuple[str, ...]
    # The message must have this, or name the dtype that was given.
    sign: str


def _indices(position: int, keyword: str, words: str, *others: str) -> _Role:
    return _Role(position, keyword, words, ("int64", *others), r"long|int64|ind(ex|ices)")


_ROLES = {
    **dict.fromkeys(("embedding", "embedding_bag"), _indices(0, "input", "indices", "int32")),
    **dict.fromkeys(("cross_entropy", "nll_loss"), _indices(1, "target", "labels", "uint8")),
    **dict.fromkeys(f"{OF_EACH_VALUE} {OF_SLICES}".split(), _indices(2, "index", "indices")),
    "one_hot": _indices(0, "tensor", "labels"),
    "getitem": _indices(1, "", "indices", "int32", "bool", "uint8"),
    **dict.fromkeys(
        ("masked_fill", "masked_fill_", "masked_select", "masked_scatter"),
        _Role(1, "mask", "a mask", ("bool",), "bool"),
    ),
    "where": _Role(0, "condition", "a condition", ("bool",), "bool"),
}


def is_named(dtype: str, message: str) -> bool:
    names = "|".join((dtype, *_NAMES.get(dtype, ())))
    return bool(re.search(rf"(?<![a-z])(cpu|cuda|mps)?({names})(tensor|type)?\b", message, re.I))


def _cast(x: Array, dtype: str, text: str = phrases.TRY) -> Remedy:
    suffix = f".{_NAMES[dtype][0]}()" if dtype in _NAMES else f".to(torch.{dtype})"
    # A cast that is wrong is replaced, and not cast again.
    if code_for(x, "") == x.name:
        x = x.named(_CAST.sub("", x.name))
    return Remedy(text.format(code=code_for(x, suffix)))


def has_roles(call: Call) -> bool:
    """Whether some of its operands are indices or a mask, which differ in dtype from the rest."""
    return call.name in _ROLES


def faults(call: Call, message: str, names: Names) -> Iterator[Fault]:
    arrays = [each for each in call.arrays if each.is_torch]
    yield from _swapped(call)
    yield from _integer_mask(call, message)
    if role := _ROLES.get(call.name):
        given = [each for each in leaves(call.get(role.position, role.keyword)) if each in arrays]
        if _is_soft_target(call):
            yield from _soft_target(call, message)
        else:
            yield from _in_a_role(call, role, given, message)
            arrays = [each for each in arrays if each not in given]
    yield from _cannot_hold(call, arrays, message)
    yield from _different(call, arrays, message, names)
    yield from _unsupported(call, arrays, message)


def _swapped(call: Call) -> Iterator[Fault]:
    labels = call.array(0, "input")
    scores = call.array(1, "target")
    if not (call.name in ("cross_entropy", "nll_loss") and labels and scores):
        return
    if labels.is_integer and scores.is_float and scores.ndim == labels.ndim + 1:
        finding = DtypeError.swapped(call=call.words, labels=labels.words, scores=scores.words)
        yield Fault(finding, [labels.row(), scores.row()], [()])


def _integer_mask(call: Call, message: str) -> Iterator[Fault]:
    """A cast alone would hide the tokens of a tokenizer's mask, and show its padding."""
    if not (found := _MASK_TYPES.search(message)):
        return
    masks = [each for each in call.arrays if each.is_integer]
    if x := call.array(None, found[1]) or (masks[0] if len(masks) == 1 else None):
        finding = DtypeError.role(
            call=call.words, wanted="bool", role="a mask", x=x.words, dtype=x.dtype
        )
        remedy = Remedy(phrases.TRUE_HIDES.format(x=code_for(x, "")))
        yield Fault(finding, [x.row()], remedies=[remedy])


def _is_soft_target(call: Call) -> bool:
    x = call.array(0, "input")
    target = call.array(1, "target")
    return bool(call.name == "cross_entropy" and x and target and x.shape == target.shape)


def _soft_target(call: Call, message: str) -> Iterator[Fault]:
    x, target = call.arrays[:2]
    if not (x.is_float and not target.is_float and is_named(target.dtype, message)):
        return
    if x.ndim == 1:
        # As floats they would pass, for one sample with as many classes as the batch has samples.
        finding = DtypeError.one_score(call=call.words, x=x.words, target=target.words)
        yield Fault(finding, [x.row(0), target.row()], suspects=[(x, None)])
    else:
        finding = DtypeError.like_probabilities(
            call=call.words, x=x.words, target=target.words, dtype=target.dtype
        )
        remedy = _cast(target, x.dtype, phrases.ONE_HOT)
        yield Fault(finding, [x.row(), target.row()], remedies=[remedy], suspects=[(target, None)])


def _in_a_role(call: Call, role: _Role, given: list[Array], message: str) -> Iterator[Fault]:
    for x in given:
        is_meant = is_named(x.dtype, message) or re.search(role.sign, message, re.I)
        if x.dtype not in role.dtypes and is_meant and not re.search("range|bound|size", message):
            is_mask = call.name == "getitem" and _is_mask_in(call, x)
            wanted, words = ("bool", "a mask") if is_mask else (role.dtypes[0], role.words)
            finding = DtypeError.role(
                call=call.words, wanted=wanted, role=words, x=x.words, dtype=x.dtype
            )
            remedy = _cast(x, wanted)
            if is_mask and call.array(0) is None:
                remedy = _cast(x, wanted, phrases.IF_A_MASK)
            if wanted == "int64" and (value := _first_fraction(x)):
                advice = (
                    phrases.MIXED_LABELS if role.keyword == "target" else phrases.WHOLE_DIVISION
                )
                remedy = Remedy(phrases.NOT_WHOLE.format(value=value) + advice)
            elif call.name != "getitem" and wanted == "int64" and _is_one_hot(x):
                remedy = Remedy(phrases.FROM_ONE_HOT.format(code=code_for(x, ".argmax(-1)")))
            yield Fault(finding, [x.row()], remedies=[remedy], suspects=[(x, None)])


def _is_mask_in(call: Call, x: Array) -> bool:
    """Whether this index holds only 0 and 1, in the shape of the axes that it indexes."""
    if (values := readable_floats(x)) is None or not ((values == 0) | (values == 1)).all():
        return False
    if (indexed := call.array(0)) is None:
        return x.size > 2
    starts = [0] if call.get(1) is x else range(indexed.ndim)
    return any(indexed.shape[at : at + x.ndim] == x.shape for at in starts)


def _is_one_hot(x: Array) -> bool:
    if x.ndim < 2 or min(x.shape[-1], x.size // (x.shape[-1] or 1)) < 2:
        return False
    values = readable_floats(x)
    return values is not None and bool((values.sum(-1) == 1).all() and (values >= 0).all())


def _first_fraction(x: Array) -> float | None:
    if (values := readable_floats(x)) is None:
        return None
    fractions = values[values.isfinite() & (values != values.round())]
    return float(fractions[0]) if len(fractions) else None


def _cannot_hold(call: Call, arrays: list[Array], message: str) -> Iterator[Fault]:
    x = call.array(0)
    is_in_place = call.name.endswith("_") and re.search(_CANNOT_HOLD, message)
    if x in arrays and x and is_in_place and not x.is_float and is_named(x.dtype, message):
        finding = DtypeError.result(call=call.words, x=x.words, dtype=x.dtype)
        remedies = [_cast(x, "float32", phrases.CAST_FIRST)]
        yield Fault(
            finding, [each.row() for each in arrays], remedies=remedies, suspects=[(x, None)]
        )


def _oddness(x: Array, of_model: str | None) -> tuple[bool, ...]:
    """Of two operands, the odder is the one to convert."""
    by_dtype = x.dtype != of_model, x.dtype == "float64", x.dtype != "float32"
    return not x.is_float, not x.is_parameter, *by_dtype


def _different(call: Call, arrays: list[Array], message: str, names: Names) -> Iterator[Fault]:
    pairs = [pair for pair in itertools.combinations(arrays, 2) if pair[0].dtype != pair[1].dtype]
    named = [pair for pair in pairs if all(is_named(each.dtype, message) for each in pair)]
    dtypes = {each.dtype for each in arrays}
    is_of_others = any(is_named(each, message) for each in _NAMES.keys() - dtypes)
    # Under autocast, the message has the dtype that the weight was cast to.
    named = named or [
        (x, weight)
        for x, weight in pairs
        if is_of_others and weight.is_parameter and is_named(x.dtype, message)
        if x.is_integer or x.dtype == "float64"
    ]
    is_plain = len(dtypes) == 2 and not is_of_others and re.search(_ONE_DTYPE, message, re.I)
    for pair in named or (pairs if is_plain else ()):
        usual, odd = sorted(pair, key=lambda each: _oddness(each, names.dtype_of_weights))
        finding = DtypeError.differ(
            call=call.words, a=odd.words, dtype_a=odd.dtype, b=usual.words, dtype_b=usual.dtype
        )
        notes = [phrases.FROM_NUMPY] if (odd.dtype, usual.dtype) == ("float64", "float32") else []
        if (a := names.weight_of(odd.dtype)) and (b := names.weight_of(usual.dtype)):
            notes = [phrases.MIXED_WEIGHTS.format(a=a, b=b)]
        are_pixels = odd.dtype == "uint8" and usual.is_parameter
        remedies = [_cast(odd, usual.dtype, phrases.FROM_PIXELS if are_pixels else phrases.TRY)]
        if "complex" in odd.dtype and usual.is_parameter and usual.is_float:
            remedies = [Remedy(phrases.FROM_COMPLEX.format(code=code_for(odd, ".abs()")))]
        yield Fault(
            finding,
            [odd.row(), usual.row()],
            remedies=remedies,
            suspects=[(odd, None)],
            notes=notes,
        )


def _unsupported(call: Call, arrays: list[Array], message: str) -> Iterator[Fault]:
    if not re.search(_UNSUPPORTED, message, re.I):
        return
    wants_floats = re.search("floating.point", message, re.I)
    named = [each for each in arrays if is_named(each.dtype, message)]
    for x in named or [each for each in arrays[:1] if wants_floats and each.is_integer]:
        finding = DtypeError.unsupported(call=call.words, x=x.words, dtype=x.dtype)
        remedies = []
        if call.name.startswith("bitwise"):
            remedies.append(_cast(x, "bool"))
        elif x.dtype == "bool" and (call.name == "neg" or (call.name, call.get(0)) == ("sub", 1)):
            remedies.append(Remedy(phrases.INVERT.format(x=code_for(x, ""))))
        elif x.dtype not in ("float32", "float64") and "complex" not in x.dtype:
            remedies.append(_cast(x, "float32"))
        yield Fault(finding, [x.row()], remedies=remedies, suspects=[(x, None)])
