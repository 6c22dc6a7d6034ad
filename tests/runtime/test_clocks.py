"""VKENGINE_KEEP_CLOCKS, against a stand-in for NVIDIA's library."""

import gc
from types import SimpleNamespace

import pytest

import vkengine as vke
from vkengine.runtime.device import clocks, quirks


@pytest.fixture
def held(monkeypatch, device):
    """The CUDA devices whose context is retained. The second of two is the Vulkan device."""
    retained = []

    def answer(pointer, value):
        pointer._obj.value = value

    def uuid(buffer, ordinal):
        buffer.raw = device.context.adapter.uuid if ordinal.value == 1 else b"?" * 16

    library = SimpleNamespace(
        cuInit=lambda flags: 0,
        cuDeviceGetCount=lambda count: answer(count, 2),
        cuDeviceGet=answer,
        cuDeviceGetUuid=uuid,
        cuDevicePrimaryCtxRetain=lambda _, ordinal: retained.append(ordinal.value),
        cuDevicePrimaryCtxRelease_v2=lambda ordinal: retained.remove(ordinal.value),
    )
    monkeypatch.setattr(clocks.ctypes, "CDLL", lambda name: library)
    monkeypatch.setattr(quirks, "lowers_idle_clocks", lambda chip: True)
    monkeypatch.delenv(clocks.SETTING, raising=False)
    return retained, library


def test_a_context_is_held_only_on_request_and_while_the_device_is_open(held, monkeypatch, device):
    retained, _ = held
    assert clocks.may_sag(vke.Device(device.info.index).context.adapter)
    assert retained == []
    monkeypatch.setenv(clocks.SETTING, "1")
    opened = vke.Device(device.info.index)
    assert retained == [1]
    assert not clocks.may_sag(opened.context.adapter)
    del opened
    gc.collect()
    assert retained == []


def test_a_failure_is_logged_and_the_device_opens(held, monkeypatch, device, caplog):
    held[1].cuInit = lambda flags: 100
    monkeypatch.setenv(clocks.SETTING, "1")
    vke.Device(device.info.index)
    assert "cuInit failed with CUDA error 100" in caplog.text
