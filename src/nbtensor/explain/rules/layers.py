"""Convolutions, pooling, resizing and normalisation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from nbtensor.core.finding_kinds.errors import ShapeError
from nbtensor.core.numbers import plural
from nbtensor.explain import phrases
from nbtensor.explain.arrays import Array, described, facing
from nbtensor.explain.calls import Call
from nbtensor.explain.faults import Fault, Remedy, Rules, code_for, edit, is_whole
from nbtensor.explain.names import Names
from nbtensor.explain.rules import edits
from nbtensor.explain.rules.products import wrong_axes
from nbtensor.explain.tracebacks import Traceback

rules = Rules()
_SPACE = {1: "length", 2: "height, width", 3: "depth, height, width"}


def _in_each_dimension(*names: str) -> str:
    return " ".join(f"{name}{count}d" for name in names for count in _SPACE)


def _for_each_axis(value: Any, count: int) -> tuple[int, ...] | None:
    values = tuple(value) if type(value) in (list, tuple) else (value,)
    values = values * count if len(values) == 1 else values
    return values if len(values) == count and is_whole(*values) else None


def _not_an_image(call: Call, x: Array, count: int) -> Fault:
    remedies = [edits.unsqueezed(call, x, axis) for axis in (0, 1) if x.ndim == count + 1]
    wanted = f"{count + 2} axes (batch, channels, {_SPACE[count]})"
    return wrong_axes(call, x, wanted, *edits.squeezed(call, x), *remedies)


def _wrong_channels(
    call: Call,
    x: Array,
    axis: int,
    weight: Array,
    its_axis: int,
    wanted: int,
    resized: Iterator[Remedy],
) -> Fault:
    found = x.shape[axis]
    finding = ShapeError.takes(
        call=call.words,
        wanted=plural(wanted, "channel"),
        x=x.words,
        found=found,
        axis=axis,
    )
    last = x.ndim - 1
    # An image that is square as it stands has its channels in the right place.
    is_square = axis + 2 == last and x.shape[-1] == x.shape[-2]
    order = [*range(axis), last, *range(axis, last)]
    remedies = [] if is_square else [edits.permuted(call, x, order)]
    if axis == 1 and x.ndim == 5:
        # A video often comes with its frames before its channels.
        remedies += edits.swapped(call, x, 1, 2)
    if not axis:
        remedies.append(edits.unsqueezed(call, x, 1))
    elif x.shape[:2] == (wanted, 1):
        remedies += edits.swapped(call, x, 0, 1)
    if (axis, x.ndim, found, wanted) == (1, 4, 1, 3):
        shape = (x.shape[0], 3, *x.shape[2:])
        remedies.append(edit(call, x, ".expand(-1, 3, -1, -1)", phrases.GREY_IMAGES, shape=shape))
    rows = facing(x, axis, weight, its_axis)
    return Fault(finding, rows, [(found, wanted)], [*remedies, *resized], [(x, axis)])


def faults_of_a_librarys_check(message: str, traceback: Traceback, names: Names) -> Iterator[Fault]:
    """Such a model refuses images before its first convolution can."""
    frame = traceback.frames[-1]
    if frame.is_users or frame.module is None or "channel dimension" not in message:
        return
    variables = [described(x, name) for name, x in frame.variables.items()]
    for x in names.applied_to(variables, are_inside_torch=False):
        if type(x) is Array and x.ndim == 4 and x.shape[1] > 4 >= x.shape[3]:
            finding = ShapeError.channels_last(call=names.words(frame.module), x=x.words)
            remedy = Remedy(phrases.TRY.format(code=code_for(x, ".permute(0, 3, 1, 2)")))
            yield Fault(finding, [x.row(3)], remedies=[remedy])


def _small_input(
    call: Call, x: Array, window: Sequence[int], padding: Sequence[int]
) -> Iterator[Fault]:
    sizes = x.shape[-len(window) :]
    padded = tuple(size + 2 * each for size, each in zip(sizes, padding, strict=True))
    if axes := [at - len(window) for at, each in enumerate(window) if each > padded[at]]:
        finding = ShapeError.window(
            call=call.words,
            x=x.words,
            window="×".join(map(str, window)),
            size="×".join(map(str, sizes)),
            padded="×".join(map(str, padded)) if padded != sizes else None,
        )
        yield Fault(finding, [x.row(*axes)], [sizes, padded], suspects=[(x, axes[0])])


def _dilated(kernel: Sequence[int], dilation: Sequence[int]) -> list[int]:
    return [(size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True)]


@rules.of(_in_each_dimension("conv", "conv_transpose"))
def _convolution(call: Call) -> Iterator[Fault]:
    x = call.array(0, "input")
    weight = call.array(1, "weight")
    count = int(call.name[-2])
    groups = call.get(6, "groups", default=1)
    if not (x and weight and weight.ndim == count + 2 and is_whole(groups) and groups > 0):
        return
    if x.ndim not in (count + 1, count + 2):
        yield _not_an_image(call, x, count)
        return
    is_transposed = "transpose" in call.name
    axis = x.ndim - count - 1
    its_axis = int(not is_transposed)
    wanted = weight.shape[0] if is_transposed else weight.shape[1] * groups
    if (found := x.shape[axis]) != wanted:
        shape = (*weight.shape[:its_axis], found, *weight.shape[its_axis + 1 :])
        fixed = call.replacing(weight, weight.changed(shape=shape))
        resized = edits.resized_layer(call, fixed, found, weight.shape[1 - its_axis], "...")
        # With no batch axis, its first is more likely a batch than so many channels.
        yield _wrong_channels(
            call, x, axis, weight, its_axis, wanted, resized if axis else iter(())
        )
    padding = call.get(4, "padding", default=0)
    padding = _for_each_axis(0 if padding == "valid" else padding, count)
    dilation = _for_each_axis(call.get(5, "dilation", default=1), count)
    if padding and dilation and not is_transposed:
        yield from _small_input(call, x, _dilated(weight.shape[2:], dilation), padding)


@rules.of(_in_each_dimension("max_pool", "avg_pool", "adaptive_avg_pool", "adaptive_max_pool"))
def _pooling(call: Call) -> Iterator[Fault]:
    x = call.array(0, "input")
    count = int(call.name[-2])
    if not x:
        return
    if x.ndim not in (count + 1, count + 2):
        yield _not_an_image(call, x, count)
    elif not call.name.startswith("adaptive"):
        kernel = _for_each_axis(call.get(1, "kernel_size"), count)
        padding = _for_each_axis(call.get(3, "padding", default=0), count)
        dilation = call.get(4, "dilation", default=1) if call.name.startswith("max") else 1
        if kernel and padding and (dilation := _for_each_axis(dilation, count)):
            yield from _small_input(call, x, _dilated(kernel, dilation), padding)


@rules.of("interpolate")
def _interpolate(call: Call) -> Iterator[Fault]:
    x = call.array(0, "input")
    size = call.get(1, "size")
    mode = call.get(3, "mode")
    counts = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
    sizes = len(size) if type(size) in (list, tuple) else None
    count = (counts.get(mode) if type(mode) is str else None) or sizes
    if not x or count not in _SPACE:
        return
    if x.ndim != count + 2:
        yield _not_an_image(call, x, count)
    elif sizes not in (None, count):
        finding = ShapeError.sizes(call=call.words, x=x.words, axes=_SPACE[count], found=sizes)
        yield Fault(finding, [x.row(*range(2, x.ndim))])


@rules.of(_in_each_dimension("BatchNorm"))
def _batch_norm_axes(call: Call) -> Iterator[Fault]:
    x = call.array(0, "input")
    count = int(call.name[-2])
    if x and x.ndim != count + 2 and (count, x.ndim) != (1, 2):
        yield (
            _not_an_image(call, x, count)
            if count > 1
            else wrong_axes(call, x, "2 or 3 axes, the batch first")
        )


@rules.of("batch_norm instance_norm group_norm")
def _norm_of_channels(call: Call) -> Iterator[Fault]:
    x = call.array(0, "input")
    if not x or x.ndim < 2:
        return
    vectors = [each for each in call.arrays[1:] if each.ndim == 1]
    if vectors and (wanted := vectors[0].shape[0]) != x.shape[1]:
        fixed = call.mapped(
            lambda e: e.changed(shape=x.shape[1:2]) if any(e is v for v in vectors) else e
        )
        sizes = [call.get(1, "num_groups")] if call.name == "group_norm" else []
        resized = edits.resized_layer(call, fixed, *sizes, x.shape[1])
        yield _wrong_channels(call, x, 1, vectors[0], 0, wanted, resized)
    if call.name == "batch_norm" and call.get(5, "training") is True and x.size == x.shape[1]:
        yield Fault(ShapeError.single_sample(call=call.words, x=x.words), [x.row(0)], [x.shape])


@rules.of("layer_norm rms_norm")
def _layer_norm(call: Call) -> Iterator[Fault]:
    x = call.array(0, "input")
    wanted = call.get(1, "normalized_shape")
    if not (x and type(wanted) in (list, tuple) and wanted and is_whole(*wanted)):
        return
    if (found := x.shape[-len(wanted) :]) != tuple(wanted):
        finding = ShapeError.last_axes(call=call.words, wanted=wanted, x=x.words, found=found)
        remedies = []
        if len(wanted) == 1 and x.ndim > 2:
            remedies.append(edits.permuted(call, x, [0, *range(2, x.ndim), 1]))
        if len(wanted) == len(found) == 1:
            remedies += edits.resized_layer(call, call.replacing(wanted[0], found[0]), found[0])
        rows = [x.row(*range(-len(found), 0))]
        yield Fault(finding, rows, [(*found, *wanted)], remedies, [(x, -1)])
