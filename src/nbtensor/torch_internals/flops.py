"""torch's counter of FLOPs, with the fused kernels that it has no formula for."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count


def _recurrent(x: torch.Size, weights: list[torch.Size], *_: Any, **__: Any) -> int:
    """Each position is multiplied by each matrix once."""
    return 2 * math.prod(x[:-1]) * sum(each.numel() for each in weights if len(each) == 2)


def _recurrent_layer(x: torch.Size, *shapes: Any, **_: Any) -> int:
    return _recurrent(x, list(shapes[:2]))


def _attention(query: torch.Size, key: torch.Size, value: torch.Size, *_: Any, **__: Any) -> int:
    # Several heads of the query may share one of the key.
    key_shape, value_shape = ((*query[:2], *each[2:]) for each in (key, value))
    return int(sdpa_flop_count(query, key_shape, value_shape))


def _grouped_product(a: torch.Size, b: torch.Size, *_: Any, **__: Any) -> int:
    """Each row is multiplied by the matrix of one group, as a token is by its expert's."""
    return 2 * (math.prod(a) * b[-1] if len(b) > 2 else math.prod(a[-2:]) * b[-1])


def flop_counter() -> FlopCounterMode:
    aten = torch.ops.aten
    formulas: dict[Any, Any] = {
        aten._cudnn_rnn: _recurrent,
        aten.mkldnn_rnn_layer: _recurrent_layer,
        aten._scaled_dot_product_flash_attention_for_cpu: _attention,
    }
    if hasattr(aten, "_grouped_mm"):
        formulas[aten._grouped_mm] = _grouped_product
    return FlopCounterMode(display=False, custom_mapping=formulas)
