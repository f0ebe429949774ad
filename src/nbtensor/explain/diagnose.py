"""Finds the fault in an error's operands that its message confirms."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace

from nbtensor.core.finding_kinds.errors import DeviceError
from nbtensor.core.finding_kinds.kind import capitalized
from nbtensor.explain import phrases
from nbtensor.explain.calls import ANY_MODULE, Call, failing_calls
from nbtensor.explain.diagnosis import Diagnosis, SourceLine
from nbtensor.explain.faults import Fault
from nbtensor.explain.names import Names
from nbtensor.explain.past import Past
from nbtensor.explain.rules import (
    arguments,
    batches,
    broadcasting,
    checkpoints,
    devices,
    dtypes,
    indices,
    joining,
    layers,
    losses,
    messages,
    products,
    reshaping,
    sequences,
    values,
)
from nbtensor.explain.suspicion import NO_TENSOR, OF_A_PAIR, message_of
from nbtensor.explain.tracebacks import Traceback
from nbtensor.explain.workers import workers_error
from nbtensor.sources import is_a

_FAMILIES = (
    products,
    broadcasting,
    joining,
    batches,
    reshaping,
    layers,
    sequences,
    losses,
    checkpoints,
    indices,
    values,
)
_MOST_REMEDIES = 200


def diagnose(error: BaseException, past: Past | None = None) -> Diagnosis | None:
    """None unless the error is about an array, and the evidence leaves no doubt."""
    if (message := message_of(error)) is None:
        return None
    with warnings.catch_warnings():
        # The program has had its warnings about this source and these operators already.
        warnings.simplefilter("ignore")
        if "torch" not in sys.modules:
            return _diagnose(error, message, past or Past())
        from nbtensor.torch_internals.switches import unseen

        return unseen(_diagnose)(error, message, past or Past())


def _diagnose(error: BaseException, message: str, past: Past) -> Diagnosis | None:
    traceback = Traceback(error.__traceback__)
    if "torch" in sys.modules:
        from nbtensor.sources.torch.devices import is_a_failed_assertion

        if is_a_failed_assertion(error):
            return _written_up(Fault(DeviceError.assertion()), traceback.lines[:1], None, past)
    if remote := workers_error(traceback, message):
        fault = next(remote.faults, None)
        if fault is None:
            return None
        fault = replace(fault, notes=[phrases.IN_A_WORKER])
        return _written_up(
            fault, (remote.line,) if remote.line else traceback.lines[:1], None, past
        )
    if traceback.caller is None:
        return None
    names = Names(traceback)
    if traceback.ends_in_own_raise:
        fault = next(layers.faults_of_a_librarys_check(message, traceback, names), None)
        return _confirmed(fault, traceback, names, past) if fault else None
    # The operators of a script have no frames, so its own arguments would be blamed.
    if any(is_a(each, "torch.jit", "ScriptModule") for each in names.running[-1:]):
        return None
    if several := next(arguments.faults_of_several(message, traceback), None):
        return _written_up(several, traceback.lines, names.path, past)
    if NO_TENSOR.search(message) or OF_A_PAIR.search(message):
        fault = next(arguments.faults(message, traceback, names), None)
        fault = fault or next(arguments.faults_of_a_pair(message, traceback), None)
        return _written_up(fault, traceback.lines, names.path, past) if fault else None
    calls = [past.completed(each) for each in failing_calls(traceback, names)]
    if not traceback.caller.is_users:
        # Other libraries use numpy for their own ends, under names that mean nothing to the user.
        calls = [each for each in calls if each.is_torch]
    for fault in _faults(calls, message, traceback, names, past):
        if fault.is_confirmed_by(message):
            return _confirmed(fault, traceback, names, past)
    return None


def _confirmed(fault: Fault, traceback: Traceback, names: Names, past: Past) -> Diagnosis:
    found = _written_up(fault, traceback.lines, names.path, past)
    if traceback.caller is None or traceback.caller.is_users:
        return found
    # A remedy may name a variable of another library, whose code the user won't change.
    remedy = found.finding.remedy
    for name in (row.operand.name for row in found.rows):
        if f"`{name}." in remedy and name not in names.familiar:
            library = traceback.caller.home.partition(".")[0]
            remedy += phrases.OF_A_LIBRARY.format(name=name, library=library)
            return replace(found, finding=replace(found.finding, remedy=remedy))
    return found


def _shape_faults(call: Call) -> Iterator[Fault]:
    """And those of indices and other values."""
    for family in _FAMILIES:
        yield from family.rules.faults(call)


def _faults(
    calls: list[Call], message: str, traceback: Traceback, names: Names, past: Past
) -> Iterator[Fault]:
    # The innermost call has just the operands that met. The outermost knows best what they mean.
    of_torch = [each for each in calls if each.is_torch and each.name != ANY_MODULE]
    for call in reversed(of_torch):
        yield from devices.faults(call, message, names, traceback)
    for call in sorted(of_torch, key=dtypes.has_roles)[::-1]:
        yield from dtypes.faults(call, message, names)
    if of_torch:
        from nbtensor.explain.rules import autograd

        for call in of_torch:
            yield from autograd.faults(call, message, traceback, past)
    # Once a kernel has failed, no call is to blame for the error that it raises.
    if "CUDA error" in message:
        return
    yield from values.faults_of_a_distribution(message, traceback)
    yield from checkpoints.faults_of_an_optimizer(traceback)
    yield from checkpoints.faults_of_saved_groups(traceback)
    yield from messages.faults_of_a_mode(message)
    yield from sequences.faults_of_a_length(message, traceback, names)
    for call in calls:
        yield from _shape_faults(call)
    for call in calls:
        yield from messages.faults(call, message)


def _remedy(fault: Fault) -> str:
    for _, remedy in zip(range(_MOST_REMEDIES), fault.remedies, strict=False):
        if remedy.call is None or next(_shape_faults(remedy.call), None) is None:
            return remedy.text
    return fault.finding.remedy


def _notes(fault: Fault) -> Iterator[str]:
    if fault.finding.kind == "shape" and any(x.is_torch for x, _ in fault.suspects):
        from nbtensor.explain.graph import earlier_shape

        notes = (earlier_shape(x, axis) for x, axis in fault.suspects)
        yield from map(capitalized, filter(None, notes))
    yield from fault.notes


def _written_up(
    fault: Fault, lines: tuple[SourceLine, ...], path: str | None, past: Past
) -> Diagnosis:
    finding = replace(
        fault.finding,
        message=capitalized(fault.finding.message),
        remedy=_remedy(fault),
        path=path,
        filename=lines[0].filename if lines else None,
        line=lines[0].line if lines else None,
    )
    shown = {(each.filename, each.line) for each in lines}
    cause = fault.cause or past.origin(fault, shown)
    if cause and (cause.filename, cause.line) in shown:
        cause = None
    return Diagnosis(finding, tuple(fault.rows), tuple(_notes(fault)), lines, cause)
