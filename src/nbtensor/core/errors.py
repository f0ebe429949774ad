"""The errors that nbtensor raises."""

GIT_LFS = b"version https://git-lfs"
GIT_LFS_ADVICE = "this is a Git LFS pointer; run `git lfs pull` for the file itself"


class NbtensorError(Exception):
    """The base of the errors for bad files, bad LoD and exceeded limits."""


class LodError(NbtensorError, ValueError):
    """Offsets or lengths break a rule."""


class DataGoneError(NbtensorError):
    """The memory behind a view has been freed."""


class UnreadableFileError(DataGoneError):
    """A file has changed since it was opened, or turns out to be damaged."""


class BadRequestError(NbtensorError):
    """A front end asked for something malformed or oversized."""
