"""The few things that the core asks of outer layers. nbtensor/__init__.py provides them."""

from collections.abc import Callable
from typing import Any

summary_text: Callable[[Any], str]
summary_html: Callable[[Any], str]
# Raises unless matplotlib has a colour map of that name.
check_colormap: Callable[[str], object]


# Replaces torch's repr of a tensor, or puts it back.
lead_reprs: Callable[[bool], None]
