"""What kind of front end is listening, if any."""

from __future__ import annotations

import sys
from typing import Any

from nbtensor.core.options import options


def shell() -> Any:
    """The running IPython shell, or None. It never imports IPython."""
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def shows_html() -> bool:
    current = shell()
    return current is not None and "text/html" in current.display_formatter.active_types


def transport() -> str:
    """``hub``, ``widget``, or ``none`` where nobody could use a live view."""
    kernel = getattr(shell(), "kernel", None)
    if kernel is None:
        return "none"
    if options.transport != "auto":
        return options.transport
    # A headless run (nbclient, papermill) is told by its refusal of input.
    return "hub" if getattr(kernel, "_allow_stdin", True) else "none"
