"""The losses of models that train in turns, each with an optimizer of its own."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nbtensor.core.finding_kinds.outcomes import LossStuck
from nbtensor.core.finding_kinds.run_causes import RivalHasWon
from nbtensor.core.summary import Finding
from nbtensor.sources.values import Array
from nbtensor.training.curves import FEWEST_VALUES, end_of, fallen_from
from nbtensor.training.history import Recording


def part_of(run: Recording, loss: str) -> str:
    return run.facts.loss_parts.get(loss, loss)


def _curves(run: Recording) -> dict[str, Array]:
    """Empty until each has had enough steps to be judged."""
    losses = run.losses
    if not losses.paths[1:] or run.facts.steps < LossStuck.FEWEST_STEPS * len(losses.paths):
        return {}
    rows = zip(losses.paths, losses.high, strict=True)
    return {name: row[np.isfinite(row)] for name, row in rows}


def level_curves(run: Recording) -> list[str]:
    return [name for name, values in _curves(run).items() if fallen_from(values) is None]


def all_have_labels(run: Recording) -> bool:
    """Whether each checked loss had targets that vary. A generator's are all the same."""
    loop = run.facts.loop
    steps = {each.step for each in loop.levels if each.chance > 0 and each.rare is None}
    return 0 < loop.checked_losses <= len(steps)


def _ends(run: Recording) -> dict[str, tuple[float, float]]:
    """A loss that can be negative, such as a Wasserstein critic's, has no level for a win."""
    if all_have_labels(run) or run.facts.loop.moving_target:
        return {}
    return {
        name: (float(np.median(values[:FEWEST_VALUES])), float(np.median(end_of(values))))
        for name, values in _curves(run).items()
        if len(values) and values.min() >= 0
    }


def _winners(run: Recording) -> list[str]:
    return [name for name, (start, end) in _ends(run).items() if RivalHasWon.FALL * end < start]


def have_all_won(run: Recording) -> bool:
    has_constant_targets = any(each.rare == 0 for each in run.facts.loop.levels)
    return has_constant_targets and _winners(run) == run.losses.paths


def rival_has_won(run: Recording) -> Iterator[Finding]:
    ends = _ends(run)
    # Too high a rate has raised a loss by its second sample.
    firsts = {name: min(start, _curves(run)[name][0]) for name, (start, _) in ends.items()}
    lost = [name for name, (_, end) in ends.items() if end > RivalHasWon.RISE * firsts[name] > 0]
    if (won := _winners(run)) and lost:
        yield RivalHasWon.found(
            winner=part_of(run, won[0]),
            low=ends[won[0]][1],
            loser=part_of(run, lost[0]),
            high=ends[lost[0]][1],
        )
