"""How much of a running program was seen. It holds numbers and names, and nothing of torch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from nbtensor.core.numbers import name_list
from nbtensor.core.report import Gap


class Moment(NamedTuple):
    """A time in a run, by both counts. Which of them is the step is known only later."""

    # How many updates came before, with those that a loss scaler skipped.
    updates: int
    # How many calls of the model came before this one; with no model, how many backward passes.
    calls: int


@dataclass
class Coverage:
    has_begun: bool = False
    operators: int = 0
    model_calls: int = 0
    backward_passes: int = 0
    # Steps that ended with an update, and those of them that a loss scaler skipped.
    updates: int = 0
    skipped_updates: int = 0
    # Whether steps are counted by updates, which is so from the start of the first one.
    counts_updates: bool = False
    # The class of the error that ended the block.
    ended_by: str | None = None
    # An error of nbtensor's own, after which nothing more was seen.
    failure: str | None = None
    # The same, but for a kernel of the program that has failed an assertion.
    has_lost_the_gpu: bool = False
    # Whether something was captured in a CUDA graph, whose replays run no Python.
    has_captured: bool = False
    missing_parts: list[str] = field(default_factory=list)
    # The classes of modules, and the names of operators that take functions.
    on_other_threads: set[str] = field(default_factory=set)
    higher_order: set[str] = field(default_factory=set)
    compiled_ran_eagerly: bool = False
    compiled_unseen: bool = False
    # The classes of models that an optimizer trained, and that were found too late to follow.
    untracked_models: set[str] = field(default_factory=set)
    # Such models, where the optimizer still has the weights of an earlier one.
    models_left_out: set[str] = field(default_factory=set)
    # Further models whose gradients are made and cleared, and that no optimizer has updated.
    models_never_stepped: set[str] = field(default_factory=set)
    # For a replay: the number of its step in the run, and why it can't stand for that step.
    replayed_step: int = 0
    unfaithful: str | None = None

    @property
    def steps(self) -> int:
        return self.updates or self.model_calls

    def step_of(self, moment: Moment) -> int:
        """A step is an update, skipped ones included. With none, it is a call of the model."""
        if self.replayed_step:
            return self.replayed_step
        return moment.updates if self.counts_updates or moment.updates else moment.calls

    def gaps(self, *, needs_operators: bool) -> Iterator[Gap]:
        """``needs_operators`` says that the result depends on seeing every operator."""
        if not self.has_begun:
            yield Gap("Nothing is recorded until this is used in a `with` statement.")
            return
        if self.missing_parts:
            missing = _listed(self.missing_parts)
            yield Gap(f"Nothing was recorded, because this version of torch lacks {missing}.")
        if self.failure:
            yield Gap(f"Recording stopped early, on an error in nbtensor: {self.failure}")
        if self.has_lost_the_gpu:
            yield Gap("Recording stopped early, since a kernel on the GPU failed an assertion.")
        if self.has_captured:
            unchecked = "operators" if needs_operators else "steps"
            yield Gap(f"The {unchecked} in a CUDA graph were not checked.")
        if self.ended_by:
            yield Gap(f"The code was ended by {self.ended_by}, so the rest of it did not run.")
        if self.unfaithful:
            yield Gap(self.unfaithful)
        if self.models_left_out:
            yield Gap(
                "A later model gets gradients, but the optimizer that steps has none of its "
                f"weights: {_listed(sorted(self.models_left_out))}. Make a new optimizer."
            )
        if self.models_never_stepped:
            yield Gap(
                "Another model gets gradients, but no optimizer has updated it: "
                f"{_listed(sorted(self.models_never_stepped))}. If it should learn, check that an "
                "optimizer has its weights, and steps. If not, freeze it."
            )
        if self.untracked_models:
            models = _listed(sorted(self.untracked_models))
            sentence = f"Another model began to train later, and was not followed: {models}."
            yield Gap(f"{sentence} Put `with nbtensor.track(model):` around each one's training.")
        if self.on_other_threads:
            modules = _listed(sorted(self.on_other_threads))
            yield Gap(f"{modules} ran on another thread, which is not followed.", needs_operators)
        if needs_operators and not (self.operators or self.missing_parts):
            yield Gap("No operator of torch ran in the block.")
        if self.compiled_unseen:
            unseen = "Operators" if needs_operators else "The outputs of layers"
            yield Gap(f"{unseen} inside compiled code were not seen.", needs_operators)
        if self.compiled_ran_eagerly:
            sentence = "Compiled code ran eagerly in the block, so its own kernels were not seen."
            yield Gap(sentence, withholds_all_clear=False)
        if self.higher_order:
            names = _listed(sorted(self.higher_order))
            sentence = f"Only the results of {names} were seen, and not the operators inside."
            yield Gap(sentence, withholds_all_clear=False)


def _listed(names: list[str]) -> str:
    return name_list([f"`{each}`" for each in names])
