"""What follows from a chip's identity, and the check of what its driver says about subgroups."""

import dataclasses
from unittest import mock

import numpy as np
import pytest

import vkengine as vke
from runtime_support import intercepted
from support import random_array, softmax
from vkengine.runtime import engine, subgroup_check
from vkengine.runtime.device import quirks
from vkengine.runtime.device.api import vk
from vkengine.runtime.device.quirks import AMD, APPLE, INTEL, MOLTENVK, NVIDIA, Chip


def chip(vendor, name, size=32, sizes=None, driver=0, version="", kind="discrete", **facts):
    return Chip(vendor, driver, version, name, kind, size, sizes, **facts)


M2_MAX = chip(APPLE, "Apple M2 Max", driver=MOLTENVK, version="1.4.0", kind="integrated")
IRIS = chip(INTEL, "Intel(R) Iris(R) Xe Graphics (TGL GT2)", sizes=(8, 32), kind="integrated")


@pytest.mark.parametrize(
    ("gpu", "subgroup", "registers", "units", "matrices"),
    [
        (chip(NVIDIA, "NVIDIA H100 80GB HBM3", compute_units=132), 32, 255, 132, True),
        (chip(NVIDIA, "NVIDIA RTX A2000", compute_units=26), 32, 255, 26, True),
        (chip(NVIDIA, "NVIDIA GeForce GTX 1660 Ti", compute_units=24), 32, 255, 24, False),
        (chip(AMD, "RX 7900 XTX", 64, (32, 64), has_mixed_dot_products=True), 64, 255, 32, True),
        (chip(AMD, "RX 6800", 64, (32, 64), has_dot_products=True), 64, 255, 32, False),
        (chip(INTEL, "Intel(R) Arc(tm) A770 Graphics (DG2)", sizes=(8, 32)), 8, 128, 24, False),
        (chip(INTEL, "Intel(R) Arc(TM) B580 Graphics", sizes=(16, 32)), 16, 128, 16, True),
        (IRIS, 8, 128, 5, False),
        (M2_MAX, 32, 128, 24, True),
    ],
)
def test_what_a_chip_gets(gpu, subgroup, registers, units, matrices):
    facts = quirks.subgroup_size, quirks.registers, quirks.compute_units, quirks.matrices_pay
    assert [fact(gpu) for fact in facts] == [subgroup, registers, units, matrices]


def test_an_intel_mac_gets_no_subgroups():
    assert not quirks.has_steady_subgroups(IRIS._replace(driver=MOLTENVK))
    assert quirks.has_steady_subgroups(IRIS)
    assert quirks.has_steady_subgroups(M2_MAX)


def test_a_submission_fits_a_small_gpu_without_its_matrix_units(device):
    limits = dataclasses.replace(device.info.limits, compute_units=16)
    small = dataclasses.replace(device.info, kind="discrete", features={"coopmat"}, limits=limits)
    float32_peak = 16 * 64 * 2 * 10**9  # 64 lanes in each unit, at 1 GHz
    assert quirks.submission_budget(small) < float32_peak / 4


def opened_with(**changes):
    index = vke.default_device().info.index
    adapter = engine.adapters()[index]
    vars(adapter).update(changes)
    with mock.patch.object(engine, "adapters", return_value=[adapter]):
        return vke.Device(index)


def test_an_old_moltenvk_is_refused_by_name():
    with pytest.raises(vke.DeviceError, match=r"MoltenVK 1\.2\.11 .* MoltenVK 1\.3 or newer"):
        opened_with(chip=M2_MAX._replace(driver_version="1.2.11"))
    assert quirks.refusal(M2_MAX._replace(driver_version="1.10.0")) is None


@pytest.fixture
def unchecked(device, monkeypatch):
    if "subgroups" not in device.info.features:
        pytest.skip("the device has no subgroups")
    monkeypatch.setattr(subgroup_check, "_verdicts", {})
    monkeypatch.setattr(quirks, "is_proven", lambda chip: False)
    return device.info


def test_true_subgroups_pass(unchecked, caplog):
    assert opened_with().info == unchecked
    assert not caplog.text


def test_a_misreported_subgroup_size_costs_no_wrong_answer(rng, unchecked, caplog):
    limits = dataclasses.replace(
        unchecked.limits, subgroup_size=unchecked.limits.subgroup_size // 2
    )
    for _ in range(2):
        device = opened_with(
            info=dataclasses.replace(unchecked, limits=limits), can_fix_subgroup_size=False
        )
        assert not {"subgroups", "coopmat"} & device.info.features
    assert caplog.text.count("invocations in each") == 1
    x = random_array(rng, (3, 130))
    np.testing.assert_allclose(vke.nn.softmax(vke.asarray(x, device=device)), softmax(x), rtol=1e-5)


def test_subgroups_that_do_not_compile_are_not_used(unchecked, caplog):
    with intercepted(["vkCreateComputePipelines"], lambda *_: vk.VK_ERROR_UNKNOWN):
        assert "subgroups" not in opened_with().info.features
    assert "could not compile" in caplog.text
