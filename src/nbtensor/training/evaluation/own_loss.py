"""Finds the labels of a cross entropy that a model computes by itself, by reproducing that loss."""

from __future__ import annotations

from collections.abc import Iterator

import torch

IGNORED = -100
_VALUES_AT_A_TIME = 2**22
# The sum is taken in another order, and perhaps in 16 bits.
_TOLERANCE = {torch.float32: 1e-4, torch.float64: 1e-4}
_TOLERANCE_OF_16_BITS = 1e-2


def _candidates(given: list[torch.Tensor], rows: torch.Tensor) -> Iterator[torch.Tensor]:
    """A language model shifts its labels, so that each position predicts the next."""
    for x in given:
        if x.dtype == torch.int64 and x.numel() == len(rows):
            yield x.flatten().to(rows.device)
            if x.ndim == 2:
                shifted = torch.nn.functional.pad(x[:, 1:], (0, 1), value=IGNORED)
                yield shifted.flatten().to(rows.device)


def predictions_and_labels(
    given: list[torch.Tensor], returned: list[torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor] | None:
    """Of one call of a model that returns a loss and its logits. Padding has a label below 0."""
    floats = [x for x in returned if x.is_floating_point() and x.numel()]
    loss = next((x for x in floats if not x.ndim), None)
    logits = next((x for x in floats if x.ndim > 1), None)
    if loss is None or logits is None or not logits.is_contiguous():
        return None
    classes = logits.shape[-1]
    rows = logits.view(-1, classes)
    if not (candidates := [*_candidates(given, rows)]):
        return None
    parts = rows.split(max(1, _VALUES_AT_A_TIME // classes))
    totals = torch.cat([each.float().logsumexp(1) for each in parts])

    def error(labels: torch.Tensor) -> float:
        losses = totals - rows.gather(1, labels.clamp(0, classes - 1)[:, None])[:, 0]
        # A trainer may divide by the number of labels before their shift.
        counts = torch.stack([(each >= 0).sum() for each in candidates])
        means = losses[labels >= 0].sum() / counts
        return float((means / float(loss) - 1).abs().nan_to_num(1).min())

    least, at = min((error(each), at) for at, each in enumerate(candidates))
    is_reproduced = least < _TOLERANCE.get(logits.dtype, _TOLERANCE_OF_16_BITS)
    return (rows.argmax(1), candidates[at]) if is_reproduced else None
