"""The one place where an operation either goes to the device or joins the current trace."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.array.array import Array
from vkengine.array.complex import ComplexArray, by_parts, parts
from vkengine.array.storage import READ_ONLY_BROADCAST, Storage, Traced
from vkengine.compiler.ir import Node, Primitive
from vkengine.compiler.primitives.indexed import Gather, Scatter
from vkengine.compiler.primitives.movement import Clone, Concat
from vkengine.compiler.primitives.reduce import Reduce, RunTotals
from vkengine.compiler.primitives.views import Broadcast, View
from vkengine.compiler.trace import Trace, current
from vkengine.core.errors import InputError, InputTypeError, OutOfMemoryError, advise_tiling
from vkengine.core.symbolic import Number
from vkengine.executor import eager, state
from vkengine.executor.provisional import Provisional
from vkengine.runtime.engine import Device, as_device
from vkengine.runtime.memory.tensor import Tensor

_MOVES = Clone | Concat | Gather | Scatter | View
_NOT_COMPLEX = "this operation does not take complex arrays; use x.real, x.imag or abs(x)."


def apply(primitive: Primitive, *inputs: Array, device: Device | None = None) -> Array:
    """The result of a primitive, on its inputs' device, or on `device` if it has none."""
    if inputs and type(inputs[0]) is ComplexArray:
        return _apply_to_parts(primitive, inputs)
    trace = current.trace
    if trace is not None:
        return from_node(trace, trace.add(primitive, *[traced(trace, x).node for x in inputs]))
    device = inputs[0].device if inputs else as_device(device)
    tensors = []
    for x in inputs:
        tensors.append(tensor_of(x, device))
    try:
        return Array(eager.run(device, primitive, tensors), device)
    except OutOfMemoryError as error:
        advise_tiling(error, [x.shape for x in inputs])
        raise


def _apply_to_parts(primitive: Primitive, inputs: Sequence[Array]) -> Array:
    adds = isinstance(primitive, Reduce | RunTotals) and primitive.op in ("sum", "mean", "add")
    if not (adds or isinstance(primitive, _MOVES)):
        raise InputTypeError(_NOT_COMPLEX)
    return by_parts(partial(apply, primitive), *inputs)


def view(primitive: View, x: Array) -> Array:
    """Like `apply`, for a result that shares its elements with `x`."""
    if type(x) is ComplexArray:
        return by_parts(partial(view, primitive), x)
    trace = current.trace
    if trace is None:
        return apply(primitive, x)
    return _new_array(trace, traced(trace, x).view(trace.adopted(primitive)))


def write(target: Array, source: Array) -> None:
    """Overwrite `target` with `source`, which has its dtype and broadcasts to its shape."""
    if type(target) is ComplexArray:
        for part, values in zip(parts(target), parts(source), strict=True):
            write(part, values)
        return
    trace = current.trace
    if trace is not None:
        node = trace.add(Broadcast(target.shape), traced(trace, source).node)
        traced(trace, target).write(node)
        return
    tensor = tensor_of(target, target.device)
    check_writable(tensor)
    eager.write(target.device, tensor_of(source, target.device), tensor)


def write_at(target: Array, axis: int, places: Array, values: Array) -> None:
    """Write to `target` what `Scatter` would write to a copy of it."""
    trace, device = current.trace, target.device
    if trace is not None:
        traced(trace, target).write(traced(trace, values).node, axis, traced(trace, places).node)
    else:
        source, indices = tensor_of(values, device), tensor_of(places, device)
        eager.write(device, source, tensor_of(target, device), axis, indices)


def is_writable_view(x: Array, of: Array) -> bool:
    """Whether `x` shares its elements with the other array, and repeats none."""
    a, b = x.content, of.content
    if isinstance(a, Traced) and isinstance(b, Traced):
        return a.storage is b.storage and 0 not in a.layout.strides
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return a.memory is b.memory and 0 not in a.strides
    return False


def is_traced(x: Array) -> bool:
    return isinstance((parts(x)[0] if type(x) is ComplexArray else x).content, Traced)


def with_room(x: Array, axis: int, length: int) -> Array:
    """`x` where compiled functions can append to it up to this length, without moving it again."""
    return Array(state.reserved(x.device, borrowed(x, x.device), axis, length), x.device)


def check_writable(tensor: Tensor) -> None:
    if any(size > 1 and not step for size, step in zip(tensor.shape, tensor.strides, strict=True)):
        raise InputError(READ_ONLY_BROADCAST)


def read(x: Array) -> NDArray[Any]:
    """Wait for an array's value."""
    if type(x) is ComplexArray:
        return np.stack([read(part) for part in parts(x)], -1).view(x.dtype)[..., 0]
    if isinstance(x.content, Traced) and x.content.storage.trace is current.trace:
        raise InputError(
            "Python needs the value of an array inside a compiled function, but values exist only "
            "when it runs. Use vkengine.where instead of `if`, or read the value outside."
        )
    if current.trace is not None:  # The trace is out of date once this array is written.
        current.trace.capture(tensor_of(x, x.device))
    return eager.read(x.device, borrowed(x, x.device))


def on_host(function: Callable[..., Sequence[Array | Number]], *arguments: Any) -> list[Any]:
    """Call `function` with real Arrays and plain numbers, even inside a compiled function.

    There it is called again on every run, between two recordings. The numbers it returns and the
    sizes of the Arrays it returns are symbolic, so this is how shapes and branches depend on data.
    It must have no side effects, and must not close over anything traced or symbolic.
    """
    trace = current.trace
    if trace is None:
        return list(function(*arguments))
    device = trace.device

    def with_tensors(*values: Tensor | Number) -> list[Tensor | Number]:
        results = function(*[Array(v, device) if isinstance(v, Tensor) else v for v in values])
        return [tensor_of(r, device) if isinstance(r, Array) else r for r in results]

    nodes = [traced(trace, a).node if isinstance(a, Array) else a for a in arguments]
    results = trace.call_host(with_tensors, nodes)
    return [from_node(trace, r) if isinstance(r, Node) else r for r in results]


def from_node(trace: Trace, node: Node) -> Array:
    return _new_array(trace, Traced(Storage(trace, node)))


def _new_array(trace: Trace, content: Traced) -> Array:
    array = Array(content, trace.device)
    return array if trace.observer is None else trace.observer.note(array)


def tensor_of(x: Array, device: Device) -> Tensor:
    """The tensor behind an array, which the caller may view or write."""
    tensor = x.content
    if type(tensor) is Tensor and x.device is device:
        return tensor
    tensor = x.content = state.detached(device, borrowed(x, device))
    return tensor


def borrowed(x: Array, device: Device) -> Tensor:
    """Like `tensor_of`, but only for reading at once: other arrays may have the same memory."""
    if not isinstance(x.content, Tensor):
        if type(x) is ComplexArray:
            raise InputTypeError(_NOT_COMPLEX)
        raise InputError("this array was traced by a compiled function, and exists only inside it.")
    if x.device is not device:
        raise InputError(
            f"operands are on different devices, {x.device} and {device}; "
            "move one with vkengine.asarray(x, device=...)."
        )
    if type(x.content) is Provisional:
        x.content = x.content.settled()
    return x.content


def traced(trace: Trace, x: Array) -> Traced:
    if isinstance(x.content, Traced) and x.content.storage.trace is trace:
        return x.content
    return Traced(Storage(trace, trace.capture(tensor_of(x, trace.device)), captured=True))
