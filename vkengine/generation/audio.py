"""Reads recordings a little at a time, as one channel at 16 kHz."""

import logging
import os
from collections.abc import Callable, Generator, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vkengine.core import dtypes
from vkengine.core.errors import InputError, InputTypeError
from vkengine.generation.extras import require

Audio: TypeAlias = str | os.PathLike[str] | ArrayLike
Samples: TypeAlias = NDArray[np.float32]

_log = logging.getLogger("vkengine")

RATE = 16_000
_CHUNK = 10 * RATE
_MOST_CHANNELS = 8
# Tags in and after a stream make a few packets that are not audio. More than this is damage.
_MOST_SECONDS_LOST = 0.5
# These formats need not state their length, and FFmpeg then estimates it from the file's size.
_ESTIMATED_LENGTHS = {"aac", "mp3"}
_ESTIMATE_REACHED = 0.95
_STREAMED_WAV_BYTES = 0x7FFF_0000


class AudioError(InputError):
    """A recording cannot be read."""


class AudioReader:
    """A position in a file or an array. `report` is told the samples passed and their total."""

    def __init__(self, audio: Audio, report: Callable[[int, int], None] | None = None) -> None:
        self.position = 0
        self._length = 0
        self._report = report
        self._ahead: Samples = np.empty(0, np.float32)
        is_file = isinstance(audio, str | os.PathLike)
        self._chunks = self._of_file(Path(str(audio))) if is_file else self._of_array(audio)

    def peek(self, count: int) -> Samples:
        """The next samples, of which there are fewer only at the end."""
        parts, held = [self._ahead], len(self._ahead)
        while held < count and (chunk := next(self._chunks, None)) is not None:
            if not np.isfinite(chunk).all():
                raise AudioError("the audio has samples that are NaN or infinite.")
            parts.append(chunk)
            held += len(chunk)
        self._ahead = np.concatenate(parts) if len(parts) > 1 else self._ahead
        return self._ahead[:count]

    def skip(self, count: int) -> None:
        """Move past samples that `peek` has returned."""
        self._ahead = self._ahead[count:]
        self.position += count
        if self._report is not None:
            self._report(self.position, max(self._length, self.position + len(self._ahead)))

    def close(self) -> None:
        self._chunks.close()

    def _of_array(self, audio: Any) -> Generator[Samples, None, None]:
        try:
            samples = np.asarray(audio)
        except ValueError:
            samples = np.asarray(None)
        if not dtypes.is_float(samples.dtype) and samples.dtype not in (np.int16, np.int32):
            raise InputTypeError(
                "audio is a path, or an array of 16 kHz samples as floats, int16 or int32; "
                f"this is a {type(audio).__name__} of {samples.dtype}."
            )
        if samples.ndim == 2 and 0 < samples.shape[0] <= min(_MOST_CHANNELS, samples.shape[1]):
            samples = samples.T
        if samples.ndim != 1 and not (samples.ndim == 2 and 0 < samples.shape[1] <= _MOST_CHANNELS):
            raise InputError(
                f"audio of shape {samples.shape} is not samples, or samples by channels."
            )
        scale = 1 if dtypes.is_float(samples.dtype) else -np.iinfo(samples.dtype).min
        self._length = len(samples)
        for start in range(0, len(samples), _CHUNK):
            chunk = samples[start : start + _CHUNK].astype(np.float32, copy=False)
            chunk = chunk if chunk.ndim == 1 else chunk.mean(axis=1)
            yield chunk if scale == 1 else chunk / np.float32(scale)

    def _of_file(self, path: Path) -> Generator[Samples, None, None]:
        av = require("av", "speech", "reading an audio file")
        path = path.expanduser()
        # FFmpeg gets an open file and no protocols, so a playlist cannot send it anywhere else.
        with path.open("rb") as file:
            if not (header := file.peek(8)):
                return
            if _is_cut_wav(header, path):
                _log.warning("%r is cut short, and is read as far as it goes.", str(path))
            try:
                options = {"protocol_whitelist": "none"}
                with av.open(file, "r", options=options, metadata_errors="ignore") as container:
                    yield from _resampled(av, self._frames(av, container))
            except (av.FFmpegError, OSError, _Damage) as error:
                cause = getattr(error, "strerror", None) or error
                raise AudioError(f"cannot read {str(path)!r} as audio: {cause}.") from None

    def _frames(self, av: Any, container: Any) -> Iterator[Any]:
        if not container.streams.audio:
            raise _Damage("it has no audio stream")
        stream = container.streams.audio[0]
        stated = float((stream.duration or 0) * stream.time_base)
        is_exact = stated and container.format.name not in _ESTIMATED_LENGTHS
        if not stated and len(container.streams) == 1:
            stated = (container.duration or 0) / av.time_base
        self._length = int(stated * RATE)
        seconds = lost = 0.0
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                lost += float((packet.duration or 0) * stream.time_base) or _MOST_SECONDS_LOST / 4
                if lost > _MOST_SECONDS_LOST:
                    raise _Damage(f"it is damaged after {seconds:.1f} s") from None
                continue
            for frame in frames:
                seconds += frame.samples / frame.sample_rate
                yield frame
        if lost and not seconds:
            raise _Damage("it is damaged")
        if seconds < stated * (1 if is_exact else _ESTIMATE_REACHED) - _MOST_SECONDS_LOST:
            found = f"damaged or cut short, with {seconds:.1f} s of its {stated:.1f} s"
            if is_exact:
                raise _Damage(f"it is {found}")
            _log.warning("%r may be %s.", container.name, found)


class _Damage(Exception):
    pass


def _is_cut_wav(header: bytes, path: Path) -> bool:
    """FFmpeg does not tell. A file that was written to a pipe states a huge size instead."""
    stated = int.from_bytes(header[4:8], "little")
    return header[:4] == b"RIFF" and 0 < path.stat().st_size < stated < _STREAMED_WAV_BYTES


def _resampled(av: Any, frames: Iterator[Any]) -> Iterator[Samples]:
    """Joined files can change their rate or channels midway, which a resampler cannot."""
    for _, run in groupby(frames, lambda x: (x.sample_rate, x.layout.name, x.format.name)):
        resampler = av.AudioResampler(format="flt", rate=RATE)
        for frame in chain(run, [None]):
            for part in resampler.resample(frame):
                yield part.to_ndarray().reshape(part.samples, -1).mean(axis=1)
