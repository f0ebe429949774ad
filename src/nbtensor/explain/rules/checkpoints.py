"""Loading a checkpoint into a model of other sizes, or with its keys in another place."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from nbtensor.core.finding_kinds.errors import BadValue, ShapeError
from nbtensor.core.numbers import name_list
from nbtensor.explain.arrays import Array, described, is_module
from nbtensor.explain.calls import Call
from nbtensor.explain.evaluation import items_of
from nbtensor.explain.faults import Fault, Rules
from nbtensor.explain.rules.joining import rows_of_unequal
from nbtensor.explain.tracebacks import Traceback
from nbtensor.sources import is_a
from nbtensor.torch_internals.module_members import is_persistent, modules_in, registered_in

rules = Rules()
_MOST_PREFIXES = 16
Shape = tuple[int, ...]


@rules.of("load_state_dict")
def _state_dict(call: Call) -> Iterator[Fault]:
    model = call.get(0)
    checkpoint = items_of(call.get(1))
    if not (is_module(model) and checkpoint):
        return
    differing = []
    keys = []
    missing = {}
    fitting = 0
    for path, module in modules_in(model):
        for name, tensor in registered_in(module).items():
            key = f"{path}.{name}" if path else name
            keys += [key] if tensor is not None else []
            saved = described(checkpoint.get(key), f"{key} in the checkpoint")
            own = described(tensor, f"{key} in the model")
            if type(own) is Array and key not in checkpoint and is_persistent(module, name):
                missing[key] = own.shape
            if type(saved) is type(own) is Array:
                fitting += saved.shape == own.shape
                differing += [(key, saved, own)] if saved.shape != own.shape else []
    if differing:
        key, saved, own = differing[0]
        first: dict[str, Any] = {"key": key, "saved": saved.shape, "own": own.shape}
        finding = ShapeError.checkpoint(more=len(differing) - 1 or None, **first)
        # Leaving out what does not fit would load too little to be meant.
        if 2 * fitting < len(keys):
            finding = ShapeError.other_checkpoint(fitting=fitting, total=len(keys), **first)
        yield Fault(finding, rows_of_unequal(saved, own), [saved.shape + own.shape])
        return
    if 2 * len(checkpoint.keys() & keys) < len(keys):
        yield from _elsewhere(checkpoint, keys)
    for key in missing:
        if f"{key}_orig" in checkpoint and f"{key}_mask" in checkpoint:
            yield Fault(BadValue.pruned_weights(key=key))
    known = {*keys}
    others = {
        k: described(x, k) for k, x in checkpoint.items() if type(k) is str and k not in known
    }
    yield from _renamed(missing, {key: x.shape for key, x in others.items() if type(x) is Array})


def _renamed(missing: dict[str, Shape], unexpected: dict[str, Shape]) -> Iterator[Fault]:
    """Only where each missing key has its match, in the same order."""
    if not missing or [*missing.values()] != [*unexpected.values()]:
        return
    pairs = dict.fromkeys(map(_differing_parts, unexpected, missing))
    (saved, own), *others = pairs
    if not (saved or others) and all(key.startswith(f"{own}.") for key in missing):
        code = f"model.get_submodule({own!r}).load_state_dict(...)"
        yield Fault(BadValue.prefixed_model(prefix=f"{own}.", code=code))
        return
    keys = zip(unexpected, missing, strict=True)
    shown = pairs if all(saved and own for saved, own in pairs) else keys
    yield Fault(BadValue.renamed_weights(pairs=name_list([f"`{a}` for `{b}`" for a, b in shown])))


def _differing_parts(first: str, second: str) -> tuple[str, str]:
    """Two keys without the end that they share, such as "fc" and "head"."""
    a, b = first.split("."), second.split(".")
    while a and b and a[-1] == b[-1]:
        del a[-1], b[-1]
    return ".".join(a), ".".join(b)


def _elsewhere(checkpoint: dict[Any, Any], keys: list[str]) -> Iterator[Fault]:
    """A state dict leaves out some buffers, so most of the keys are enough."""

    def best(candidates: dict[str, Iterable[Any]]) -> list[str]:
        """Those with most of the keys, and then with the fewest others."""
        scores = {name: (len({*own} & {*keys}), -len({*own})) for name, own in candidates.items()}
        top = max(scores.values(), default=(0, 0))
        return [name for name, each in scores.items() if each == top and 2 * top[0] > len(keys)]

    names = [name for name in checkpoint if type(name) is str]
    if items := best({repr(name): items_of(checkpoint[name]) or {} for name in names}):
        wording = BadValue.several_nested_weights if items[1:] else BadValue.nested_weights
        yield Fault(wording(key=name_list(items)))
    prefixes = [name.removesuffix(keys[0]) for name in names if name.endswith(f".{keys[0]}")]
    under = {
        prefix: [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
        for prefix in prefixes[:_MOST_PREFIXES]
    }
    if found := best({**under}):
        others = name_list([f"`{each}`" for each in found[1:]]) if found[1:] else None
        yield Fault(BadValue.prefixed_weights(prefix=found[0], others=others))


def faults_of_an_optimizer(traceback: Traceback) -> Iterator[Fault]:
    """Loading its state checks no shapes, so it is the next update that fails."""
    owners = (frame.variables.get("self") for frame in traceback.inside)
    optimizer = next((each for each in owners if is_a(each, "torch.optim", "Optimizer")), None)
    # Others keep factors or other summaries, whose shapes rightly differ.
    for weight, state in list(vars(optimizer).get("state", {}).items()) if optimizer else ():
        for key in ("momentum_buffer", "exp_avg", "square_avg", "sum"):
            kept, own = described(dict.get(state, key), key), described(weight, "weight")
            if type(kept) is type(own) is Array and kept.shape != own.shape:
                finding = ShapeError.optimizer_state(key=key, found=kept.shape, wanted=own.shape)
                yield Fault(finding, rows_of_unequal(kept, own))


def faults_of_saved_groups(traceback: Traceback) -> Iterator[Fault]:
    frame = traceback.frames[-1]
    if (frame.home, frame.function) == ("torch.optim.optimizer", "load_state_dict"):
        groups = (frame.variables.get(name, ()) for name in ("saved_groups", "groups"))
        saved, own = (tuple(len(each["params"]) for each in side) for side in groups)
        if saved and saved != own:
            yield Fault(ShapeError.optimizer_groups(saved=saved, own=own))
