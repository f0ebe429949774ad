"""All that a watch has learnt from the operators, and its report. It holds nothing of the model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from nbtensor.core.coverage import Coverage
from nbtensor.core.finding_kinds.kind import capitalized
from nbtensor.core.finding_kinds.watches import AbsorbedOverflow
from nbtensor.core.numbers import plural
from nbtensor.core.report import Gap, Report
from nbtensor.core.summary import Finding
from nbtensor.nonfinite.origin import Harm, Held, Origin, Trail, place_words
from nbtensor.nonfinite.records import RecordLog
from nbtensor.nonfinite.risks import harmless_culprit, risks

if TYPE_CHECKING:
    from nbtensor.runtime.listeners import Place


class Absorbed(NamedTuple):
    """An overflow that a division turned into 0."""

    trail: Trail
    division: Place

    def finding(self, coverage: Coverage) -> Finding:
        trail = self.trail
        assert not isinstance(trail.source, Held)
        return AbsorbedOverflow.found(
            **trail.place_of_finding(),
            step=coverage.step_of(trail.place.moment),
            division=capitalized(place_words(self.division)),
            place=place_words(trail.place),
            reason=str(trail.source),
            advice=trail.source.cause.remedy,
        )


@dataclass
class Outcome:
    coverage: Coverage = field(default_factory=Coverage)
    harm: Harm | None = None
    absorbed: Absorbed | None = None
    # How many tensors got infinities that the program wrote, and how many got values that nobody
    # wanted.
    on_purpose: int = 0
    by_accident: int = 0
    last_accident: str | None = None
    # The steps in which a loss scaler found an overflow, and the last such overflow.
    skipped_steps: int = 0
    last_skip: Trail | None = None
    # Of the latest run of skipped steps, the first overflow at each place.
    first_skips: dict[object, Trail] = field(default_factory=dict)
    # By kind, how many results could not be checked.
    unchecked: Counter[str] = field(default_factory=Counter)

    @property
    def origin(self) -> Origin | None:
        return self.harm.origin(self.coverage) if self.harm else None

    def steps_of_origins(self) -> list[int]:
        """The step of the origin; with none, those that may yet turn out to have it."""
        trails = [self.harm.trail] if self.harm else self.first_skips.values()
        return [self.coverage.step_of(each.place.moment) for each in trails]

    def report(self, log: RecordLog | None) -> Report:
        """``log`` has the records of the layers, if the watch was given a model."""
        findings = [each.finding(self.coverage) for each in (self.harm, self.absorbed) if each]
        if log and log.culprit and not self.harm:
            findings.append(harmless_culprit(log.culprit))
        if log:
            findings += risks([line.record for line in log.lines()])
        gaps = (*self.coverage.gaps(needs_operators=True), *self._gaps(log))
        return Report(tuple(findings), gaps, self._all_clear())

    def _gaps(self, log: RecordLog | None) -> Iterator[Gap]:
        coverage = self.coverage
        if log and coverage.has_begun and not coverage.model_calls:
            yield Gap("The model was not called in the block.")
        if self.unchecked:
            results = plural(self.unchecked.total(), "result")
            yield Gap(f"{results} could not be read: {', '.join(self.unchecked)}.")
        if self.skipped_steps >= coverage.updates > 0:
            yield Gap("The loss scaler skipped every step, so no weight was updated.")
        if log and log.dropped:
            sentence = f"{plural(log.dropped, 'record')} went past the limit of a step."
            yield Gap(sentence, withholds_all_clear=False)
        if log and log.uncopied:
            sentence = (
                f"{plural(log.uncopied, 'tensor')} did not fit in the copies: raise keep_bytes."
            )
            yield Gap(sentence, withholds_all_clear=False)

    def _all_clear(self) -> str:
        coverage = self.coverage
        passes = plural(coverage.backward_passes, "backward pass", "backward passes")
        updates = coverage.updates - self.skipped_steps
        return (
            f"No NaN or infinity did harm in {plural(coverage.operators, 'operator')}, "
            f"{passes if coverage.backward_passes else 'with no backward pass'} "
            f"and {plural(updates, 'update') if updates > 0 else 'no update'}"
        )

    def harmless(self) -> Iterator[str]:
        """Sentences on the non-finite values that did no harm."""
        if self.on_purpose:
            yield (
                f"The program itself wrote infinities to {plural(self.on_purpose, 'tensor')}, "
                "which is normal for a mask, or for the first value of a best score."
            )
        if self.by_accident:
            which = "The last" if self.by_accident > 1 else "It"
            yield (
                f"{plural(self.by_accident, 'result')} had a NaN or an infinity that reached no "
                f"loss, output or weight in this block. {which} began in {self.last_accident}."
            )
        if trail := self.last_skip:
            reason = "" if isinstance(trail.source, Held) else f": {trail.source}"
            yield (
                f"The loss scaler skipped {plural(self.skipped_steps, 'step')}. The last time, "
                f"the cause was {place_words(trail.place)}{reason or '.'}"
            )
