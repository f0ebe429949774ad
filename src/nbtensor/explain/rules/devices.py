"""Operands on different devices."""

from __future__ import annotations

from collections.abc import Iterator

from nbtensor.core.finding_kinds.errors import DeviceError
from nbtensor.explain import phrases
from nbtensor.explain.arrays import Array
from nbtensor.explain.calls import Call
from nbtensor.explain.faults import Fault, Remedy, code_for
from nbtensor.explain.names import Names
from nbtensor.explain.tracebacks import Traceback

# The calls by which a tensor becomes a numpy array.
TO_NUMPY = "numpy"


def _remedy(behind: Array, device: str, names: Names, *, is_in_an_update: bool) -> str:
    if is_in_an_update and not behind.is_parameter:
        return phrases.OPTIMIZER_STATE
    is_attribute = any(behind.original is x for each in names.running for x in vars(each).values())
    if behind.original is not None and is_attribute:
        return phrases.UNREGISTERED
    if not behind.is_parameter:
        return phrases.TRY.format(code=code_for(behind, f'.to("{device}")'))
    if names.running and not names.is_registered(behind.original):
        return phrases.UNREGISTERED_LAYER
    return phrases.MOVE_LAYER.format(device=device)


def faults(call: Call, message: str, names: Names, traceback: Traceback) -> Iterator[Fault]:
    tensors = [each for each in call.arrays if each.is_torch]
    moved = next((each for each in tensors if each.device != "cpu"), None)
    if moved is None:
        return
    if call.name == TO_NUMPY and "numpy" in message:
        needs_detach = moved.original is not None and moved.original.requires_grad
        code = code_for(moved, ".detach().cpu()" if needs_detach else ".cpu()")
        finding = DeviceError.to_numpy(x=moved.words, device=moved.device)
        yield Fault(finding, [moved.row()], remedies=[Remedy(phrases.TRY.format(code=code))])
    if call.name == "pack_padded_sequence" and "CPU" in message:
        lengths = call.array(1, "lengths")
        if lengths and lengths.device != "cpu":
            finding = DeviceError.lengths(call=call.words, x=lengths.words, device=lengths.device)
            remedy = Remedy(phrases.TRY.format(code=code_for(lengths, ".cpu()")))
            yield Fault(finding, [lengths.row()], remedies=[remedy])
    # A scalar on the CPU may meet any device, and so may the indices of a subscript.
    others = [each for each in tensors if each.device != moved.device]
    if call.name == "getitem" and moved is call.array(0):
        others = [each for each in others if each.device != "cpu"]
    if call.name in ("to", "copy_", "type_as", "setitem", "pack_padded_sequence"):
        return
    for behind in sorted(others, key=lambda each: not each.ndim)[:1]:
        finding = DeviceError.differ(
            a=behind.words, device_a=behind.device, b=moved.words, device_b=moved.device
        )
        is_in_an_update = any(each.home.startswith("torch.optim.") for each in traceback.inside)
        remedies = [Remedy(_remedy(behind, moved.device, names, is_in_an_update=is_in_an_update))]
        yield Fault(
            finding, [behind.row(), moved.row()], remedies=remedies, suspects=[(behind, None)]
        )
