"""Reads arrays without running any code, and writes files whole or not at all."""

import errno
import os
import shutil
import sys
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from vkengine.core.errors import InputError

ARRAY_SUFFIXES = (".npy", ".npz")


def read_arrays(path: Path) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """The array of an .npy file, or those of an .npz file by name."""
    with path.open("rb") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            return {name: np.asarray(loaded[name]) for name in loaded}
        except Exception as error:  # A damaged file can fail in zipfile, zlib, ast or tokenize.
            cause = "it holds Python objects or is not a NumPy file, and is never unpickled"
            raise InputError(
                f"cannot read {path}: {cause if 'pickle' in str(error) else error}."
            ) from None


def check_array_target(path: Path) -> None:
    """Lets a command fail before its work, not after."""
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        raise InputError(
            f"{path} must end in .npz, or in .npy for a single output, or be a picture."
        )


def write_arrays(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    is_archive = path.suffix.lower() == ".npz"
    if not is_archive and len(arrays) != 1:
        raise InputError(f"{path} can hold only one of the outputs {list(arrays)}; use .npz.")
    with replacing(path) as file:
        if not is_archive:
            np.save(file, next(iter(arrays.values())))
            return
        with zipfile.ZipFile(file, "w") as archive:  # `np.savez` reserves names such as "file".
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def check_not_overwritten(sources: Iterable[Path], targets: Iterable[Path]) -> None:
    """Refuses to write to a file that is being read, under whatever name or link."""
    by_identity = {_identity(path): path for path in sources if path.exists()}
    for target in targets:
        if target.exists() and (source := by_identity.get(_identity(target))):
            raise InputError(f"that would overwrite {source}; choose another name for the output.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete, with its owner and permissions."""
    if path.exists() and not path.is_file():  # A device or a pipe is written, not replaced.
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()  # A symbolic link stays one.
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".vkengine-{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                _take_over_access(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def _take_over_access(old: Path, new: Path) -> None:
    """Done while `new` is still empty, so that private content is never open to others."""
    if not os.access(old, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is write-protected")
    if sys.platform != "win32":
        with suppress(OSError):  # Members may set the group, but only root the owner.
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)
    with suppress(PermissionError):  # FAT and some network shares have no permissions.
        shutil.copystat(old, new)
