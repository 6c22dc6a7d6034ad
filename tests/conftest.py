import gc
import logging
import zlib

import numpy as np
import pytest

import vkengine as vke
from folding import fold_all_pipelines
from support import device_posing_as, shed_pipelines
from vkengine.executor import lowering
from vkengine.runtime.device.instance import validation_log

PORTABLE_FOLDERS = {"kernels", "runtime"}


def pytest_addoption(parser):
    parser.addoption("--large", action="store_true", help="also run the tests marked `large`")
    parser.addoption("--fold-constants", action="store_true", help="see tests/folding.py")


def pytest_configure(config):
    if config.getoption("--fold-constants"):
        fold_all_pipelines()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.parent.name in PORTABLE_FOLDERS:
            item.add_marker(pytest.mark.portable)
    if not config.getoption("--large"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("large")])
        items[:] = [item for item in items if not item.get_closest_marker("large")]


def pytest_collection_finish():
    """Spare the garbage collector the objects of PyTorch and the other libraries."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Float64 arithmetic is optional in Vulkan, and vkengine refuses it on a device without."""
    try:
        return (yield)
    except vke.UnsupportedError as error:
        if "float64" in str(error) and "float64" not in vke.default_device().info.features:
            pytest.skip("the device has no float64")
        raise


@pytest.fixture(scope="module", autouse=True)
def bounded_memory():
    shed_pipelines()


@pytest.fixture
def rng(request):
    """A generator with a seed of this test's own."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def device():
    return vke.default_device()


@pytest.fixture
def monkeypatch(monkeypatch):
    """Remembered lowerings would bypass a patched kernel, and then outlive the patch."""
    usual = lowering._OPS_KEPT
    monkeypatch.setattr(lowering, "_OPS_KEPT", 0)
    for known in lowering._caches.values():
        known.forget()
        known._ops.capacity = 0
    yield monkeypatch
    for known in lowering._caches.values():  # The test may have been a device's first user.
        known._ops.capacity = usual


@pytest.fixture(scope="session")
def small_bindings():
    """A device that refuses to bind more than 256 KiB, so that splits are quick to test."""
    return device_posing_as(binding_bytes=256 << 10)


@pytest.fixture(scope="session")
def gpu_like():
    """A device that plans its work as a large discrete GPU does. Its tiles are slow to compile."""
    return device_posing_as("discrete", compute_units=132)


@pytest.fixture(autouse=True)
def validation_messages():
    """Fails a test during which the validation layer spoke, unless it empties this list."""
    messages = []
    handler = logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    validation_log.addHandler(handler)
    yield messages
    validation_log.removeHandler(handler)
    assert not messages, "\n\n".join(messages[:3])
