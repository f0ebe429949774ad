"""The ``nbtensor`` logger."""

import logging
import os
import warnings

logger = logging.getLogger("nbtensor")


def configure_from_environment() -> None:
    """Apply NBTENSOR_LOG_LEVEL and NBTENSOR_LOG_FILE. A bad one warns, so import still works."""
    level = os.environ.get("NBTENSOR_LOG_LEVEL", "").strip().upper()
    path = os.environ.get("NBTENSOR_LOG_FILE")
    if not (level or path):
        return
    try:
        logger.setLevel(logging.CRITICAL + 1 if level == "OFF" else level or "WARNING")
    except ValueError:
        warnings.warn(
            f"NBTENSOR_LOG_LEVEL={level} is none of debug, info, warning, error, critical, off",
            stacklevel=2,
        )
    try:
        handler = logging.FileHandler(path, encoding="utf-8") if path else logging.StreamHandler()
    except OSError as error:
        warnings.warn(f"NBTENSOR_LOG_FILE can't be opened: {error}", stacklevel=2)
        return
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logger.addHandler(handler)
