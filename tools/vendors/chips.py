"""The GPUs that are compiled for."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vkengine.kernels.common.fragment_layout import MOST_HELD
from vkengine.runtime.device.info import DeviceInfo


class Chip(NamedTuple):
    title: str
    driver: str  # as in the name of Mesa's manifest
    kernel_driver: str
    variables: dict[str, str]  # that make the stand-in report this chip
    has_matrix_units: bool = False


def _amd(title: str, name: str, has_matrix_units: bool = False) -> Chip:
    return Chip(title, "radeon", "amdgpu", {"AMDGPU_GPU_ID": name}, has_matrix_units)


def _intel(title: str, name: str, has_matrix_units: bool = False) -> Chip:
    return Chip(title, "intel", "intel", {"INTEL_STUB_GPU_PLATFORM": name}, has_matrix_units)


CHIPS = {
    "rdna4": _amd("RDNA4", "gfx1201", has_matrix_units=True),
    "rdna3": _amd("RDNA3", "navi31", has_matrix_units=True),
    "rdna2": _amd("RDNA2", "navi21"),
    "polaris": _amd("Polaris", "polaris10"),
    "lunar-lake": _intel("Lunar Lake", "lnl", has_matrix_units=True),
    "a770": _intel("Arc A770", "dg2"),
    "iris-xe": _intel("Iris Xe", "tgl"),
    "m1": Chip("M1", "asahi", "asahi", {}),
}


def fragment_places(info: DeviceInfo) -> NDArray[Any]:
    """What `locate_elements.comp` should find, going by how Mesa lowers cooperative matrices."""
    assert info.limits.matrix_shape is not None
    (rows, columns, depth), size = info.limits.matrix_shape, info.limits.subgroup_size
    band, column = np.divmod(np.arange(size)[:, None], columns)
    element = np.arange(MOST_HELD + 1)
    if "GFX12" in info.name:
        row, right_held = band % 2 * 8 + band // 2 * 4 + element, depth * columns // size
    else:  # An invocation holds a whole column of a right operand.
        row, right_held = element * (size // columns) + band, depth
    places = np.full((3, size, len(element)), -1)
    places[0] = np.where(element < rows * columns // size, 16 * row + column, -1)
    places[2] = np.where(element < right_held, 16 * element + column, -1)
    return places
