"""A session keeps the weights it opened with, or raises ModelError."""

import os
import time
import tracemalloc

import numpy as np
import onnx
import pytest

import vkengine as vke
from onnx_text import parse
from vkengine.core.mapped_files import MappedFile

SMALL, LARGE = 64, 20_000  # rows of each weight: a file that is copied, and one that is mapped
PAIR = "(int64[n] i) => (float[n,64] y, float[n,64] z) { y = Gather(a, i) z = Gather(b, i) }"
FEEDS = {"i": np.int64([-1])}


def opened(folder, rows, text=PAIR):
    """A session whose weights a and b are all 1 and all 2, and the path of their file."""
    a = np.ones((rows, 64), np.float32)
    onnx.save(
        parse(text, a=a, b=2 * a), folder / "m.onnx", save_as_external_data=True, location="w"
    )
    time.sleep(0.02)  # File times advance by the kernel's tick.
    return vke.Session(folder / "m.onnx"), folder / "w"


def truncate(path):
    os.truncate(path, 0)


def overwrite(path):
    path.write_bytes(bytes(path.stat().st_size))


def overwrite_keeping_times(path):
    before = path.stat()
    overwrite(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace(path):
    path.with_name("new").write_bytes(bytes(path.stat().st_size))
    path.with_name("new").replace(path)


IN_PLACE = [truncate, overwrite, overwrite_keeping_times]
HARMLESS = {
    "replace": replace,
    "delete": os.unlink,
    "rename": lambda path: path.rename(path.with_name("old")),
    "chmod": lambda path: path.chmod(0o400),
    "link": lambda path: path.with_name("backup").hardlink_to(path),
}


def firsts(session, names=None):
    return [x[0, 0] for x in session.run(names, FEEDS)]


@pytest.mark.parametrize("change", IN_PLACE)
def test_small_data_is_kept(tmp_path, change):
    session, data = opened(tmp_path, SMALL)
    change(data)
    assert firsts(session) == [1, 2]


@pytest.mark.parametrize("change", HARMLESS.values(), ids=HARMLESS)
def test_large_data_is_kept_while_its_bytes_are(tmp_path, change):
    session, data = opened(tmp_path, LARGE)
    change(data)
    assert firsts(session) == [1, 2]


@pytest.mark.parametrize("change", IN_PLACE)
def test_old_and_new_weights_never_mix(tmp_path, change):
    session, data = opened(tmp_path, LARGE)
    assert firsts(session, ["y"]) == [1]
    change(data)
    with pytest.raises(vke.ModelError, match="has changed since the model was opened"):
        firsts(session)
    assert firsts(session, ["y"]) == [1]


def test_a_new_trace_needs_no_file_for_weights_on_the_device(tmp_path):
    session, data = opened(tmp_path, LARGE)
    firsts(session)
    truncate(data)
    assert firsts(session, ["z", "y"]) == [2, 1]


@pytest.mark.parametrize("change", IN_PLACE)
def test_a_change_between_tracing_and_uploading(tmp_path, change):
    session, data = opened(tmp_path, LARGE)

    def outer(i):
        results = session.run(None, {"i": i})
        change(data)
        return results

    with pytest.raises(vke.ModelError, match="has changed"):
        vke.compile(outer)(FEEDS["i"])


def test_a_copy_from_a_truncated_file_does_not_touch_the_mapping(tmp_path):
    (tmp_path / "w").write_bytes(bytes(1 << 16))
    file = MappedFile(tmp_path / "w")
    content = file.map()
    truncate(tmp_path / "w")
    with pytest.raises(vke.ModelError, match="has changed"):
        file.copy(np.empty_like(content), content)


def test_large_data_is_not_copied_on_the_host(tmp_path):
    firsts(opened(tmp_path, LARGE)[0])  # This also does all imports.
    tracemalloc.start()
    try:
        assert firsts(vke.Session(tmp_path / "m.onnx")) == [1, 2]
        assert tracemalloc.get_traced_memory()[1] < (tmp_path / "w").stat().st_size / 4
    finally:
        tracemalloc.stop()
