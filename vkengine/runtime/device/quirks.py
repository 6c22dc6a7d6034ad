"""What Vulkan cannot be asked in a portable way. Only this module may look at the vendor."""

import re
from typing import NamedTuple

from vkengine.runtime.device.info import DeviceInfo

AMD, APPLE, INTEL, NVIDIA = 0x1002, 0x106B, 0x8086, 0x10DE
NVIDIA_DRIVER, MOLTENVK = 4, 14  # by VkDriverId

# Earlier ones ignore the specialization constants that size arrays, and give wrong answers.
_OLDEST_MOLTENVK = (1, 3)
_WITHOUT_TENSOR_CORES = re.compile(r"GTX 16|MX ?[45]50|\bT(400|5[05]0|600|1[02]00|2000)\b")
_TYPICAL_COMPUTE_UNITS = {"discrete": 32, "integrated": 8}
# The GPU cores or Xe cores of the smallest part that is sold under each name. The first match wins.
_COMPUTE_UNITS_BY_NAME = {
    r"Apple M\d+ Ultra": 48,
    r"Apple M\d+ Max": 24,
    r"Apple M\d+ Pro": 14,
    r"Arc.* A7\d0": 24,
    r"Arc.* (A5\d0|B[5-7]\d0)": 16,
    r"Arc.* A3\d0": 6,
    r"Iris": 5,
    r"Intel.* U?HD Graphics": 2,
}
# A compute unit does at least this many float32 operations in half a second.
_OPERATIONS_PER_UNIT = {"discrete": 16 * 10**9, "integrated": 6 * 10**9}


class Chip(NamedTuple):
    """What a driver says about itself and its hardware."""

    vendor: int
    driver: int
    driver_version: str
    name: str
    kind: str
    subgroup_size: int
    subgroup_range: tuple[int, int] | None = None
    """The smallest and the largest size that a pipeline may ask for, if it may."""
    compute_units: int | None = None
    has_dot_products: bool = False
    """Whether the hardware multiplies packed signed bytes."""
    has_mixed_dot_products: bool = False
    """Whether it also multiplies them by unsigned ones."""
    can_keep_infinities: bool = False
    can_round_halves_to_even: bool = False
    can_keep_half_subnormals: bool = False


class FloatControls(NamedTuple):
    """What a device's shaders ask of its compiler."""

    keep_infinities: bool = False
    """And NaN and the sign of zero, in float32."""
    round_halves_to_even: bool = False
    drop_precise: bool = False
    """For a compiler that reorders nothing once it keeps infinities, and is slow with `precise`."""
    packs_to_nearest: bool = False
    """Whether `packHalf2x16` is known to. AMD's truncates, whatever the rounding mode."""
    keep_half_subnormals: bool = False
    """In the shaders that say they need them."""


def refusal(chip: Chip) -> str | None:
    """Why the device must not be used at all."""
    version = tuple(map(int, re.findall(r"\d+", chip.driver_version)[:2]))
    if chip.driver == MOLTENVK and version < _OLDEST_MOLTENVK:
        oldest = ".".join(map(str, _OLDEST_MOLTENVK))
        return (
            f"MoltenVK {chip.driver_version} gives wrong answers on {chip.name}; vkengine needs "
            f"MoltenVK {oldest} or newer. Run `brew upgrade molten-vk`, or update the Vulkan SDK."
        )
    return None


def is_proven(chip: Chip) -> bool:
    """Whether the tests have passed on such hardware, so that the slower checks can be spared."""
    return chip.driver == NVIDIA_DRIVER


def float_controls(chip: Chip) -> FloatControls:
    """The drivers that the tests run on pass them without being asked for anything."""
    if is_proven(chip) or chip.kind == "software":
        return FloatControls(packs_to_nearest=is_proven(chip))
    # Metal's fast math is off in a shader that keeps infinities, and `precise` becomes a call.
    drop_precise = chip.driver == MOLTENVK and chip.can_keep_infinities
    controls = FloatControls(chip.can_keep_infinities, chip.can_round_halves_to_even, drop_precise)
    return controls._replace(keep_half_subnormals=chip.can_keep_half_subnormals)


def half_pairs_pay(chip: Chip) -> bool:
    """Whether float16 arithmetic keeps subnormals, and outruns float32."""
    if chip.driver == NVIDIA_DRIVER or chip.kind == "software":
        return True
    # Apple's is no faster. Intel's gives each half a register of its own, and spills.
    return chip.can_keep_half_subnormals and chip.vendor == AMD


def has_steady_subgroups(chip: Chip) -> bool:
    """Metal picks 8, 16 or 32 for each pipeline on Intel's GPUs, which no one check can cover."""
    return not (chip.driver == MOLTENVK and chip.vendor == INTEL)


def subgroup_size(chip: Chip) -> int:
    """Intel's lanes share one thread's registers, so only its smallest size leaves enough."""
    if chip.vendor == INTEL and chip.subgroup_range:
        return chip.subgroup_range[0]
    return chip.subgroup_size


def registers(chip: Chip) -> int:
    """The 32-bit registers that an invocation can use at `subgroup_size` before it spills."""
    return 255 if chip.vendor in (AMD, NVIDIA) or chip.kind == "software" else 128


def matrices_pay(chip: Chip) -> bool:
    """Whether the cooperative matrices that a driver offers are worth using."""
    if chip.vendor == INTEL:  # Before Xe2 they are emulated, or spill at every size of tile.
        return _is_xe2(chip)
    if chip.vendor == AMD:  # RDNA3 brought both. Windows' driver has emulated matrices before it.
        return chip.has_mixed_dot_products
    return not (chip.vendor == NVIDIA and _WITHOUT_TENSOR_CORES.search(chip.name))


def _is_xe2(chip: Chip) -> bool:
    """Or newer. Its registers are twice as wide, and it has no subgroups of 8."""
    return chip.subgroup_range is not None and chip.subgroup_range[0] >= 16


def compute_units(chip: Chip) -> int:
    """How many workgroups it takes to give every part of the device one."""
    named = (n for pattern, n in _COMPUTE_UNITS_BY_NAME.items() if re.search(pattern, chip.name))
    return chip.compute_units or next(named, _TYPICAL_COMPUTE_UNITS.get(chip.kind, 4))


def submission_budget(info: DeviceInfo) -> int:
    """The operations that the device does in about half a second, without matrix units.

    Watchdogs reset a GPU after as little as two seconds in one submission.
    """
    if info.kind not in _OPERATIONS_PER_UNIT:
        return 5 * 10**9 if info.kind == "software" else 5 * 10**10
    # GPUs without matrix units may be old, and the number of their compute units only a guess.
    most = 2 * 10**12 if "coopmat" in info.features else 3 * 10**11
    return min(info.limits.compute_units * _OPERATIONS_PER_UNIT[info.kind], most)


def most_recorded_dispatches(info: DeviceInfo) -> int:
    """lavapipe maps memory for each descriptor set, and crashes at Linux's 65,530 mappings."""
    return 2**14 if info.kind == "software" else 2**20


def most_loop_turns(info: DeviceInfo) -> int:
    """lavapipe quietly ends an invocation's loops after 65,535 turns in all."""
    return 60_000 if info.kind == "software" else 2**31


def lowers_idle_clocks(chip: Chip) -> bool:
    """Whether a CUDA context would keep the clocks up; see `clocks.py`."""
    return chip.driver == NVIDIA_DRIVER
