"""`Kernel`: a user's compute shader, called like a function."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vkengine.array import dispatch, kernel_source
from vkengine.array.array import Array
from vkengine.array.conversion import asarray
from vkengine.array.storage import READ_ONLY_BROADCAST, Traced
from vkengine.compiler.primitives.custom import Custom, SharedView, packing
from vkengine.compiler.primitives.views import Broadcast
from vkengine.compiler.trace import Trace, current
from vkengine.core import dtypes, symbolic
from vkengine.core.errors import InputError, InputTypeError
from vkengine.core.layout import Layout
from vkengine.core.shapes import as_shape
from vkengine.executor import provisional
from vkengine.executor.lowering import lowering_of
from vkengine.kernels.custom import Launch, launch
from vkengine.runtime.commands import faults
from vkengine.runtime.engine import Device, as_device
from vkengine.runtime.memory.pool import Buffer
from vkengine.runtime.memory.tensor import Tensor

__all__ = ["Kernel"]


class Kernel:
    """A compute shader of your own, which is called like a function.

    It gets barriers, pooled memory and profiling as the built-in kernels do, and may be called
    inside a compiled function.

    >>> axpy = vke.Kernel('''#version 450
    ... layout(local_size_x = 64) in;
    ... layout(binding = 0) readonly buffer X { float x[]; };
    ... layout(binding = 1) buffer Y { float y[]; };
    ... layout(push_constant) uniform Parameters { float alpha; };
    ... void main() {
    ...     uint i = gl_GlobalInvocationID.x;
    ...     if (i < y.length()) y[i] += alpha * x[i];
    ... }''')
    >>> y = vke.ones(3)
    >>> axpy(y.size, x=vke.asarray([1.0, 2.0, 3.0]), y=y, alpha=2)
    >>> y.tolist()
    [3.0, 5.0, 7.0]

    Args:
        source: GLSL text (str), a GLSL or SPIR-V file (Path), or SPIR-V (bytes). GLSL needs
            `glslangValidator`, which is downloaded once if `PATH` has none.
        name: what errors and profiles call it.
        device: where it runs if no argument is an Array.

    Raises:
        InputError: if the source does not compile; the message shows the line.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes,
        name: str | None = None,
        *,
        device: Device | None = None,
    ) -> None:
        self._shader = kernel_source.load(source, name)
        self._interface = self._shader.interface
        self._device = device
        self.name = self._shader.name

    def __call__(self, threads: int | Sequence[int], /, **arguments: Any) -> None:
        """Queue `threads` invocations, along up to three axes, rounded up to whole workgroups.

        Buffers, members of uniform and push-constant blocks, and specialization constants go by
        their names in the shader. Only the last may be left out. The shader must check its own
        bounds. A `readonly` buffer holds what its array held before the call, even if the same
        array is also written.

        >>> reverse = vke.Kernel('''#version 450
        ... layout(binding = 0) readonly buffer X { int x[]; };
        ... layout(binding = 1) buffer Y { int y[]; };
        ... void main() { y[gl_WorkGroupID.x] = x[x.length() - 1 - gl_WorkGroupID.x]; }''')
        >>> a = vke.arange(3, dtype=vke.int32)
        >>> reverse(a.size, x=a, y=a)
        >>> a.tolist()
        [2, 1, 0]
        """
        self._check_names(arguments)
        call = Launch(
            self._shader,
            self._threads(threads),
            self._constants(arguments),
            self._params(arguments),
        )
        given = {name: arguments[name] for name in self._interface.buffers if name in arguments}
        devices = (x.device for x in given.values() if isinstance(x, Array))
        device = as_device(next(devices, self._device))
        arrays = {name: self._buffer(name, value, device) for name, value in given.items()}
        if current.trace is None:
            self._run(call, arrays, device)
        else:
            self._trace(current.trace, call, arrays)

    def __repr__(self) -> str:
        return f"Kernel({self.name}: {', '.join(self._names())})"

    def _run(self, call: Launch, arrays: dict[str, Array], device: Device) -> None:
        tensors = {name: dispatch.tensor_of(x, device) for name, x in arrays.items()}
        written = [tensor for name, tensor in tensors.items() if self._writes(name)]
        for tensor in written:
            dispatch.check_writable(tensor)
            provisional.before_write(tensor.memory)
        builder = lowering_of(device).builder(device.pool.allocate)
        launch(builder, call, tensors)
        device.stream.enqueue(builder.dispatches)
        for tensor in written:
            tensor.memory.version += 1
            tensor.memory.reports = faults.merged(x.reports for x in tensors.values())

    def _trace(self, trace: Trace, call: Launch, arrays: dict[str, Array]) -> None:
        read = {name: x for name, x in arrays.items() if not self._writes(name)}
        written = {name: x for name, x in arrays.items() if self._writes(name)}
        written, views = _merge_overlapping(trace, written)
        places = packing(list(written.values()))
        declared = tuple((name, x.dtype) for name, x in read.items())
        primitive = Custom(call, declared, tuple(zip(written, places, strict=True)), views)
        packed = dispatch.apply(primitive, *read.values(), *written.values())
        for target, place in zip(written.values(), places, strict=True):
            dispatch.write(target, dispatch.apply(place, packed))

    def _writes(self, name: str) -> bool:
        """Whether the buffer may be written, under this name or another for the same binding."""
        return (self._interface.buffers[name].slot, True) in self._interface.buffers.values()

    def _names(self) -> list[str]:
        members = [member.name for member in self._interface.members]
        buffers = sorted(self._interface.buffers, key=self._interface.buffers.__getitem__)
        return [*buffers, *members, *self._interface.constants]

    def _check_names(self, arguments: dict[str, Any]) -> None:
        names = self._names()
        for name in arguments:
            if name not in names:
                raise InputError(f"{self.name} has no '{name}'; it takes {', '.join(names)}.")
        choices = [[member.name] for member in self._interface.members]
        buffers = self._interface.buffers
        for binding in buffers.values():
            choices.append([name for name in buffers if buffers[name].slot == binding.slot])
        for choice in choices:
            count = sum(name in arguments for name in choice)
            if count != 1:
                wanted = " or ".join(map(repr, choice))
                problem = "takes only one of" if count else "is missing the argument"
                raise InputError(f"{self.name} {problem} {wanted}.")

    def _threads(self, threads: int | Sequence[int]) -> tuple[int, int, int]:
        counts = as_shape(threads)
        if not 1 <= len(counts) <= 3 or any(count < 0 for count in counts):
            raise InputError(f"{self.name}: threads must be one to three counts, not {threads}.")
        x, y, z, *_ = *counts, 1, 1
        return x, y, z

    def _constants(self, arguments: dict[str, Any]) -> tuple[tuple[str, Any], ...]:
        values = []
        for name, (_, format_, default) in self._interface.constants.items():
            (value,) = self._numbers(name, arguments.get(name, default), format_, 1)
            values.append((name, symbolic.resolve(value, symbolic.Symbolic.pin)))
        return tuple(values)

    def _params(self, arguments: dict[str, Any]) -> tuple[tuple[str, Any], ...]:
        values = []
        for name, format_, offsets, is_scalar in self._interface.members:
            numbers = self._numbers(name, arguments[name], format_, len(offsets))
            values.append((name, numbers[0] if is_scalar else numbers))
        return tuple(values)

    def _numbers(self, name: str, value: Any, format_: str, count: int) -> tuple[Any, ...]:
        """`value` as `count` numbers of the type that a `struct` format stands for."""
        kind = float if np.dtype(format_).kind == "f" else int
        numbers = list(_flattened(value))
        if len(numbers) != count or not all(
            isinstance(symbolic.hint(number), kind | int) for number in numbers
        ):
            wanted = f"{count} {kind.__name__}{'s' * (count > 1)}"
            found = "an Array" if isinstance(value, Array) else repr(value)
            raise InputTypeError(f"{self.name}: '{name}' takes {wanted}, not {found}.")
        return tuple(numbers)

    def _buffer(self, name: str, value: Any, device: Device) -> Array:
        if isinstance(value, Buffer):
            if value.pool is not device.pool or not value.live:
                raise InputError(f"{self.name}: '{name}' was recycled, or is not on {device}.")
            return Array(Tensor(value, dtypes.UINT8, Layout.dense((value.nbytes,))), device)
        if not isinstance(value, Array if self._writes(name) else Array | np.ndarray):
            wanted = "is not readonly, so it takes" if self._writes(name) else "takes"
            raise InputTypeError(
                f"{self.name}: '{name}' {wanted} an Array or a Buffer, not {type(value).__name__}."
            )
        array = value if isinstance(value, Array) else asarray(value, device=device)
        declared = np.dtype(self._interface.elements.get(name, array.dtype))
        as_bits = array.dtype == dtypes.BOOL or dtypes.is_bfloat16(array.dtype)
        if array.dtype != declared and not (as_bits and declared == f"u{array.itemsize}"):
            raise InputTypeError(
                f"{self.name}: '{name}' holds {declared}, not {array.dtype}; use astype."
            )
        return array


def _merge_overlapping(
    trace: Trace, written: dict[str, Array]
) -> tuple[dict[str, Array], tuple[SharedView, ...]]:
    """Arrays with one storage become that whole storage, of which the kernel gets views."""
    contents = {name: dispatch.traced(trace, x) for name, x in written.items()}
    merged, views = {}, []
    for name, content in contents.items():
        sharers = [other for other, x in contents.items() if x.storage is content.storage]
        if len(sharers) == 1:
            merged[name] = written[name]
            continue
        if any(isinstance(view, Broadcast) for view in content.views):
            raise InputError(READ_ONLY_BROADCAST)
        merged[sharers[0]] = Array(Traced(content.storage), trace.device)
        views.append(SharedView(name, sharers[0], content.views))
    return merged, tuple(views)


def _flattened(value: Any) -> Iterator[Any]:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        for item in value:
            yield from _flattened(item)
    else:
        yield value
