"""`Compiled`: trace a pure function once, fuse it, record it, and replay it."""

import functools
import threading
from collections import Counter
from collections.abc import Callable, Container, Hashable, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from vkengine.array import dispatch, trees
from vkengine.array.array import Array
from vkengine.array.conversion import asarray, host_array
from vkengine.array.storage import WRITE_TO_CAPTURE
from vkengine.compiler.primitives.movement import Clone
from vkengine.compiler.trace import Feed, Trace, current, tracing
from vkengine.compiler.widening import Widening
from vkengine.core.cache import BoundedCache
from vkengine.core.errors import Error, InputError, OutOfMemoryError, advise_tiling
from vkengine.core.symbolic import Number
from vkengine.executor import eager
from vkengine.executor.arena import Lease
from vkengine.executor.folding import Constants
from vkengine.executor.half_program import HalfProgram
from vkengine.executor.program import Outcome, Program
from vkengine.runtime.engine import Device, as_device
from vkengine.runtime.memory.tensor import Tensor

PRECISIONS = ("fp32", "fp16")
TRACES_KEPT = 32
_common_constants = WeakKeyDictionary[Device, Constants]()


class _Variant(NamedTuple):
    """One trace of the function."""

    signature: tuple[Any, ...]
    device: Device
    program: Program | HalfProgram
    result: Any  # the skeleton of what the function returned
    written: list[int]  # arguments that it changes


class Compiled:
    """A function that runs as recorded programs. `fixed_axes`, by argument, are not symbolic.

    `repeats_queued` is as in `HalfProgram`. Without it, using a result never waits.
    Functions with `shares_weights` have one packed copy of a constant that they all use.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        precision: str = "fp32",
        device: Device | None = None,
        fixed_axes: Sequence[Container[int]] = (),
        repeats_queued: bool = True,
        shares_weights: bool = False,
    ) -> None:
        if precision not in PRECISIONS:
            raise InputError(f"precision must be 'fp32' or 'fp16', not {precision!r}.")
        self._function = function
        self._half = precision == "fp16"
        self._device = device
        self._widening, self._repeats_queued = Widening(), repeats_queued
        self._fixed_axes, self._shares_weights = fixed_axes, shares_weights
        self._variants = BoundedCache[int, _Variant](TRACES_KEPT)  # by number
        self._traces_made = 0
        self._shared: dict[Device, tuple[Constants, Lease]] = {}
        self._tracing = threading.RLock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.run(args, kwargs)

    def run(
        self,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        to_host: bool = False,
        numbers: Sequence[Number] = (),
    ) -> Any:
        """Call the function. With `to_host`, wait, and return NumPy arrays in place of Arrays.

        Any `numbers` reach it by that keyword, as symbols: new values need no new trace.
        """
        arrays: list[Any] = []
        skeleton = trees.flatten((args, kwargs), arrays)
        body = functools.partial(self._call, skeleton)
        return self.run_body(skeleton, body, arrays, to_host, numbers)

    def run_body(
        self,
        key: Any,
        body: Callable[..., Any],
        arrays: list[Any],
        to_host: bool = False,
        numbers: Sequence[Number] = (),
        fixed_axes: Sequence[Container[int]] = (),
    ) -> Any:
        """Like `run`, of `body(arrays, *numbers)`. Bodies with equal keys must be the same.

        Any `fixed_axes` take the place of the function's.
        """
        if current.trace is not None:
            return self._inline(current.trace, body, arrays, numbers)
        given = (x.device for x in arrays if isinstance(x, Array))
        device = as_device(self._device or next(given, None))
        feeds = [
            dispatch.borrowed(x, device) if isinstance(x, Array) else host_array(x) for x in arrays
        ]
        signature = (key, device, *[(x.dtype, x.ndim) for x in feeds])

        def attempt(variant: _Variant) -> Outcome | None:
            if variant.written:
                return _run_writing(variant, arrays, feeds, numbers, to_host)
            return variant.program.run([*feeds, *numbers], to_host)

        trace = functools.partial(self._trace, signature, body, device, feeds, numbers, fixed_axes)
        try:
            variant, (outputs, sizes) = self._run(signature, device, attempt, trace)
        except OutOfMemoryError as error:
            advise_tiling(error, [feed.shape for feed in feeds])
            raise
        wrapped = (Array(x, device) if isinstance(x, Tensor) else x for x in outputs)
        return trees.unflatten(variant.result, wrapped, sizes.evaluate)

    def clear(self) -> None:
        """Forget all traces and recordings, and give back their memory."""
        self._variants.clear()
        self._shared = {}

    def forget(self, keys: Container[Any]) -> None:
        """Drop the traces of some bodies."""
        with self._tracing:
            self._variants.discard_if(lambda variant: variant.signature[0] in keys)

    def _inline(
        self, trace: Trace, body: Callable[..., Any], arrays: list[Any], numbers: Sequence[Number]
    ) -> Any:
        """Join another trace. Arguments and results share no memory, just as in a call."""
        nodes = [dispatch.traced(trace, asarray(x)).node for x in arrays]
        arguments = [dispatch.from_node(trace, node) for node in nodes]
        returned: list[Any] = []
        with trace.within(half=self._half or None):
            result = trees.flatten(body(arguments, *numbers), returned)
        outputs = [dispatch.traced(trace, asarray(x)).node for x in returned]
        for given, node, argument in zip(arrays, nodes, arguments, strict=True):
            if dispatch.traced(trace, argument).node is not node:
                if not isinstance(given, Array):
                    raise InputError(WRITE_TO_CAPTURE)
                dispatch.write(given, argument)
        return trees.unflatten(result, (dispatch.from_node(trace, node) for node in outputs))

    def _run(
        self,
        signature: Hashable,
        device: Device,
        attempt: Callable[[_Variant], Outcome | None],
        trace: Callable[[], _Variant],
    ) -> tuple[_Variant, Outcome]:
        while True:
            tried = self._traces_made
            for number, variant in self._variants.items():
                usable = variant.signature == signature and not variant.program.is_stale
                if usable and (outcome := attempt(variant)):
                    self._variants.get(number)  # marks it as used
                    return variant, outcome
            device.context.ensure_usable()  # In the child of a fork, the lock may be held for ever.
            with self._tracing:
                if self._traces_made == tried:  # Otherwise another thread has just traced.
                    self._keep(variant := trace())
                    break
        if outcome := attempt(variant):
            return variant, outcome
        raise Error("a compiled function took different branches twice for the same arguments.")

    def _keep(self, new: _Variant) -> None:
        """Add a trace, and let go of those that are out of date, too old or on a lost device."""
        self._shared = {d: shared for d, shared in self._shared.items() if not d.context.failure}
        self._variants.discard_if(lambda x: x.device not in self._shared or x.program.is_stale)
        self._variants.put(self._traces_made, new)
        self._traces_made += 1

    def _trace(
        self,
        signature: tuple[Any, ...],
        body: Callable[..., Any],
        device: Device,
        feeds: list[Feed],
        numbers: Sequence[Number],
        fixed_axes: Sequence[Container[int]],
    ) -> _Variant:
        device.stream.trace_count += 1
        trace = Trace(device, eager.evaluate)
        fixed = [*(fixed_axes or self._fixed_axes), *[()] * len(feeds)]
        nodes = [trace.add_input(feed, axes) for feed, axes in zip(feeds, fixed, strict=False)]
        arguments = [dispatch.from_node(trace, node) for node in nodes]
        symbols = [trace.add_number(number) for number in numbers]
        returned: list[Any] = []
        with tracing(trace), trace.within(half=self._half):
            result = trees.flatten(body(arguments, *symbols), returned)
            final = [dispatch.traced(trace, x).node for x in arguments]
            updates = {i: node for i, node in enumerate(final) if node is not nodes[i]}
            outputs = [dispatch.traced(trace, asarray(x)).node for x in returned]

        common = _common_constants.setdefault(device, Constants()) if self._shares_weights else None
        shared = self._shared.get(device) or (
            Constants() if common is None else common,
            Lease(device),
        )
        self._shared[device] = shared
        build = functools.partial(Program, trace, outputs, updates, result, *shared, self._widening)
        program = (
            HalfProgram(device, build, self._widening, list(updates), self._repeats_queued)
            if trace.uses_half
            else build()
        )
        trace.forget_values()
        return _Variant(signature, device, program, result, list(updates))

    def _call(self, skeleton: Any, arrays: list[Array], *numbers: Any) -> Any:
        args, kwargs = trees.unflatten(skeleton, iter(arrays))
        return self._function(*args, **kwargs, **({"numbers": numbers} if numbers else {}))


def _run_writing(
    variant: _Variant,
    arrays: list[Any],
    feeds: list[Feed],
    numbers: Sequence[Number],
    to_host: bool,
) -> Outcome | None:
    """Run a program that writes to arguments. It gets a copy of those it cannot have to itself."""
    device, feeds = variant.device, feeds.copy()
    for position in variant.written:
        if isinstance(argument := arrays[position], Array):
            feeds[position] = target = dispatch.tensor_of(argument, device)
            dispatch.check_writable(target)
        elif not argument.flags.writeable:
            raise InputError("a compiled function wrote to an argument that is a read-only array.")
    sharers = Counter([feed.memory for feed in feeds if isinstance(feed, Tensor)])
    copies = {}
    for position in variant.written:
        if not isinstance(feed := feeds[position], Tensor):
            feeds[position] = copies[position] = device.transfers.upload(feed)
        elif sharers[feed.memory] > 1 or variant.program.captures(feed.memory):
            feeds[position] = copies[position] = eager.run(device, Clone(), [feed])

    if outcome := variant.program.run([*feeds, *numbers], to_host):
        for position, value in copies.items():
            if isinstance(argument := arrays[position], Array):
                eager.write(device, value, dispatch.tensor_of(argument, device))
            else:
                argument[...] = eager.read(device, value)
    return outcome
