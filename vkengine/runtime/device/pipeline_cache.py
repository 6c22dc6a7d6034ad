"""The driver's compiled pipelines, kept on disk between runs. Losing the file costs only time."""

import contextlib
import hashlib
import os
from pathlib import Path

from vkengine import toolchain
from vkengine.runtime.device.api import vk
from vkengine.runtime.device.capabilities import Adapter
from vkengine.runtime.device.objects import Objects

_DIGEST_BYTES = 32
_LARGEST_FILE = 128 << 20  # Beyond this, reading costs more than it saves: start afresh.


class PipelineCache:
    def __init__(self, objects: Objects, adapter: Adapter) -> None:
        self._device = objects.device
        driver = bytes(adapter.properties.pipelineCacheUUID).hex()
        self._path = toolchain.cache_dir() / "pipelines" / f"{driver}.bin"
        stored = _read(self._path)
        info = vk.VkPipelineCacheCreateInfo()
        info.initialDataSize = self._saved_bytes = len(stored)
        info.pInitialData = vk.ffi.from_buffer(stored)
        self.handle = objects.create("PipelineCache", info)

    def save(self) -> None:
        size = vk.ffi.new("size_t*")
        vk.vkGetPipelineCacheData(self._device, self.handle, size, vk.ffi.NULL)
        if size[0] <= self._saved_bytes:
            return
        data = vk.ffi.new("char[]", size[0])
        if vk.vkGetPipelineCacheData(self._device, self.handle, size, data) == vk.VK_SUCCESS:
            self._saved_bytes = size[0]
            _write(self._path, vk.ffi.buffer(data, size[0])[:])


def _read(path: Path) -> bytes:
    """The stored data if it is whole. Drivers crash on damaged data, hence the checksum."""
    try:
        content = path.read_bytes() if path.stat().st_size <= _LARGEST_FILE else b""
    except OSError:
        return b""
    digest, data = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return data if hashlib.sha256(data).digest() == digest else b""


def _write(path: Path, data: bytes) -> None:
    partial = path.with_suffix(f".{os.getpid()}.partial")
    with contextlib.suppress(OSError):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(hashlib.sha256(data).digest() + data)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
