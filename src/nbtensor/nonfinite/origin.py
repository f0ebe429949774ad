"""Where a NaN or an infinity was born, and the finding that says so."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from nbtensor.core.coverage import Coverage, Moment
from nbtensor.core.finding_kinds.kind import capitalized
from nbtensor.core.finding_kinds.watches import Nonfinite
from nbtensor.core.privacy import terminal_text
from nbtensor.core.summary import Finding, Index

if TYPE_CHECKING:
    import torch

    from nbtensor.nonfinite.operands import Operand
    from nbtensor.nonfinite.reasons import Reason
    from nbtensor.nonfinite.samples import Batch, Sample
    from nbtensor.runtime.listeners import Phase, Place
    from nbtensor.sources.values import Array

_STAGES = {"forward": "forward pass", "backward": "backward pass", "optimizer": "optimizer"}
_LONGEST_LINE = 160
# In place of an operator, for what none of them wrote.
KERNEL = "a custom kernel"


@dataclass(frozen=True)
class Origin:
    """Where the first non-finite value that did harm was born."""

    operator: str
    phase: Phase | Literal["input"]
    step: int
    module: str | None
    filename: str | None
    line: int | None
    # The text of that line.
    source: str
    # The first non-finite value in the operator's result; for an input, in the input.
    index: Index | None
    # What happened, and on a line of its own what to try.
    message: str
    # The operators that it then went through, and the numbered lines of its statement.
    chain: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    # The position in the batch of the sample that has that value, if the shapes show it.
    sample: int | None = None

    @property
    def spread(self) -> str:
        return f"It spread through {' → '.join(self.chain)}." if self.chain else ""

    def __str__(self) -> str:
        return terminal_text("\n".join([self.message, *self.context, self.spread]).rstrip("\n"))


class Held(NamedTuple):
    """A value that was there before any operator of the block wrote to its tensor."""

    # A weight or a buffer in words, or else the role of an argument.
    holder: str
    value: str
    in_model: bool


@dataclass(frozen=True)
class Trail:
    """How a storage came by its non-finite values."""

    number: int
    place: Place
    index: Index
    source: Reason | Held
    is_on_purpose: bool = False
    # Born of a loss scaler's factor, in a step that it will skip.
    is_scaled: bool = False
    chain: tuple[str, ...] = ()
    # What the storage holds now: "NaN", "inf" or "-inf"; and whether that is a single number.
    value: str = ""
    is_scalar: bool = False
    # What it was at its birth, since an infinity may have turned into NaN.
    born_as: str = ""
    # Whether it has since been added up into one number, which no mask is meant for.
    is_summed: bool = False
    operands: tuple[Operand, ...] = ()
    # The operator whose operands those are.
    operator: str = ""
    # Along the first axis of where it was born, if that may be the batch; and the batch then.
    bad_rows: Array | None = field(default=None, compare=False)
    batch: Batch | None = None
    # How many values were born with it, at other indices.
    siblings: int = 0
    # For one that no scale cures: the loss scale at its birth, and which values of the tensor
    # descend from it. The others may be routine overflows.
    loss_scale: float | None = None
    descendants: torch.Tensor | None = field(default=None, compare=False)

    def place_of_finding(self) -> dict[str, Any]:
        site = self.place.site
        return {
            "index": self.index,
            "path": self.place.module,
            "filename": site.filename if site else None,
            "line": site.line if site else None,
        }


def _operator_words(place: Place) -> str:
    if place.operator == KERNEL:
        return KERNEL
    return f"the derivative of `{place.operator}`" if place.is_derivative else f"`{place.operator}`"


def place_words(place: Place) -> str:
    """Such as "`sqrt` (model.py:12, in layer `norm`)"."""
    within = place.module and f"in layer `{place.module}`"
    if place.phase == "optimizer":
        within = "in the optimizer"
    details = ", ".join(str(each) for each in (place.site, within) if each)
    return f"{_operator_words(place)} ({details})" if details else _operator_words(place)


@dataclass(frozen=True)
class Harm:
    """A non-finite value that has reached something that matters."""

    trail: Trail
    # Such as "the loss".
    harmed: str
    moment: Moment
    # The origin's lines of source by their numbers, as they were then.
    statement: dict[int, str]
    sample: Sample | None = None
    # Whether it went from the forward pass to a gradient, and left the loss finite.
    bypassed_loss: bool = False

    def finding(self, coverage: Coverage) -> Finding:
        trail = self.trail
        sample = self.sample
        moment = max(self.moment, trail.place.moment)
        step = coverage.step_of(moment)
        # Validation, accumulation and a GAN call the model more often than they update it.
        has_other_count = coverage.model_calls and moment.calls > step
        evidence = {
            **trail.place_of_finding(),
            "step": coverage.step_of(trail.place.moment),
            "harm_step": step,
            "call": moment.calls + 1 if has_other_count else None,
            "value": trail.value,
            "harmed": self.harmed,
            "operator": _operator_words(trail.place),
            "place": place_words(trail.place),
            "sample": sample.number if sample else None,
            "batch_size": sample.batch_size if sample else None,
            "other_samples": (sample.others or None) if sample else None,
            "loss_scale": trail.loss_scale,
            "bypassed": "the loss" if self.bypassed_loss else None,
        }
        source = trail.source
        if not isinstance(source, Held):
            stage = _STAGES[trail.place.phase]
            born_as = trail.born_as or trail.value
            return Nonfinite.born(
                reason=str(source),
                advice=source.cause.remedy,
                stage=stage,
                siblings=trail.siblings or None,
                born_as=born_as,
                other_value=born_as if trail.value == "NaN" != born_as else None,
                summed="a sum" if trail.is_on_purpose and trail.is_summed else None,
                **evidence,
            )
        evidence |= {"first": source.value, "at": trail.index or None}
        if source.in_model:
            wording = Nonfinite.from_an_update if coverage.replayed_step else Nonfinite.in_the_model
            return wording(holder=capitalized(source.holder), **evidence)
        return Nonfinite.in_an_input(holder=source.holder, **evidence)

    def origin(self, coverage: Coverage) -> Origin:
        finding = self.finding(coverage)
        place = self.trail.place
        context = (
            f"{'>' if number == finding.line else ' '} {number:4}  {text}"[:_LONGEST_LINE].rstrip()
            for number, text in self.statement.items()
        )
        return Origin(
            operator=place.operator,
            phase="input" if isinstance(self.trail.source, Held) else place.phase,
            step=coverage.step_of(place.moment),
            module=place.module,
            filename=finding.filename,
            line=finding.line,
            source=self.statement.get(finding.line or 0, "").strip(),
            index=self.trail.index,
            message=f"{finding.message}\n{finding.remedy}".rstrip(),
            chain=self.trail.chain,
            context=tuple(context),
            sample=self.sample.number if self.sample else None,
        )
