"""Opens the files that hold a model's external data."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vkengine.core.errors import ModelError
from vkengine.core.mapped_files import MappedFile, file_behind
from vkengine.onnx.loading import embedded

# What is copied at once cannot change later. This much of a model takes a few milliseconds.
_MOST_COPIED_BYTES = 8 << 20
# Smaller tensors are always copied, since converters read many of them on the host.
_SMALLEST_MAPPED_BYTES = 16 << 10


class DataFiles:
    """The external data of the model at `path`, whose own bytes are `encoded`."""

    def __init__(self, path: Path | None, encoded: bytes) -> None:
        self._path = path
        self._contents = {embedded.LOCATION: np.frombuffer(encoded, np.uint8)}
        self._copied_bytes = 0

    def part(
        self, tensor: str, location: str, start: int, length: int | None, lazily: bool
    ) -> NDArray[np.uint8]:
        """A tensor's bytes, by default to the file's end. Only `lazily` may they stay mapped."""
        if location not in self._contents:
            self._contents[location] = self._open(location)
        content = self._contents[location]
        length = len(content) - start if length is None else length
        if not 0 <= start <= start + length <= len(content):
            raise ModelError(
                f"external data file {location!r:.200} is too short: it has {len(content):,} "
                f"bytes, and tensor {tensor!r:.200} takes {length:,} from offset {start:,}."
            )
        part = content[start : start + length]
        return part if lazily and length >= _SMALLEST_MAPPED_BYTES else _off_the_file(part)

    def _open(self, location: str) -> NDArray[np.uint8]:
        if self._path is None:
            raise ModelError(
                f"the model keeps weights in the external data file {location!r:.200}; "
                "open it by its path, so that this can be found."
            )
        try:
            path = _find(self._path, location)
            content = MappedFile(path).map() if path.stat().st_size else np.empty(0, np.uint8)
        except (OSError, ValueError, RuntimeError) as error:
            raise ModelError(f"cannot read external data file {location!r:.200}: {error}") from None
        if len(content) > max(_MOST_COPIED_BYTES - self._copied_bytes, _SMALLEST_MAPPED_BYTES):
            return content
        self._copied_bytes += len(content)
        return _off_the_file(content)


def _off_the_file(data: NDArray[np.uint8]) -> NDArray[np.uint8]:
    if (file := file_behind(data)) is None:
        return data
    copy = np.empty_like(data)
    file.copy(copy, data)
    copy.flags.writeable = False
    return copy


def _find(model: Path, location: str) -> Path:
    """The file at `location` from the model's folder, or else from that of a file it links to.

    It may itself be a link among those folders, as in Hugging Face's cache, but not out of them.
    """
    folders = list(_folders(model))
    for folder in folders:
        target = (folder / location).resolve()
        if Path(location).is_absolute() or not any(map(target.is_relative_to, folders)):
            raise ModelError(f"external data path {location!r:.200} leaves the model's folder.")
        if target.is_file():
            return target
    raise ModelError(f"external data file {location!r:.200} is missing.")


def _folders(path: Path) -> Iterator[Path]:
    yield path.parent.resolve()
    if path.is_symlink():
        yield from _folders(path.parent / path.readlink())
