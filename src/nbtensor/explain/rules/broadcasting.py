"""Operators that pair the values of their operands, and assignments."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from nbtensor.core.finding_kinds.errors import ShapeError
from nbtensor.explain import phrases
from nbtensor.explain.arrays import Array, clashing_axes, right_aligned
from nbtensor.explain.calls import Call
from nbtensor.explain.faults import Fault, Remedy, Rules, code_for, edit, sizes_in
from nbtensor.explain.rules import edits

rules = Rules()
POINTWISE = (
    "add sub rsub subtract mul multiply div divide true_divide floor_divide remainder mod fmod pow "
    "power float_power maximum minimum max min fmax fmin clamp clip eq ne lt le gt ge not_equal "
    "less less_equal greater greater_equal logical_and logical_or logical_xor bitwise_and "
    "bitwise_or bitwise_xor where masked_fill masked_select lerp addcmul addcdiv atan2 arctan2 "
    "hypot xlogy logaddexp copysign complex polar isclose allclose dist broadcast_tensors "
    "broadcast_arrays "
    "cosine_similarity pairwise_distance triplet_margin_loss margin_ranking_loss"
)
IN_PLACE = " ".join(f"{name}_" for name in POINTWISE.split())


def _remedies(call: Call, x: Array, other: Array) -> Iterator[Remedy]:
    """Changes to ``x`` that make it meet the axes of ``other``."""
    transposed = ""
    if (x.ndim, other.ndim) == (1, 2):
        transposed = phrases.OR_TRANSPOSE_OTHER.format(x=other.words, code=code_for(other, ".T"))
    for each in edits.with_new_axes(call, x, other.shape):
        yield each._replace(text=each.text + transposed)
    if x.ndim == other.ndim <= 6:
        for order in itertools.permutations(range(x.ndim)):
            if tuple(x.shape[at] for at in order) == other.shape:
                yield from (
                    edits.swapped(call, x) if x.ndim == 2 else [edits.permuted(call, x, order)]
                )
    if x.ndim == other.ndim + 1:
        yield from edits.squeezed(call, x)


def _best_class(call: Call, scores: Array, labels: Array) -> Iterator[Remedy]:
    """Scores are never equal to labels, whatever their shapes."""
    is_a_test = call.name in ("eq", "ne", "not_equal") and scores.is_float and labels.is_integer
    for axis in (1, scores.ndim - 1) if is_a_test else ():
        if scores.shape[:axis] + scores.shape[axis + 1 :] == labels.shape:
            yield edit(call, scores, f".argmax({axis})", shape=labels.shape)


@rules.of(f"{POINTWISE} {IN_PLACE}")
def _broadcast(call: Call) -> Iterator[Fault]:
    # The items of a tuple are no operands of their own.
    given = [*call.arguments, *call.keywords.values()]
    for a, b in itertools.combinations((x for x in call.arrays if any(x is e for e in given)), 2):
        if axes := clashing_axes(a.shape, b.shape):
            finding = ShapeError.broadcast(
                a=a.words, b=b.words, axis=axes[0], size_a=a.shape[axes[0]], size_b=b.shape[axes[0]]
            )
            rows = right_aligned(a.row(*axes), b.row(*axes))
            echoes = [(a.shape[axis], b.shape[axis]) for axis in axes]
            remedies = itertools.chain(_remedies(call, b, a), edits.with_new_axes(call, a, b.shape))
            remedies = itertools.chain(_best_class(call, a, b), _best_class(call, b, a), remedies)
            yield Fault(finding, rows, echoes, remedies, [(a, axes[0]), (b, axes[0])])


def _axes_that_do_not_fit(x: tuple[int, ...], target: tuple[int, ...]) -> list[int]:
    """Counted from the end."""
    axes = range(-1, -len(x) - 1, -1)
    return [at for at in axes if -at > len(target) or x[at] not in (1, target[at])]


@rules.of(f"{IN_PLACE} copy_ setitem")
def _written(call: Call) -> Iterator[Fault]:
    target = call.array(0)
    for x in call.arrays[1:] if target else ():
        assert target
        axes = _axes_that_do_not_fit(x.shape, target.shape)
        if call.name == "setitem":
            axes = [axis for axis in axes if x.shape[axis] != 1]
        if axes:
            finding = ShapeError.does_not_fit(
                call=call.words, a=target.words, b=x.words, shape=target.shape
            )
            rows = right_aligned(
                target.row(*(at for at in axes if -at <= target.ndim)), x.row(*axes)
            )
            # With a mask, numpy tells of counts of values or of axes, and not of shapes.
            echoes = [x.shape, (x.size, target.size), (x.ndim,)]
            yield Fault(finding, rows, echoes, _remedies(call, x, target), [(x, axes[0])])


@rules.of("expand expand_as broadcast_to")
def _expand(call: Call) -> Iterator[Fault]:
    x = call.array(0)
    like = call.array(1, "other")
    sizes = like.shape if like else sizes_in(call, "size", "shape")
    if not x or sizes is None:
        return
    axes = _axes_that_do_not_fit(x.shape, sizes)
    if axes := [axis for axis in axes if -axis > len(sizes) or sizes[axis] != -1]:
        finding = ShapeError.expand(call=call.words, x=x.words, own=x.shape, shape=sizes)
        if x.ndim > len(sizes):
            finding = ShapeError.axes_given(
                call=call.words, given=len(sizes), x=x.words, found=x.ndim
            )
        rows = right_aligned(x.row(*axes), *([like.row()] if like else []))
        remedies = [*edits.with_new_axes(call, x, sizes), *edits.squeezed(call, x)]
        yield Fault(finding, rows, [x.shape], remedies, [(x, axes[0])])
