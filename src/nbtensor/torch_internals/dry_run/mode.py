"""The dispatch mode of a dry run. It gives each operator fake outputs in place of running it.

Small tensors that depend on no weight are still computed, so that indices, masks and step counts
have their true values. No real tensor is ever written to.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import torch

from nbtensor.core.blocks import Undo
from nbtensor.core.errors import NbtensorError
from nbtensor.torch_internals.autograd import in_backward, version_restorer
from nbtensor.torch_internals.compiler import never_compile
from nbtensor.torch_internals.dispatch import ModeApartFromCompiler
from nbtensor.torch_internals.dry_run import shapes
from nbtensor.torch_internals.dry_run.finiteness import assumed_result
from nbtensor.torch_internals.dry_run.shapes import META, Layout, call_on, layout_of, mapped
from nbtensor.torch_internals.dry_run.storages import (
    CPU,
    Contents,
    FakeStorages,
    bytes_needed,
    is_fake,
)
from nbtensor.torch_internals.dry_run.traits import RESIZING, Traits, traits_of
from nbtensor.torch_internals.mode_stacks import (
    dispatch_modes,
)
from nbtensor.torch_internals.operators import as_composite, operator_of
from nbtensor.torch_internals.tensors import is_leaf, is_zero_tensor

_C: Any = torch._C
# The files of torch whose frames may lie between a program and a mode.
OPERATOR_FILES = (torch._ops.__file__, torch.overrides.__file__)
# Outputs are computed up to this many elements, while the known values stay within the budget.
MOST_KNOWN_ELEMENTS = 2**20
KNOWN_BYTES_BUDGET = 2**28
_ALWAYS_KNOWN_ELEMENTS = 2**12
_ANSWERS = {"record_stream": None, "_nested_tensor_from_mask_left_aligned": False}
# A loss scaler then finds no overflow, and so takes its step.
_WITHOUT_EFFECT = ("_amp_foreach_non_finite_check_and_unscale_",)
# No meta kernel gives the workspace that these keep for the backward pass.
_MEASURED_ON_ZEROS = ("mkldnn_rnn_layer", "_ctc_loss")
# The one number that these return lies in the storage that held the loss of each element.
_REDUCED_IN_PLACE = ("mse_loss", "smooth_l1_loss", "soft_margin_loss", "binary_cross_entropy")


class UnknownValues(Protocol):
    """Decides what happens when the program needs values that the dry run does not have."""

    def number(self) -> int: ...

    def truth(self) -> bool: ...

    def shape(self, operator: str) -> Exception: ...

    def note_guess(self, *, is_branch: bool) -> None: ...


def _tensors_in(value: Any, found: list[torch.Tensor]) -> list[torch.Tensor]:
    for each in value:
        if isinstance(each, torch.Tensor):
            found.append(each)
        elif type(each) in (list, tuple):
            _tensors_in(each, found)
    return found


class DryRunMode(ModeApartFromCompiler):
    def __init__(self, storages: FakeStorages, unknown: UnknownValues) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._storages = storages
        self._unknown = unknown
        self._layouts: dict[Any, Any] = {}
        self._known_bytes = 0
        self._known: set[weakref.ref[Any]] = set()
        self._stack: list[Any] = [self]
        self._version_restorers: dict[int, Callable[[], None]] = {}
        # Where the outputs go, while an imitated GPU overrides what the operator says.
        self.target: torch.device | None = None
        # Is told of each real tensor that may get a gradient.
        self.on_real_leaf: Callable[[torch.Tensor], None] = lambda x: None

    def install(self, undo: Undo) -> None:
        undo.append(self._leave)
        # Or else `torch.tensor(..., device="cuda")` would allocate before any mode sees it.
        undo.append(partial(_C._set_only_lift_cpu_tensors, _C._only_lift_cpu_tensors()))
        _C._set_only_lift_cpu_tensors(True)
        _C._push_on_torch_dispatch_stack(self)

    def note_modes_above(self) -> None:
        """Those that are on now will also see the parts of an operator that is made of others."""
        self._stack = dispatch_modes()

    def _leave(self) -> None:
        while _C._len_torch_dispatch_stack():
            _C._pop_torch_dispatch_stack(None)
        while self._version_restorers:
            _, restore = self._version_restorers.popitem()
            restore()
        self._stack = []

    @never_compile
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(each.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for each in types):
            return NotImplemented
        keywords = kwargs or {}
        traits = traits_of(func)
        if traits.is_composite:
            return self._decomposed(func, args, keywords)
        with _C.DisableTorchFunction():
            return self._run(func, traits, args, keywords)

    def _decomposed(self, function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        """In inference mode, an operator such as `linear` arrives whole."""
        try:
            for mode in self._stack:
                _C._push_on_torch_dispatch_stack(mode)
            return as_composite(function)(*arguments, **keywords)
        finally:
            while _C._len_torch_dispatch_stack():
                _C._pop_torch_dispatch_stack(None)

    def _run(self, function: Any, traits: Traits, arguments: Any, keywords: dict[str, Any]) -> Any:
        name = traits.name
        inputs = _tensors_in(keywords.values(), _tensors_in(arguments, []))
        if "sparse" in name or not all(x.layout == torch.strided for x in inputs):
            raise NbtensorError("a dry run cannot follow sparse or nested tensors")
        inputs = [x for x in inputs if not is_zero_tensor(x)]
        # `torch.tensor` has just made it. One from numpy is not resizable, and is the user's.
        if name == "lift_fresh" and (storage := inputs[0].untyped_storage()).resizable():
            self._storages.adopt(storage, Contents(storage.device, storage.device == CPU))
        contents = [self._contents(x) for x in inputs]
        if name in _ANSWERS:
            return _ANSWERS[name]
        if traits.is_native:
            return function(*arguments, **keywords)
        device = self._device(keywords, contents)
        if device == META:
            return call_on(META, shapes.kept_on_meta, function, arguments, keywords)
        is_known = traits.is_factory or all(each.is_known for each in contents)
        is_guessed = not traits.is_factory and any(each.is_guessed for each in contents)
        is_read = name in ("_local_scalar_dense", "equal", "allclose")
        if is_guessed and ((is_read and is_known) or traits.has_dynamic_shape):
            self._unknown.note_guess(is_branch=is_read and inputs[0].dtype == torch.bool)
        if is_read:
            return self._python_value(function, arguments, keywords, is_known)
        written = self._written(function, arguments, keywords)
        if traits.returned is None:
            result = self._new_outputs(function, arguments, keywords, device, is_known)
        else:
            if traits.may_resize:
                self._resize(function, arguments, keywords, written)
            returned = [_argument(arguments, keywords, *each) for each in traits.returned]
            result = returned[0] if len(returned) == 1 else tuple(returned) or None
        if name in _WITHOUT_EFFECT or name in RESIZING:
            return result
        outputs = [] if traits.returned is not None else _tensors_in([result], [])
        for x in (*outputs, *written) if is_guessed else ():
            self._storages.contents(x).is_guessed = True
        if name == "topk" and not is_known and 0 < outputs[1].numel() <= MOST_KNOWN_ELEMENTS:
            self._choose_evenly(outputs[1], arguments[0], _argument(arguments, keywords, 2, "dim"))
        if outputs and self._storages.contents(outputs[0]).is_known:
            return result
        if is_known and self._is_worth_computing(traits, outputs, written):
            self._compute(function, arguments, keywords, outputs)
            return result
        for x in written:
            self._storages.contents(x).is_known = False
        assumed = assumed_result(name, arguments, [each.assumed for each in contents])
        if assumed is not None and len(outputs) == 1:
            self._assume(outputs[0], assumed)
        return result

    def _contents(self, x: torch.Tensor) -> Contents:
        contents = self._storages.contents(x)
        # So a model of any size is treated alike, and no layer's arithmetic is ever done.
        if x.requires_grad or isinstance(x, torch.nn.Parameter):
            contents.is_known = False
            if is_leaf(x) and not is_fake(x):
                self.on_real_leaf(x)
        return contents

    def _device(self, keywords: dict[str, Any], contents: list[Contents]) -> torch.device:
        """Where an operator's outputs go."""
        devices = [each.device for each in contents]
        usual = next((each for each in devices if each != CPU), CPU)
        device: torch.device | None = keywords.get("device")
        if device == META:
            return META
        if self.target is not None:
            return self.target
        # To torch's native code, an imitated GPU is the CPU.
        is_imitated = self._storages.imitates_cuda and device == CPU
        if is_imitated and not contents and in_backward():
            return torch.device("cuda", 0)
        if device is None or (is_imitated and usual != META):
            return usual
        if device.type == "cuda" and device.index is None:
            return torch.device("cuda", torch.cuda.current_device())
        return CPU if device.type == "cpu" else device

    def _written(self, function: Any, arguments: Any, keywords: dict[str, Any]) -> list[Any]:
        places = operator_of(function).written
        written = _tensors_in([_argument(arguments, keywords, *each) for each in places], [])
        for x in written:
            self._storages.before_writing(x)
            if not (is_fake(x) or x.is_inference() or id(x) in self._version_restorers):
                self._version_restorers[id(x)] = version_restorer(x)
        return written

    def _python_value(self, function: Any, arguments: Any, keywords: Any, is_known: bool) -> Any:
        if is_known:
            return call_on(CPU, self._storages.values, function, arguments, keywords)
        first = arguments[0]
        if len(arguments) > 1:
            return first.is_set_to(arguments[1]) or self._unknown.truth()
        if first.dtype == torch.bool:
            return self._unknown.truth()
        number = self._unknown.number()
        return float(number) if first.is_floating_point() else number

    def _new_outputs(
        self, function: Any, arguments: Any, keywords: Any, device: torch.device, is_known: bool
    ) -> Any:
        if traits_of(function).name in _REDUCED_IN_PLACE:
            result = call_on(META, shapes.on_meta, function, arguments, keywords)
            whole = self._storages.tensor([arguments[0].numel() or 1], [1], result.dtype, device)
            return whole.as_strided(result.shape, result.stride())
        key = function, shapes.signature(arguments), shapes.signature([*keywords.items()])
        if key not in self._layouts:
            found, depends_on_values = self._outputs(function, arguments, keywords, is_known)
            if depends_on_values:
                return mapped(partial(self._like, device, is_known), torch.Tensor, found)
            self._layouts[key] = mapped(layout_of, torch.Tensor, found)
        return mapped(partial(self._new_tensor, device), Layout, self._layouts[key])

    def _new_tensor(self, device: torch.device, layout: Layout) -> torch.Tensor:
        return self._storages.tensor(*layout, device)

    def _outputs(
        self, function: Any, arguments: Any, keywords: Any, is_known: bool
    ) -> tuple[Any, bool]:
        """Tensors with the outputs' layouts, and whether the inputs' values decided those."""
        name = traits_of(function).name
        on_cpu = partial(call_on, CPU, self._scratch_values, function, arguments, keywords)
        if name in _MEASURED_ON_ZEROS:
            with torch.enable_grad():
                return on_cpu(), False
        if name == "_pack_padded_sequence":
            return function(shapes.on_meta(arguments[0]), *arguments[1:]), True
        kernel = shapes.OWN_META_KERNELS.get(name, function)
        try:
            return call_on(META, shapes.on_meta, kernel, arguments, keywords), False
        except (RuntimeError, NotImplementedError) as error:
            if traits_of(function).has_dynamic_shape:
                if is_known:
                    return on_cpu(), True
                if name != "index" or self._has_unknown_mask(arguments[1]):
                    raise self._unknown.shape(name) from None
                return self._indexed_by_known_masks(*arguments), True
            if not isinstance(error, NotImplementedError):
                raise
        return on_cpu(), False

    def _has_unknown_mask(self, indices: list[Any]) -> bool:
        masks = (each for each in indices if each is not None and each.dtype == torch.bool)
        return not all(self._storages.contents(each).is_known for each in masks)

    def _indexed_by_known_masks(self, x: torch.Tensor, indices: list[Any]) -> Any:
        positions: list[Any] = []
        for each in indices:
            is_mask = each is not None and each.dtype == torch.bool
            positions += self._storages.values(each).nonzero().unbind(1) if is_mask else [each]
        return call_on(META, shapes.on_meta, torch.ops.aten.index.Tensor, (x, positions), {})

    def _scratch_values(self, x: torch.Tensor) -> torch.Tensor:
        """Its values if they are known, or else zeros. An operator may do anything to the zeros."""
        if self._storages.contents(x).is_known:
            return self._storages.values(x)
        return self._storages.tensor(*layout_of(x), CPU)

    def _like(self, device: torch.device, is_known: bool, found: torch.Tensor) -> torch.Tensor:
        """A fake tensor with the layout of ``found``, and with its values if it has any."""
        # A packed sequence's sizes stay on the CPU.
        x = self._storages.tensor(*layout_of(found), device if is_known or found.is_meta else CPU)
        if not found.is_meta:
            self._store(x, found)
        return x

    def _resize(self, function: Any, arguments: Any, keywords: Any, written: list[Any]) -> None:
        """Gives the tensors of `resize_` or of ``out=`` the shapes that the operator would."""
        on_meta = {id(x): shapes.on_meta(x) for x in written}

        def convert(x: torch.Tensor) -> torch.Tensor:
            return on_meta[id(x)] if id(x) in on_meta else shapes.on_meta(x)

        call_on(META, convert, function, arguments, keywords)
        for x in written:
            layout = layout_of(on_meta[id(x)])
            if layout.shape != tuple(x.shape):
                contents = self._storages.contents(x)
                storage = self._storages.storage(bytes_needed(*layout), contents.device)
                is_empty = not x.numel()
                x.set_(storage, 0, layout.shape, layout.strides)
                self._storages.contents(x).is_known = is_empty and x.numel() <= MOST_KNOWN_ELEMENTS

    def _is_worth_computing(self, traits: Traits, outputs: list[Any], written: list[Any]) -> bool:
        elements = sum(x.numel() for x in (*outputs, *written))
        if not all(self._storages.contents(x).is_known for x in written):
            return False
        if elements <= _ALWAYS_KNOWN_ELEMENTS:
            return True
        # Such tensors are weights before their initialisation, or an optimizer's state.
        if traits.is_factory and any(x.is_floating_point() for x in outputs):
            return False
        return elements <= MOST_KNOWN_ELEMENTS and self._known_bytes < KNOWN_BYTES_BUDGET

    def _compute(self, function: Any, arguments: Any, keywords: Any, outputs: list[Any]) -> None:
        if traits_of(function).name.startswith(("empty", "new_empty")):
            self._mark_known(outputs[0])
            return
        try:
            computed = call_on(CPU, self._storages.values, function, arguments, keywords)
        except NotImplementedError:
            # It has no kernel for the CPU, so its results stay unknown.
            for x in self._written(function, arguments, keywords):
                self._storages.contents(x).is_known = False
            return
        for x, values in zip(outputs, _tensors_in([computed], []), strict=False):
            if x.shape == values.shape:
                self._store(x, values)

    def _store(self, x: torch.Tensor, values: torch.Tensor) -> None:
        self._storages.values(x).copy_(values)
        self._mark_known(x)

    def _mark_known(self, x: torch.Tensor) -> None:
        self._storages.contents(x).is_known = True
        if x.numel() > _ALWAYS_KNOWN_ELEMENTS:
            self._known_bytes += x.nbytes
            self._known.add(weakref.ref(x.untyped_storage(), partial(self._forget, x.nbytes)))

    def _forget(self, nbytes: int, reference: weakref.ref[Any]) -> None:
        self._known.discard(reference)
        self._known_bytes -= nbytes

    def _choose_evenly(self, chosen: torch.Tensor, scores: torch.Tensor, axis: int | None) -> None:
        """However a router spreads its tokens, the experts get the same number in all."""
        axis = -1 if axis is None else axis
        choices = scores.shape[axis] if scores.ndim else 1
        in_turn = torch.arange(chosen.numel(), device=CPU) % choices
        self._store(chosen, in_turn.view(chosen.movedim(axis, -1).shape).movedim(-1, axis))
        self._storages.contents(chosen).is_guessed = True

    def _assume(self, x: torch.Tensor, result: bool) -> None:
        self._storages.contents(x).assumed = result
        if math.prod(x.shape) <= _ALWAYS_KNOWN_ELEMENTS:
            self._store(x, torch.tensor(result, device=CPU))


def _argument(arguments: Any, keywords: dict[str, Any], position: int, name: str) -> Any:
    return arguments[position] if position < len(arguments) else keywords.get(name)
