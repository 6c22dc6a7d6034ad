"""Runs a user's shader, which knows nothing of layouts, offsets or split grids."""

import struct
from collections.abc import Mapping
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from vkengine.core import symbolic
from vkengine.core.errors import InputError, UnsupportedError
from vkengine.core.integers import ceil_div
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.copy import copy, dense_copy
from vkengine.runtime.device.info import FEATURES, DeviceInfo
from vkengine.runtime.memory.pool import ALIGNMENT
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.shaders import Shader
from vkengine.runtime.pipelines.work import Dispatch

# By SPIR-V capability: the device feature that it takes, or None where every device has it.
_FEATURE_FOR = {
    **dict.fromkeys([0, 1, 61]),
    **dict.fromkeys([4433, 4448], "narrow"),
    **dict.fromkeys([62, 63, 64, 65, 66], "subgroups"),
    **dict.fromkeys([5345, 6022], "coopmat"),
    9: "fp16",
    10: "float64",
    11: "int64",
}
_OTHER_CAPABILITIES = {12: "Int64Atomics", 22: "Int16", 39: "Int8", 6033: "AtomicFloat32Add"}


class Launch(NamedTuple):
    """Everything about one call of a custom kernel but its buffers."""

    shader: Shader
    threads: tuple[int, int, int]
    constants: tuple[tuple[str, Any], ...]
    params: tuple[tuple[str, Any], ...]


def launch(builder: KernelBuilder, call: Launch, tensors: Mapping[str, Tensor]) -> None:
    """Run the shader on the tensors. One that it cannot address as it lies is copied for it."""
    _check_support(call.shader, builder.info)
    _check_ranges(call)
    groups = _groups(call, builder.info)
    if 0 in groups:
        return
    buffers = call.shader.interface.buffers
    written = {
        name: x for name, x in tensors.items() if (buffers[name].slot, True) in buffers.values()
    }
    bound = _bound_for_writing(builder, call.shader.name, written)
    for name, tensor in tensors.items():
        if name not in written:  # Invocations run in any order, so it must not see their writes.
            is_usable = _is_addressable(tensor) and not any(
                _overlap(tensor, x) for x in bound.values()
            )
            bound[name] = tensor if is_usable else dense_copy(builder, tensor)
    builder.emit(Dispatch(call.shader, groups, bound, dict(call.constants), dict(call.params)))
    for name, tensor in written.items():
        if bound[name] is not tensor:
            copy(builder, bound[name], tensor)


def _bound_for_writing(
    builder: KernelBuilder, shader: str, written: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """A view that comes twice gets one copy. Other overlaps cannot survive copying."""
    bound: dict[str, Tensor] = {}
    for name, tensor in written.items():
        bound[name] = tensor if _is_addressable(tensor) else dense_copy(builder, tensor)
        for earlier in list(bound)[:-1]:
            other = written[earlier]
            if (bound[name] is tensor and bound[earlier] is other) or not _overlap(tensor, other):
                continue
            if tensor.layout != other.layout:
                raise InputError(
                    f"{shader} may write both '{earlier}' and '{name}', which share some elements; "
                    "declare one readonly, or pass a copy."
                )
            bound[name] = bound[earlier]
    return bound


def _is_addressable(tensor: Tensor) -> bool:
    """An empty view is not, since it may start where its memory ends."""
    start = tensor.layout.offset * tensor.dtype.itemsize
    return start % ALIGNMENT == 0 and tensor.layout.is_contiguous and 0 not in tensor.shape


def _overlap(a: Tensor, b: Tensor) -> bool:
    """NumPy decides, on arrays that are laid out alike and never read."""
    if a.memory is not b.memory:
        return False
    start, stand_ins = np.empty(1, np.uint8).ctypes.data, []
    for tensor in (a, b):
        shape, strides, offset = symbolic.pinned(tensor.layout)
        width = tensor.dtype.itemsize
        interface = {
            "data": (start + offset * width, True),
            "shape": shape,
            "strides": tuple([stride * width for stride in strides]),
            "typestr": tensor.dtype.str,
            "version": 3,
        }
        stand_ins.append(np.asarray(SimpleNamespace(__array_interface__=interface)))
    return np.shares_memory(stand_ins[0], stand_ins[1])


def _groups(call: Launch, info: DeviceInfo) -> tuple[int, int, int]:
    name, interface, limits = call.shader.name, call.shader.interface, info.limits
    by_id = {interface.constants[key].id: value for key, value in call.constants}
    size = [
        default if number is None else by_id.get(number, default)
        for default, number in zip(interface.local_size, interface.local_size_ids, strict=True)
    ]
    if min(size) < 1 or prod(size) > limits.invocations:
        raise InputError(
            f"{name}: the workgroup size is {tuple(size)}, and {info.name} allows 1 to "
            f"{limits.invocations} invocations in all."
        )
    x, y, z = map(ceil_div, call.threads, size)
    if any(count > most for count, most in zip((x, y, z), limits.groups, strict=True)):
        raise InputError(
            f"{name}: {call.threads} threads need {(x, y, z)} workgroups, and {info.name} allows "
            f"{limits.groups}; use a second axis, or give each thread more work."
        )
    return x, y, z


def _check_ranges(call: Launch) -> None:
    """Done here, since under `compile` a parameter that follows from a shape changes by run."""
    interface = call.shader.interface
    formats = {member.name: member.format for member in interface.members}
    formats |= {name: constant.format for name, constant in interface.constants.items()}
    for name, value in (*call.constants, *call.params):
        numbers = value if isinstance(value, tuple) else (value,)
        try:
            struct.pack(f"<{len(numbers)}{formats[name]}", *numbers)
        except (struct.error, OverflowError):
            raise InputError(
                f"{call.shader.name}: {value} is out of range for the type of '{name}'."
            ) from None


def _check_support(shader: Shader, info: DeviceInfo) -> None:
    interface, limits = shader.interface, info.limits
    for capability in sorted(interface.capabilities):
        if capability not in _FEATURE_FOR:
            raise UnsupportedError(
                f"{shader.name} needs a SPIR-V capability that vkengine does not enable: "
                f"{_OTHER_CAPABILITIES.get(capability, capability)}."
            )
        if (feature := _FEATURE_FOR[capability]) and feature not in info.features:
            raise UnsupportedError(
                f"{shader.name} needs {FEATURES[feature]}, which {info.name} lacks."
            )
    pushed = interface.push_constants.size if interface.push_constants else 0
    slots = {binding.slot for binding in interface.buffers.values()}
    for what, needed, most in (
        ("bytes of push constants", pushed, limits.push_constant_bytes),
        ("buffers", len(slots), limits.bindings),
    ):
        if needed > most:
            raise UnsupportedError(f"{shader.name} has {needed} {what}; {info.name} allows {most}.")
