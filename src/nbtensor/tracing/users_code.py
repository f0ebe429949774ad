"""Tells the user's own files from those of installed packages."""

from __future__ import annotations

import os
import re
import site
import sys
import sysconfig
from functools import cache, lru_cache
from pathlib import Path

# How installations look on any machine, for the frames of a snapshot that was made on another.
_INSTALLED = re.compile(r"/(site|dist)-packages/|/lib/python\d[\d.]*t?/|^\w:/.*/Lib/|^<frozen")
_TORCH_SOURCES = re.compile(r"(^|/)torch/(_\w+|nn|autograd|optim|distributed|utils|cuda|amp)[/.]")
# A package that is installed in place, from a checkout, lies in no such folder.
_OFTEN_EDITABLE = ("nbtensor", "torch")
CELL_FILE = re.compile(r"ipykernel_\d+[\\/]\d+\.py$|^<ipython-input")


@cache
def _installations() -> list[Path]:
    folders = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    # On Windows that list has the environment's own folder, which may be the user's project.
    return [Path(folder) for folder in folders if folder != sys.prefix]


@lru_cache(maxsize=4096)
def is_users_file(filename: str) -> bool:
    packages = (getattr(sys.modules.get(name), "__path__", ()) for name in _OFTEN_EDITABLE)
    folders = (*_installations(), *(Path(folder) for path in packages for folder in path))
    path = filename.replace("\\", "/")
    if any(map(Path(filename).is_relative_to, folders)) or _INSTALLED.search(path):
        return False
    # Of another machine's checkout of torch, only the names of its files are known.
    return not _TORCH_SOURCES.search(path) or os.access(filename, os.F_OK)
