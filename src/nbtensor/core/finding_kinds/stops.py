"""What a track says when it stops a run."""

from __future__ import annotations

from nbtensor.core.numbers import format_bytes

# Stands where the path of a weight would, and is no valid path.
LOSS = "the loss."
NOT_REPRODUCED = (
    "A replay of that step did not reproduce it, so it came from an earlier pass, from another "
    "rank, or from a kernel that does not repeat itself."
)
LOSS_UNSEEN = "A replay could not reach the loss, which is computed outside the model."
NOT_RECORDED = (
    "That step could not be replayed, since the model is compiled or its call was not seen."
)
NEEDS_OTHER_RANKS = "That step was not replayed, since the model would need the other ranks for it."


def too_large(most_bytes: int, most_calls: int) -> str:
    limits = f"{format_bytes(most_bytes)} of inputs or {most_calls:,} calls"
    return f"That step was not replayed, since it has more than {limits}."


def spoilt_by_a_closure(weight: str) -> str:
    return (
        f"The optimizer has made `{weight}` NaN or infinite between two calls of its closure. "
        'Lower the learning rate, or give L-BFGS `line_search_fn="strong_wolfe"`.'
    )


def message(subject: str, step: int, passes: int, origin: str | None, obstacle: str | None) -> str:
    """The text of the error: the origin, or else why there is none and what to do."""
    batch = f", after {passes:,} of its batches" if passes > 1 else ""
    stopped = f"{subject} is NaN or infinite at step {step:,}{batch}, so the run was stopped."
    if origin:
        return f"{stopped} A replay of that step found the origin.\n{origin}"
    return f"{stopped} {obstacle} Watch the steps that follow, with nbtensor.watch(stop=True)."
