"""All that a track knows of a run. It holds numbers and names, and nothing of torch."""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from nbtensor.core.coverage import Coverage
from nbtensor.core.finding_kinds.kind import layer_words
from nbtensor.core.numbers import name_list
from nbtensor.core.summary import Finding
from nbtensor.training.evaluation.facts import Evaluation
from nbtensor.training.loop.facts import HAS_A_RIVAL, LoopFacts
from nbtensor.training.timeline import Means, Series, Timeline, Trend, columns_for

OF_OUTPUTS = {
    "rms": "output rms",
    "max": "output max |x|",
    "dead": "dead units",
    "nonfinite": "non-finite values",
}
OF_PARAMETERS = {
    "grad_norm": "gradient norm",
    "update": "update / weight",
    "weight_norm": "weight norm",
}
TITLES = {**OF_OUTPUTS, **OF_PARAMETERS, "loss": "loss", "lr": "learning rate"}
# The update of a larger weight is estimated from about so many of its values.
MOST_COMPARED = 2**18
Sample = Mapping[str, Mapping[str, float]]


class Layer(NamedTuple):
    kind: str
    dtype: str
    # Whether autograd was recording when it ran.
    has_graph: bool
    # Whether it was a reentrant checkpoint that had turned that off.
    is_checkpointed: bool = False


class Weight(NamedTuple):
    dtype: str
    is_matrix: bool
    is_trainable: bool
    size: int
    # The highest that it has had; None if no optimizer has it.
    learning_rate: float | None = None
    # Whether this rank holds only a part of it.
    is_sharded: bool = False
    # A number that it shares with the other weights of its optimizer.
    optimizer: int | None = None


class Skips(NamedTuple):
    """Steps in a row that a loss scaler skipped."""

    since: int
    steps: int
    # The scale in the last of them.
    scale: float


class Rounding(NamedTuple):
    """The share of the median 16-bit weight's values that had a gradient and did not change."""

    share: float
    dtype: str


@dataclass
class RunFacts:
    title: str
    every: int
    steps: int = 0
    # Those in which an optimizer stepped.
    updates: int = 0
    samples: int = 0
    # In the order in which they first returned, so that a block follows its own layers.
    layers: dict[str, Layer] = field(default_factory=dict)
    weights: dict[str, Weight] = field(default_factory=dict)
    # The layers whose results the model returns, if it returns several.
    heads: tuple[str, ...] = ()
    # Those that were found. The paths of all but the first begin with these names.
    models: tuple[str, ...] = ()
    has_optimizer: bool = False
    # Whether an optimizer has stepped.
    has_updated: bool = False
    # Whether an optimizer has stepped that has none of the model's weights.
    has_updated_others: bool = False
    # The logarithm of the largest factor by which weight decay can have shrunk a weight.
    decay: float = 0.0
    skipped_samples: int = 0
    # The curves of a long run merge it with its neighbours.
    first_loss: float | None = None
    first_nonfinite_loss: int | None = None
    # The step, and the path of the one weight whose gradient is checked in every step.
    first_nonfinite_gradient: tuple[int, str] | None = None
    # The path of a norm's running statistic that was not finite when it was last read.
    nonfinite_statistic: str | None = None
    # The latest, until an update ends them. Those that went on down to a scale of 1 stay.
    skips: Skips | None = None
    # Where a run was stopped: what the replay found, or else why it found nothing.
    origin: Finding | None = None
    why_no_origin: str | None = None
    maximises: bool = False
    # The lowest of the samples after the first, since a schedule makes some updates small.
    rounding: Rounding | None = None
    # For the name of each loss, the part of the model that it trains.
    loss_parts: dict[str, str] = field(default_factory=dict)
    loop: LoopFacts = field(default_factory=LoopFacts)
    evaluations: tuple[Evaluation, ...] = ()
    # This process's rank, and how many there are.
    rank: tuple[int, int] | None = None
    coverage: Coverage = field(default_factory=Coverage)


def owner_of(parameter: str) -> str:
    return parameter.rpartition(".")[0]


@dataclass(frozen=True)
class Recording:
    """A history at one moment. Rows are in the order of execution."""

    facts: RunFacts
    measured: Mapping[str, Series]
    # The loss of every step, sampled or not.
    losses: Series
    # The means of the first loss, and each group's learning rate wherever it changes.
    trend: Trend
    rates: Series
    is_thinned: bool

    def __getitem__(self, measure: str) -> Series:
        return self._in_order[measure]

    @cached_property
    def _in_order(self) -> dict[str, Series]:
        return {
            measure: series.rows(sorted(series.paths, key=self.position))
            for measure, series in self.measured.items()
        }

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {path: at for at, path in enumerate(self.facts.layers)}

    def position(self, path: str) -> tuple[int, int]:
        """A key for the order of execution. A parameter goes by the nearest module that ran."""
        module = path
        while module and module not in self._positions:
            module = owner_of(module)
        return self._positions.get(module, -1), self._declared.get(path, -1)

    @cached_property
    def _declared(self) -> dict[str, int]:
        return {path: at for at, path in enumerate(self.facts.weights)}

    @property
    def has_rivals(self) -> bool:
        """Whether optimizers take turns, as in a GAN."""
        return bool(self.losses.paths[1:]) or self.facts.loop.moving_target == HAS_A_RIVAL

    @property
    def heading(self) -> str:
        """Of several models, the class of the first would say little."""
        models = self.facts.models
        return name_list(models) if models[1:] else self.facts.title

    def name(self, path: str) -> str:
        return self.full_path(path) or self.facts.title

    def full_path(self, path: str) -> str:
        """Of several models, only the later ones have their name in their paths."""
        first, *others = self.facts.models or ("",)
        is_of_the_first = others and path.partition(".")[0] not in others
        return f"{first}.{path}".removesuffix(".") if is_of_the_first else path

    def words_for(self, path: str) -> str:
        """A layer or a parameter, as a message names it."""
        layer = self.facts.layers.get(path)
        is_weight = path in self.facts.weights
        words = f"`{path}`" if is_weight else layer_words(path, layer.kind if layer else "")
        if self.full_path(path) != path:
            first = self.facts.models[0]
            return f"{words} of `{first}`" if path else f"the model `{first}`"
        return words


class History:
    def __init__(self, title: str, every: int) -> None:
        self.facts = RunFacts(title, every)
        # A step may end on the thread of a backward pass.
        self.lock = threading.RLock()
        self._measures = {measure: Timeline() for measure in TITLES}
        self._losses = Timeline()
        self._means = Means()
        self._rates = Timeline()

    def add_sample(self, step: int, sample: Sample) -> None:
        self.facts.samples += 1
        for measure, timeline in self._measures.items():
            timeline.append(step, sample.get(measure, {}))
        columns = columns_for(max(each.width for each in self._measures.values()) * 3)
        for timeline in self._measures.values():
            timeline.thin_to(columns)

    def add_loss(self, step: int, loss: float, name: str = "") -> None:
        if loss == math.inf and self.facts.first_nonfinite_loss is None:
            self.facts.first_nonfinite_loss = step
        if not name and loss != math.inf:
            if self.facts.first_loss is None:
                self.facts.first_loss = loss
            self._means.append(step, loss)
            self.facts.loop.note_total(step, loss)
        self._losses.append(step, {name: loss})
        self._losses.thin_to(columns_for(1))

    def add_rates(self, step: int, rates: Mapping[str, float]) -> None:
        self._rates.append(step, rates)
        self._rates.thin_to(columns_for(self._rates.width))

    def add_scale(self, step: int, scale: float, *, is_skipped: bool) -> None:
        skips = self.facts.skips
        is_running_on = skips and skips.since + skips.steps == step
        if skips and skips.scale <= 1 and not (is_skipped and is_running_on):
            return
        if not is_skipped:
            self.facts.skips = None
        elif skips and is_running_on:
            self.facts.skips = Skips(skips.since, skips.steps + 1, scale)
        else:
            self.facts.skips = Skips(step, 1, scale)

    def recording(self) -> Recording:
        with self.lock:
            facts = self.facts
            return Recording(
                replace(
                    facts,
                    layers=dict(facts.layers),
                    weights=dict(facts.weights),
                    loss_parts=dict(facts.loss_parts),
                    loop=facts.loop.copy(),
                    coverage=deepcopy(facts.coverage),
                ),
                {measure: each.series() for measure, each in self._measures.items()},
                self._losses.series(),
                self._means.trend(),
                self._rates.series(),
                self._measures["rms"].is_thinned,
            )
