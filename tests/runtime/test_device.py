from types import SimpleNamespace

import pytest

import vkengine as vke
from runtime_support import open_device
from vkengine.runtime import engine as choosing
from vkengine.runtime.device.info import FEATURES, KINDS

MACHINE = [
    ("llvmpipe (LLVM 15, 256 bits)", "software"),
    ("AMD Radeon 780M", "integrated"),
    ("NVIDIA GeForce RTX 4090", "discrete"),
    ("AMD Radeon RX 7900", "discrete"),
]


def pretend(monkeypatch, machine):
    adapters = [
        SimpleNamespace(info=SimpleNamespace(index=index, name=name, kind=kind))
        for index, (name, kind) in enumerate(machine)
    ]
    monkeypatch.setattr(choosing, "adapters", lambda: adapters)
    monkeypatch.delenv("VKENGINE_DEVICE", raising=False)


@pytest.mark.parametrize(("count", "best"), [(1, 0), (2, 1), (4, 2)])
def test_discrete_beats_integrated_beats_software(monkeypatch, count, best):
    pretend(monkeypatch, MACHINE[:count])
    assert choosing._choose(None).info.index == best


@pytest.mark.parametrize(
    ("choice", "index"), [(0, 0), ("1", 1), ("LLVM", 0), ("radeon", 3), ("780m", 1), ("4090", 2)]
)
def test_choice_by_index_or_name_and_by_the_environment(monkeypatch, choice, index):
    pretend(monkeypatch, MACHINE)
    monkeypatch.setenv("VKENGINE_DEVICE", "nvidia")
    assert choosing._choose(choice).info.index == index
    monkeypatch.setenv("VKENGINE_DEVICE", str(choice))
    assert choosing._choose(None).info.index == index


@pytest.mark.parametrize("choice", [4, 15, -1, "intel"])
def test_a_wrong_choice_lists_the_devices(monkeypatch, choice):
    pretend(monkeypatch, MACHINE)
    with pytest.raises(vke.InputError, match=r"no device matches.*1: AMD Radeon 780M"):
        vke.Device(choice)


def test_no_device_says_how_to_get_one(monkeypatch):
    pretend(monkeypatch, [])
    with pytest.raises(vke.DeviceError, match="install-driver"):
        vke.Device()


def test_the_real_devices_are_described(device):
    assert device is vke.default_device()
    assert vke.devices()[device.info.index] == device.info
    assert device.info.kind in KINDS
    assert device.info.features <= FEATURES.keys()
    assert ("coopmat" in device.info.features) == (device.info.limits.matrix_shape is not None)


@pytest.mark.parametrize(
    ("setting", "gone"),
    [
        ("coopmat", {"coopmat", "coopmat_bf16", "coopmat_int8"}),
        ("coopmat_int8,int8_dot", {"coopmat_int8", "int8_dot"}),
        ("fp16", {"fp16", "coopmat", "coopmat_bf16", "coopmat_int8"}),
        ("subgroups, narrow", {"subgroups", "narrow", "coopmat", "coopmat_bf16", "coopmat_int8"}),
        (",".join(FEATURES), set(FEATURES)),
    ],
)
def test_features_can_be_disabled(monkeypatch, device, setting, gone):
    monkeypatch.setenv("VKENGINE_DISABLE", setting)
    disabled = vke.devices()[device.info.index].features
    monkeypatch.delenv("VKENGINE_DISABLE")
    assert disabled == vke.devices()[device.info.index].features - gone


@pytest.mark.parametrize("setting", [{"disable": "fp61"}, {"memory_limit": "much"}])
def test_wrong_settings_are_named(setting):
    with pytest.raises(vke.InputError, match=f"VKENGINE_{next(iter(setting)).upper()}"):
        open_device(**setting)


def test_only_a_device_is_a_device():
    with pytest.raises(TypeError, match=r"must be a vkengine\.Device"):
        vke.asarray([1], device="cuda")
