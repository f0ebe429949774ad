"""Lets a program that names CUDA take a dry run on a torch that has no GPU.

Its tensors are really on the CPU, but they say that they are on CUDA and are counted there. The
operators that keep other tensors for the backward pass on the CPU are made to keep CUDA's.
"""

from __future__ import annotations

import traceback
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.utils._device
import torch.utils.checkpoint
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from nbtensor.core.blocks import Undo
from nbtensor.core.errors import NbtensorError
from nbtensor.torch_internals.autograd import STARTS_BACKWARD
from nbtensor.torch_internals.dry_run.mode import DryRunMode
from nbtensor.torch_internals.dry_run.replacing import do_nothing, replace
from nbtensor.torch_internals.dry_run.shapes import mapped
from nbtensor.torch_internals.dry_run.storages import CPU, device_of
from nbtensor.torch_internals.mode_stacks import (
    remove_function_mode,
)
from nbtensor.torch_internals.operators import as_composite

_C: Any = torch._C
_TENSOR: Any = _C.TensorBase
_PROPERTIES: dict[Any, Callable[[torch.device], Any]] = {
    _TENSOR.device.__get__: lambda device: device,
    _TENSOR.is_cuda.__get__: lambda device: device.type == "cuda",
    _TENSOR.is_cpu.__get__: lambda device: device.type == "cpu",
}
_SKIPPED = ("synchronize", "empty_cache", "set_device", "reset_peak_memory_stats")
_ZERO = (
    "current_device",
    "memory_allocated",
    "max_memory_allocated",
    "memory_reserved",
    "max_memory_reserved",
)
# The first with bfloat16.
_CAPABILITY = (8, 0)
# CUDA's autocast runs these in float32, and the CPU's does not.
_FLOAT32_INPUTS = (
    *("layer_norm", "group_norm", "exp", "log", "rsqrt", "reciprocal", "softplus"),
    *("pow.Tensor_Scalar", "pow.Tensor_Tensor", "softmax.int", "log_softmax.int"),
)
# And the other way round.
_KEPT_INPUTS = (
    *("max_pool3d", "avg_pool3d", "adaptive_avg_pool3d", "adaptive_max_pool3d"),
    *("fractional_max_pool2d", "fractional_max_pool3d", "max_unpool2d", "max_unpool3d"),
    *("reflection_pad1d", "reflection_pad2d"),
    *("replication_pad1d", "replication_pad2d", "replication_pad3d"),
)
# `torch.cpu.amp.autocast` is deprecated, and so has a wrapper.
_PASS_IT_ON = ("nbtensor.", "torch.cpu.", "typing_extensions", "warnings", "_py_warnings")
_AUTOCAST = _C.DispatchKeySet(_C.DispatchKey.AutocastCPU)


class NeedsCuda(BaseException):
    """The program has asked for CUDA, which is not there. No handler of its own should catch it."""


def stop_at_cuda(undo: Undo) -> None:
    """Makes the first use of CUDA raise `NeedsCuda`."""

    def stop(*_: Any, **__: Any) -> None:
        raise NeedsCuda

    replace(torch.cuda, "_lazy_init", stop, undo)
    replace(torch.cuda, "set_device", stop, undo)


def imitate_cuda(mode: DryRunMode, undo: Undo) -> None:
    devices = _Devices(mode)
    undo.append(partial(remove_function_mode, devices))
    _C._push_on_torch_function_stack(devices)
    replace(torch.autograd, STARTS_BACKWARD, devices.within, undo)
    for name in _SKIPPED:
        replace(torch.cuda, name, do_nothing, undo)
    for name in _ZERO:
        replace(torch.cuda, name, lambda *_, **__: 0, undo)
    replace(torch.cuda, "is_bf16_supported", lambda *_, **__: True, undo)
    replace(torch.cuda, "get_device_capability", lambda *_, **__: _CAPABILITY, undo)
    replace(torch.cuda, "_lazy_init", _refuse, undo)
    # It compares devices, and sees the true one in the forward pass.
    frames = torch.utils.checkpoint._CheckpointFrame
    replace(frames, "check_recomputed_tensors_match", do_nothing, undo)
    replace(torch.autocast, "__init__", _autocast_on_cpu, undo)
    replace(torch.amp.GradScaler, "__init__", _scaler_on_cpu, undo)
    library = _C._dispatch_library("IMPL", "aten", "", __file__, 0)
    undo.append(library.reset)
    library.impl("dropout", "AutogradCPU", _dropout, False)
    library.impl("scaled_dot_product_attention", "AutogradCPU", _attention, False)
    # Older torch has no fused kernel on CUDA either.
    if hasattr(torch.ops.aten, "_fused_rms_norm"):
        library.impl("rms_norm", "AutogradCPU", _rms_norm, False)
    for name in _FLOAT32_INPUTS:
        library.impl(name, "AutocastCPU", partial(_in_float32, _operator(name)), False)
    with warnings.catch_warnings():
        # torch warns of each kernel that takes the place of one of its own.
        warnings.simplefilter("ignore")
        for name in _KEPT_INPUTS:
            library.impl(name, "AutocastCPU", partial(_without_autocast, _operator(name)), False)


def _operator(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def _without_autocast(function: Any, *arguments: Any, **keywords: Any) -> Any:
    with _C._ExcludeDispatchKeyGuard(_AUTOCAST):
        return function(*arguments, **keywords)


def _refuse(*_: Any) -> None:
    raise NbtensorError(
        "this asks for a real GPU, and the dry run only imitates one. Leave the call out of the run"
    )


def _autocast_on_cpu(
    original: Any, self: Any, device_type: str, dtype: Any = None, *rest: Any, **keywords: Any
) -> None:
    if device_type == "cuda":
        original(self, "cpu", dtype or torch.float16, *rest, **keywords)
    elif device_type == "cpu" and not _restores_autocast():
        # The CPU's autocast stands in for CUDA's, which this one would leave as it is.
        original(self, "cpu", torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu"))
    else:
        original(self, device_type, dtype, *rest, **keywords)


def _restores_autocast() -> bool:
    """Whether torch itself makes it, to give a backward pass the state of its forward pass."""
    homes = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    caller = next(each for each in homes if not each.startswith(_PASS_IT_ON))
    return bool(caller.startswith("torch."))


def _scaler_on_cpu(
    original: Any, self: Any, device: str = "cuda", *rest: Any, **named: Any
) -> None:
    original(self, "cpu", *rest, **named)


def _claimed(x: torch.Tensor) -> torch.device:
    with _C.DisableTorchFunction():
        return device_of(x.untyped_storage()) if _C._has_storage(x) else x.device


def _dropout(x: torch.Tensor, p: float, train: bool) -> Any:
    """CUDA keeps a mask of booleans, and the CPU one of floats."""
    if train and 0 < p < 1 and _claimed(x) != CPU:
        return torch.native_dropout(x, p, train)[0]
    return as_composite(torch.ops.aten.dropout.default)(x, p, train)


def _attention(
    query: Any, key: Any, value: Any, mask: Any = None, p: float = 0, *rest: Any, **named: Any
) -> Any:
    """With dropout, the CPU would keep the whole matrix of weights. CUDA's kernels do not."""
    function = torch.ops.aten.scaled_dot_product_attention.default
    p = p if _claimed(query) == CPU else 0.0
    return as_composite(function)(query, key, value, mask, p, *rest, **named)


def _rms_norm(x: torch.Tensor, shape: Any, weight: Any = None, eps: Any = None) -> Any:
    """CUDA's fused kernel keeps what a layer norm does. The CPU keeps each step's result."""
    if _claimed(x) == CPU:
        return as_composite(torch.ops.aten.rms_norm.default)(x, shape, weight, eps)
    if torch.is_autocast_enabled("cpu"):
        x = x.float()
    return torch.native_layer_norm(x, shape, weight, None, eps or 1e-6)[0]


def _in_float32(function: Any, *arguments: Any, **keywords: Any) -> Any:
    def cast(x: torch.Tensor) -> torch.Tensor:
        is_narrow = x.dtype in (torch.float16, torch.bfloat16)
        return x.float() if is_narrow and _claimed(x) != CPU else x

    has_dtype = any(isinstance(e, torch.dtype) for e in (*arguments, *keywords.values()))
    with _C._ExcludeDispatchKeyGuard(_AUTOCAST):
        given = arguments if has_dtype else mapped(cast, torch.Tensor, arguments)
        return function(*given, **keywords)


def _device(value: Any) -> torch.device:
    device = torch.device("cuda", value) if isinstance(value, int) else torch.device(value)
    return torch.device("cuda", device.index or 0) if device.type == "cuda" else device


class _Devices(TorchFunctionMode):
    """Turns each request for CUDA into one for the CPU, and tells the dry run what was meant."""

    def __init__(self, mode: DryRunMode) -> None:
        self._mode = mode

    def within(self, function: Any, *arguments: Any, **keywords: Any) -> Any:
        """Calls it with this mode on. A checkpoint runs the program's code in the backward pass."""
        with self:
            return function(*arguments, **keywords)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        keywords = kwargs or {}
        # In the backward pass, torch's own operators come here too, and they name the true device.
        if isinstance(func, torch._ops.OpOverload):
            return func(*args, **keywords)
        if func in _PROPERTIES:
            return _PROPERTIES[func](_claimed(args[0]))
        if func in (_TENSOR.cuda, _TENSOR.cpu, _TENSOR.to, _TENSOR.type_as):
            return self._move(func, args[0], args[1:], keywords)
        if func is functional.cross_entropy and torch.is_autocast_enabled("cpu"):
            return self._cross_entropy(*args, **keywords)
        device = keywords.get("device")
        if device is None and func in torch.utils._device._device_constructors():
            device = torch.utils._device.CURRENT_DEVICE
        if device is None or func is _C._nn._parse_to or _device(device).type == "meta":
            return func(*args, **keywords)
        result = self._on(_device(device), partial(func, *args, **keywords | {"device": CPU}))
        # `torch.tensor` makes its result before any mode sees it.
        is_elsewhere = isinstance(result, torch.Tensor) and _claimed(result) != _device(device)
        if not is_elsewhere:
            return result
        moved = self._move(_TENSOR.to, result.detach(), (device,), {})
        return moved.requires_grad_(result.requires_grad)

    def _on(self, device: torch.device, make: Callable[[], Any]) -> Any:
        outer = self._mode.target
        self._mode.target = device
        try:
            return make()
        finally:
            self._mode.target = outer

    def _move(self, function: Any, x: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        options = {name: keywords[name] for name in keywords.keys() & {"memory_format", "copy"}}
        dtype = device = None
        if function is _TENSOR.cpu:
            device = CPU
        elif function is _TENSOR.cuda:
            index = arguments[0] if arguments else keywords.get("device")
            device = _device(index or 0)
        else:
            for each in (*arguments, *map(keywords.get, ("device", "dtype", "other"))):
                if isinstance(each, torch.Tensor):
                    device = _claimed(each)
                    dtype = each.dtype
                elif isinstance(each, torch.dtype):
                    dtype = each
                elif type(each) in (str, int, torch.device):
                    device = _device(each)
        if device is None or device.type == "meta":
            return function(x, *arguments, **keywords)
        options["copy"] = options.get("copy", False) or device != _claimed(x)
        return self._on(device, partial(_TENSOR.to, x, CPU, dtype or x.dtype, **options))

    def _cross_entropy(self, logits: Any, target: Any, **keywords: Any) -> Any:
        """CUDA's autocast takes the softmax in the logits' dtype, and only then goes to float32."""
        smoothing = keywords.pop("label_smoothing", 0.0)
        if smoothing or target.is_floating_point() or _claimed(logits) == CPU:
            return functional.cross_entropy(logits, target, label_smoothing=smoothing, **keywords)
        scores = logits.log_softmax(int(logits.dim() > 1), dtype=logits.dtype)
        return functional.nll_loss(scores, target, **keywords)
