"""Whatever is wrong with the cache folder costs only speed."""

import errno
import gc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import vkengine as vke
from runtime_support import intercepted, open_device
from support import assert_same


@pytest.fixture
def folder(monkeypatch, tmp_path):
    vke.default_device()
    monkeypatch.setenv("VKENGINE_CACHE", str(tmp_path))
    return tmp_path / "pipelines"


def bytes_loaded():
    """Opens, uses and closes a device, and returns how much stored data its driver was given."""
    sizes = []

    def note(_, real, arguments):
        sizes.append(arguments[1].initialDataSize)
        return real(*arguments)

    with intercepted(["vkCreatePipelineCache"], note):
        assert_same(vke.asarray([1.0], device=open_device()) + 1, np.float32([2]))
    gc.collect()
    return sizes[0]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + bytes([data[-1] ^ 1])],
    ids=["empty", "short", "changed"],
)
def test_a_damaged_file_never_reaches_the_driver_and_is_replaced(folder, damage):
    assert bytes_loaded() == 0
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert bytes_loaded() == 0
    assert bytes_loaded() > 0


def test_a_folder_that_cannot_be_made(folder):
    folder.touch()
    assert bytes_loaded() == bytes_loaded() == 0


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS], ids=["full", "read-only"])
def test_a_failed_write_leaves_nothing_behind(monkeypatch, folder, code):
    def write_a_part(path, data):
        path.write_text("part")
        raise OSError(code, "cannot write")

    monkeypatch.setattr(Path, "write_bytes", write_a_part)
    assert bytes_loaded() == 0
    assert not list(folder.iterdir())


def test_many_writers_at_once(folder):
    devices = [open_device() for _ in range(4)]
    with ThreadPoolExecutor(len(devices)) as threads:
        list(threads.map(lambda device: device.context.disk_cache.save(), devices))
    assert bytes_loaded() > 0
    assert len(list(folder.iterdir())) == 1
