"""Weights that should train and never move, with the reason."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from nbtensor.core.finding_kinds.kind import Wording, capitalized
from nbtensor.core.finding_kinds.losses import CutOff
from nbtensor.core.finding_kinds.tracks import LASTING, NotUpdated
from nbtensor.core.summary import Finding, Severity
from nbtensor.training.history import Recording, owner_of

# A plain step of this share of a weight is far above the rounding of float32.
_SURELY_WRITTEN = 1e-5
_FEWEST_SAMPLES = 2
_RECURRENT = ("RNN", "GRU", "LSTM")


def _largest(run: Recording, measure: str) -> dict[str, float]:
    series = run[measure]
    return dict(zip(series.paths, np.fmax.reduce(series.high, 1).tolist(), strict=True))


def _still(run: Recording) -> list[str]:
    """The weights whose norm is the same to the bit, which also rules out updates by hand."""
    norms = run["weight_norm"]
    updates = _largest(run, "update")
    is_constant = np.fmin.reduce(norms.low, 1) == np.fmax.reduce(norms.high, 1)
    # It takes no trend to see that a weight has gradients, and no rate to apply them with.
    gradients = _largest(run, "grad_norm")
    lacks_a_rate = [
        gradients.get(path, 0) > 0 and not run.facts.weights[path].learning_rate
        for path in norms.paths
    ]
    has_lasted = np.isfinite(norms.high).sum(1) >= np.where(lacks_a_rate, _FEWEST_SAMPLES, LASTING)
    return [
        path
        for path, is_still in zip(norms.paths, is_constant & has_lasted, strict=True)
        if is_still and run.facts.weights[path].is_trainable and not updates.get(path, 0) > 0
    ]


def _is_thawed_under_no_grad(run: Recording) -> bool:
    """Whether most of what runs under no_grad is frozen too, so that the rest is meant to learn."""
    layers = run.facts.layers
    are_trainable = [
        weight.is_trainable
        for path, weight in run.facts.weights.items()
        if (layer := layers.get(owner_of(path))) and not layer.has_graph
    ]
    return 2 * sum(are_trainable) < len(are_trainable)


def _detached_at(run: Recording, weight: str) -> dict[str, Any]:
    """Empty unless the result of a module with that weight is detached on its way to a layer."""
    places = run.facts.loop.detached_modules
    return next((at for path, at in places.items() if weight.startswith(f"{path}.")), {})


def _reasons(
    run: Recording, is_starved: bool, is_failing: bool
) -> Iterator[tuple[str, Severity, Wording]]:
    """For each weight that has not changed, its path, how bad that is, and why."""
    facts = run.facts
    gradients = _largest(run, "grad_norm")
    first_reached = min(map(run.position, gradients), default=None)
    is_any_learning = any(each.learning_rate for each in facts.weights.values())
    still = _still(run)
    idle = [each for each in still if gradients.get(each) == 0]
    norms = _largest(run, "weight_norm")
    idle_norms = [norms[each] for each in idle if facts.weights[each].is_matrix]
    has_idle_matrix = bool(idle_norms)
    why_idle = NotUpdated.zero_gradient
    if len(idle_norms) > 1 and not any(idle_norms):
        why_idle = NotUpdated.zero_factors
    fed_layers = {owner_of(path) for path, largest in gradients.items() if largest} - {""}
    fed_optimizers = {None, *(facts.weights[path].optimizer for path in gradients)}
    is_thawed = _is_thawed_under_no_grad(run)
    # A checkpoint may itself run under no_grad.
    has_no_grad = not all(e.has_graph or e.is_checkpointed for e in facts.layers.values())
    for path in still:
        weight = facts.weights[path]
        layer = facts.layers.get(owner_of(path))
        is_optimizer_idle = weight.optimizer not in fed_optimizers
        if path not in gradients and layer and layer.has_graph and path in facts.loop.cut_weights:
            yield path, "warning", NotUpdated.read_without_gradient
        elif path not in gradients and layer and layer.is_checkpointed and not has_no_grad:
            yield path, "warning", NotUpdated.in_a_checkpoint
        elif path not in gradients and layer and not layer.has_graph:
            is_meant = weight.optimizer is not None and (
                is_thawed or is_optimizer_idle or is_failing
            )
            yield path, "warning" if is_meant else "info", NotUpdated.under_no_grad
        elif path not in gradients and weight.optimizer is not None and _detached_at(run, path):
            yield path, "warning", NotUpdated.detached
        elif path not in gradients:
            # An unused head is common. The first layers go without only if the graph is cut.
            is_cut = (
                layer and layer.has_graph and first_reached and run.position(path) < first_reached
            )
            yield path, "warning" if is_cut or is_optimizer_idle else "info", NotUpdated.no_gradient
        elif not (facts.has_updated or facts.has_updated_others):
            if not facts.skipped_samples:
                yield path, "warning", NotUpdated.no_step
        elif weight.learning_rate is None:
            yield path, "warning", NotUpdated.not_in_optimizer
        elif weight.learning_rate == 0:
            yield path, "info" if is_any_learning else "warning", NotUpdated.zero_rate
        elif gradients[path] == 0:
            # One part of a layer may rightly get none, as a bias does before a softmax.
            if has_idle_matrix or owner_of(path) not in fed_layers:
                is_sure = has_idle_matrix and not is_starved
                is_recurrent = layer and layer.kind in _RECURRENT and owner_of(path) in fed_layers
                reason = NotUpdated.first_step_only if is_recurrent else why_idle
                yield path, "warning" if is_sure else "info", reason
        elif weight.dtype in ("float16", "bfloat16"):
            yield path, "info" if is_starved else "warning", NotUpdated.rounded_away
        elif weight.is_matrix:
            is_faint = weight.learning_rate * gradients[path] < _SURELY_WRITTEN * norms[path]
            reason = NotUpdated.too_faint if is_faint else NotUpdated.not_written
            yield path, "info" if is_starved else "warning", reason


def _whole_modules(paths: list[str], run: Recording) -> list[str]:
    """Each path, or the largest module around it in which all that should train is among them.

    The one with the most weights comes first.
    """
    chosen = set(paths)
    mixed = set()
    for path, weight in run.facts.weights.items():
        while path and weight.is_trainable and path not in chosen:
            mixed.add(path := owner_of(path))
    modules = defaultdict(list)
    for path in paths:
        module = path
        while module and owner_of(module) not in mixed:
            module = owner_of(module)
        modules[module].append(path)
    by_size = sorted(modules.items(), key=lambda each: -len(each[1]))
    return [_without_frozen_parts(module, inside, run) for module, inside in by_size]


def _without_frozen_parts(module: str, paths: list[str], run: Recording) -> str:
    """A new head on a frozen backbone is named, and not the whole model."""
    prefix = f"{module}." if module else ""
    if all(e.is_trainable for path, e in run.facts.weights.items() if path.startswith(prefix)):
        return module
    return _common_module(paths)


def _common_module(paths: list[str]) -> str:
    common = owner_of(paths[0])
    while common and not all(each.startswith(f"{common}.") for each in paths):
        common = owner_of(common)
    return common


def _evidence(run: Recording, reason: Wording, path: str) -> dict[str, Any]:
    if reason is NotUpdated.read_without_gradient:
        return run.facts.loop.cut_weights[path]
    if reason is NotUpdated.detached:
        return _detached_at(run, path)
    if reason is NotUpdated.too_faint:
        rate = run.facts.weights[path].learning_rate
        return {"norm": _largest(run, "grad_norm")[path], "rate": rate}
    return {}


def all_frozen(run: Recording) -> Iterator[Finding]:
    weights = run.facts.weights.values()
    if weights and run.facts.has_updated and not any(each.is_trainable for each in weights):
        yield NotUpdated.all_frozen()


def loss_left_out(run: Recording) -> Iterator[Finding]:
    """A loss that is only logged is no slip, unless it alone could train some weights."""
    places = run.facts.loop.weights_of_unused_losses
    # A term that is added, but cut off, has a finding of its own.
    cut = {(each.filename, each.line) for each in run.facts.loop.slips if each.kind == "cut_off"}
    paths = [
        path
        for path in _still(run)
        if path in places
        and (places[path].get("filename"), places[path].get("line")) not in cut
        and path not in run["grad_norm"].paths
        and run.facts.weights[path].optimizer is not None
    ]
    if paths:
        part = _whole_modules(paths, run)[0]
        yield CutOff.left_out(path=part, part=run.words_for(part), **places[paths[0]])


def _left_behind(run: Recording) -> Iterator[Finding]:
    """Weights that were updated, and then only got gradients, as when a layer is replaced."""
    updates, gradients, norms = (run[each] for each in ("update", "grad_norm", "weight_norm"))
    since = {}
    for path in (each for each in updates.paths if each in gradients.paths and each in norms.paths):
        is_updated = ~np.isnan(updates.rows([path]).high[0])
        last = int(updates.steps[is_updated][-1]) if is_updated.any() else 0
        sizes, pulls = (e.rows([path]).high[0][e.steps > last] for e in (norms, gradients))
        if is_updated.any() and (pulls > 0).sum() >= LASTING and np.ptp(sizes[-LASTING:]) == 0:
            since[path] = int(norms.steps[norms.steps > last][0])
    if since:
        first, *others = _whole_modules([*since], run)
        subject = capitalized(run.words_for(first))
        yield NotUpdated.left_behind(
            path=first, subject=subject, step=min(since.values()), others=len(others) or None
        )


def _frozen_group(run: Recording) -> Iterator[Finding]:
    """Frozen weights with a learning rate of their own were meant to learn, now or later."""
    weights = run.facts.weights
    # A GAN may freeze each model for the other's turn.
    in_use = {
        e.learning_rate for p, e in weights.items() if e.is_trainable or p in run["update"].paths
    }
    paths = [p for p, e in weights.items() if e.learning_rate and e.learning_rate not in in_use]
    if any(in_use) and any(weights[each].is_matrix for each in paths):
        part = _common_module(paths) or paths[0]
        yield NotUpdated.frozen_group(
            path=part,
            subject=capitalized(run.words_for(part)),
            rate=weights[paths[0]].learning_rate,
        )


def not_updated(run: Recording, *, is_starved: bool, is_failing: bool) -> Iterator[Finding]:
    """``is_starved`` says that it is known already why some gradients are faint.

    ``is_failing`` says that the weights which do move are not enough to learn the task.
    """
    samples = run.facts.samples - run.facts.skipped_samples
    if samples < _FEWEST_SAMPLES:
        return
    has_lasted = samples >= LASTING
    if has_lasted:
        yield from _left_behind(run)
        yield from _frozen_group(run)
    groups = defaultdict(list)
    for path, severity, reason in _reasons(run, is_starved, is_failing):
        groups[severity, reason].append(path)
    # Weight decay moves the weights with no gradient too.
    if has_lasted and not (groups or is_starved) and {*_largest(run, "grad_norm").values()} == {0}:
        yield NotUpdated.only_decays(steps=run.facts.steps)
    for (severity, reason), paths in groups.items():
        first, *others = _whole_modules(paths, run)
        yield reason(
            severity=severity,
            path=first,
            step=0,
            subject=capitalized(run.words_for(first)),
            steps=run.facts.steps,
            others=len(others) or None,
            dtype=run.facts.weights[paths[0]].dtype,
            gets_a_gradient=paths[0] in run["grad_norm"].paths,
            **_evidence(run, reason, paths[0]),
        )
    is_said = any(reason is NotUpdated.rounded_away for _, reason in groups)
    rounding = run.facts.rounding
    is_rounded = has_lasted and rounding and rounding.share >= NotUpdated.ROUNDED
    if rounding and is_rounded and not (is_said or is_starved):
        yield NotUpdated.mostly_rounded(**rounding._asdict())
