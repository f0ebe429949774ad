"""Opens a file or a folder. A file's first bytes say what it is, whatever it is called."""

from __future__ import annotations

import errno
import json
import zipfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from nbtensor.core.atomic_write import GIT_LFS, GIT_LFS_ADVICE, AnyPath
from nbtensor.core.errors import NbtensorError
from nbtensor.core.numbers import clip, natural_order
from nbtensor.files import megengine, numpy_files
from nbtensor.files.mapping import Contents
from nbtensor.files.safetensors_files import read_safetensors
from nbtensor.files.torch_files import read_checkpoint

_FORMATS = ".npy, .npz, .safetensors, a torch checkpoint or a MegEngine dump"
_SUFFIXES = {".npy", ".npz", ".safetensors", ".pt", ".pth", ".ckpt", ".bin"}
_MOST_INDEX_BYTES = 2**28


def read(path: AnyPath) -> Contents:
    file = Path(path).expanduser()
    return _explained(_read_folder if file.is_dir() else _read_file, file)


def _explained(reader: Callable[[Path], Contents], file: Path) -> Contents:
    try:
        return reader(file)
    except NbtensorError as error:
        raise NbtensorError(f"{file}: {error}") from error.__cause__
    except OSError as error:
        advice = (
            "; each mapped file stays open, so raise `ulimit -n`"
            if error.errno == errno.EMFILE
            else ""
        )
        raise NbtensorError(f"{file}: {error.strerror or error}{advice}") from error
    except MemoryError as error:
        raise NbtensorError(f"{file}: there is not enough memory to open it") from error
    except Exception as error:
        # The formats' libraries raise nearly anything for a damaged file.
        cause = clip(" ".join(str(error).split()), 200) or type(error).__name__
        raise NbtensorError(f"{file}: the file is truncated or damaged ({cause})") from error


def _start(file: Path) -> bytes:
    if file.exists() and not file.is_file():
        raise NbtensorError("this is not a regular file")
    with file.open("rb") as stream:
        return stream.read(64)


def _read_file(file: Path, *, is_shard: bool = False) -> Contents:
    start, suffix = _start(file), file.suffix.lower()
    if not start:
        raise NbtensorError("the file is empty")
    if GIT_LFS in start:
        raise NbtensorError(GIT_LFS_ADVICE)
    if start.startswith(b"\x93NUMPY"):
        return numpy_files.read_npy(file)
    if megengine.looks_like_dump(start) and not start.startswith(b"PK\x03\x04"):
        return megengine.read_dump(file)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _read_zip(file)
    if suffix == ".json" and not is_shard:
        return _read_sharded(file)
    if start[8:9] == b"{" and (suffix == ".safetensors" or b"\0" in start[:8]):
        return read_safetensors(file)
    if start.startswith(b"\x80") and suffix in (".npy", ".npz"):
        raise NbtensorError("this is a pickle, and loading that could run code")
    if start.startswith(b"\x80") and start[1:2] in b"\2\3\4\5":
        return read_checkpoint(file, is_zip=False)
    if start.lstrip().startswith(b"<"):
        raise NbtensorError("this is a web page, as a failed download leaves")
    if start.startswith(b"\x1f\x8b"):
        raise NbtensorError("this is compressed with gzip; unpack it first")
    raise NbtensorError(f"the file is {'truncated, or ' if len(start) < 12 else ''}not {_FORMATS}")


def _read_zip(file: Path) -> Contents:
    with zipfile.ZipFile(file) as archive:
        names = {name.partition("/")[2] for name in archive.namelist()}
    if "constants.pkl" in names:
        raise NbtensorError("this is a TorchScript program, and loading that could run code")
    return read_checkpoint(file, is_zip=True) if "data.pkl" in names else numpy_files.read_npz(file)


def _read_sharded(index: Path) -> Contents:
    listed = index.stat().st_size <= _MOST_INDEX_BYTES and json.loads(index.read_bytes())
    shard_of = listed.get("weight_map") if isinstance(listed, dict) else None
    if not isinstance(shard_of, dict):
        raise NbtensorError("this JSON is no checkpoint's index: it has no weight_map")
    shards = {}
    for name in dict.fromkeys(shard_of.values()):
        # Not resolved: a hub's cache is made of links.
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise NbtensorError(f"it names a shard outside its folder, {clip(name, 120)}")
        shards[name] = _explained(partial(_read_file, is_shard=True), index.parent / name)
    arrays = {}
    for key in sorted(shard_of, key=natural_order):
        if key not in shards[shard_of[key]].root:
            raise NbtensorError(f"it lists {clip(key, 120)}, which {shard_of[key]} does not hold")
        arrays[key] = shards[shard_of[key]].root[key]
    for shard in shards.values():
        arrays |= {key: array for key, array in shard.root.items() if key not in arrays}
    return Contents(arrays, sum(shard.resident_bytes for shard in shards.values()))


def _may_be_dump(file: Path) -> bool:
    """Text such as a LICENSE is none; a dump that went wrong must be heard of."""
    start = _start(file)
    if file.suffix:
        return file.suffix.lower() in _SUFFIXES or megengine.looks_like_dump(start)
    return not start or b"\0" in start or GIT_LFS in start


def _read_folder(folder: Path) -> Contents:
    files = [each for each in folder.iterdir() if not (each.is_dir() or each.name[0] == ".")]
    # MegEngine numbers its files in hexadecimal, at a fixed width.
    files.sort(key=lambda each: natural_order(each.name) if each.suffix else each.name)

    def ending(text: str) -> list[Path]:
        return [each for each in files if each.name.lower().endswith(text)]

    # A model's folder often has the same weights in several formats, and pickled arguments.
    indices = ending(".safetensors.index.json") or (
        [] if ending(".safetensors") else ending(".index.json")
    )
    chosen = indices or ending(".safetensors") or ending("pytorch_model.bin")
    chosen = chosen or [each for each in files if _may_be_dump(each)]
    if not chosen:
        raise NbtensorError(f"this folder has no {_FORMATS.replace(' a ', ' ')}")
    return _merged({file: _explained(_read_file, file) for file in chosen})


def _merged(parts: dict[Path, Contents]) -> Contents:
    """Arrays keep their names if no two share one, and are otherwise named after their files."""
    roots = {
        file: part.root if isinstance(part.root, dict) else {file.stem: part.root}
        for file, part in parts.items()
    }
    uses = Counter(name for root in roots.values() for name in root)
    arrays = {}
    for file, root in roots.items():
        for name, array in root.items():
            if variable := megengine.variable_name(str(name)):
                arrays[f"{file.name} {variable}"] = array
            elif uses[name] > 1:
                arrays[file.name + (f".{name}" if name != file.stem else "")] = array
            else:
                arrays[name] = array
    return Contents(arrays, sum(part.resident_bytes for part in parts.values()))
