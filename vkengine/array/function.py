"""`compile`: keeps the meaning of a user's Python function while `Compiled` replays it.

`Compiled` serves pure functions of arrays. A user's function may also read variables that change,
change the containers that it is given, and store arrays for later.
"""

import functools
import inspect
import logging
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from vkengine.array import dispatch, effects, trees
from vkengine.array.array import Array
from vkengine.array.captures.places import MOST_PLACES
from vkengine.array.captures.snapshots import Snapshots
from vkengine.array.captures.watch import CaptureWatch, Change, Difference
from vkengine.array.compiled import TRACES_KEPT, Compiled
from vkengine.array.conversion import asarray
from vkengine.array.observer import Observer
from vkengine.compiler.primitives.views import Reshape
from vkengine.compiler.trace import current
from vkengine.core.errors import Error, InputTypeError, OutOfMemoryError
from vkengine.core.symbolic import pinned, symbols_in

_log = logging.getLogger("vkengine")
# Beyond these, checking captures takes as long as a small call does, and the user should know.
_MOST_QUIET_BYTES, _MOST_QUIET_PLACES = 4 << 20, 2000
_MOST_QUIET_RETRACES = 4  # for one cause


def compile(
    function: Callable[..., Any] | None = None, precision: str = "fp32"
) -> Callable[..., Any]:
    """A fast version of a function of arrays. It also works as a decorator.

    The first call runs the function on stand-ins for its arrays, and fuses and records what it
    does. Later calls replay that, at any sizes, without waiting for the GPU.

    >>> @vke.compile
    ... def centred(x):
    ...     return x - x.sum() / x.shape[0]
    >>> centred(vke.asarray([1.0, 3.0])).tolist()
    [-1.0, 1.0]

    Arguments and results are Arrays or NumPy arrays, in any nesting of tuples, lists, dicts and
    dataclasses; results come back as Arrays. Any other argument must be hashable, and each new
    value traces the function again. Writes to arrays and changes to containers reach the caller.

    >>> @vke.compile
    ... def step(state):
    ...     state["count"] = state["count"] + 1
    >>> state = {"count": vke.zeros(())}
    >>> step(state), step(state), state["count"].item()
    (None, None, 2.0)

    Arrays that it takes from variables, attributes or items are weights, packed once. If one is
    written or replaced, the next call traces again. So pass what changes often as an argument.

    >>> weights = vke.asarray([1.0, 2.0])
    >>> scaled = vke.compile(lambda x: x * weights)
    >>> scaled(vke.ones(2)).tolist()
    [1.0, 2.0]
    >>> weights = weights * 10
    >>> scaled(vke.ones(2)).tolist()
    [10.0, 20.0]

    Python itself runs only while tracing: a `print`, a clock or NumPy's random numbers act once.

    Args:
        precision: "fp32", or "fp16" to store activations and weights in float16 where it is safe.

    Raises:
        InputError: from a call, if the function needs an array's value, as `if x > 0` does, or
            writes to an array that it captured.
    """
    if function is None:
        return functools.partial(compile, precision=precision)
    compiled = _CompiledFunction(function, precision)

    # Copying the attributes of a callable object would keep its weights alive.
    @functools.wraps(function, updated=["__dict__"] if inspect.isfunction(function) else [])
    def call(*args: Any, **kwargs: Any) -> Any:
        return compiled.call(args, kwargs)

    return call


@dataclass(eq=False)
class _CallCase:
    """Calls with one skeleton of arguments and one state of captures. It has a trace or several."""

    skeleton: Any
    roots: list[Any]  # the function, and the objects among its constant arguments
    watch: CaptureWatch
    pins_sizes: bool = False


@dataclass(eq=False)
class _Outcome:
    """The part of a trace's result that is the same in every run."""

    effects: effects.Effects
    symbols: list[int]  # the ids of those in `effects`, whose values come with each run
    escaped: list[Array]  # which the function stored somewhere; their values are the last outputs
    side_effect: str  # if not empty, what the function did that only Python can do again


class _MayNeedPlainSizes(Exception):
    """The function raised a TypeError, as code written in C does for a symbolic size."""


class _CompiledFunction:
    def __init__(self, function: Callable[..., Any], precision: str) -> None:
        self._function = function
        self._name = getattr(function, "__name__", type(function).__name__)
        self._snapshots = Snapshots()
        self._compiled = Compiled(function, precision)
        self._cases: list[_CallCase] = []  # newest first; replaced, never changed in place
        self._lock = threading.RLock()
        self._retraces = Counter[str]()
        self._warnings: set[str] = set()

    def call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        arrays: list[Any] = []
        parts = trees.Parts()
        skeleton = trees.flatten((args, kwargs), arrays, parts)
        if current.trace is not None:  # The outer function's watch covers this one's captures.
            body = functools.partial(self._trace_nested, skeleton)
            outcome, outputs = self._compiled.run_body(None, body, arrays)
            return outcome.effects.repeat(parts.nodes, outputs, None)
        roots = [self._function, *parts.objects]
        for case in self._cases:
            if case.skeleton == skeleton and case.watch.holds(roots):
                return self._run(case, arrays, parts.nodes)
        return self._run_new(skeleton, roots, arrays, parts.nodes)

    def _run_new(self, skeleton: Any, roots: list[Any], arrays: list[Any], nodes: list[Any]) -> Any:
        try:
            hash(skeleton)
        except TypeError as error:
            raise InputTypeError(
                f"a compiled function takes arrays and hashable values, nested freely: {error}."
            ) from None
        with self._lock:
            old, difference = self._closest(skeleton, roots)
            if old is not None and (difference is None or difference.change is Change.DELETED):
                old.watch.accept_removals(roots)
                case, old = old, None
            else:
                case = self._add(skeleton, roots)
        if old is None or difference is None:
            return self._run(case, arrays, nodes)
        try:
            result = self._run(case, arrays, nodes)
        except Exception as error:
            is_passing = isinstance(error, OutOfMemoryError | MemoryError | OSError)
            if difference.change is not Change.EMPTIED or is_passing:
                raise
            # The caller has dropped weights to save memory, and their packed form is still there.
            self._discard([case])
            result = self._run(old, arrays, nodes)  # Wrong arguments fail here too.
            old.watch.accept_removals(roots)
            return result
        if difference.change is Change.EMPTIED:
            self._discard([old])
        self._count_retrace(f"`{difference.name}` has changed. Pass it as an array argument")
        return result

    def _closest(
        self, skeleton: Any, roots: list[Any]
    ) -> tuple[_CallCase | None, Difference | None]:
        """The case with this skeleton whose captures differ least from the present ones."""
        found = [(x, x.watch.difference(roots)) for x in self._cases if x.skeleton == skeleton]
        return min(found, key=lambda x: x[1].change if x[1] else 0, default=(None, None))

    def _add(self, skeleton: Any, roots: list[Any]) -> _CallCase:
        """A new case. Those whose weights have been replaced go first, to make room."""
        differences = {case: case.watch.difference(case.roots) for case in self._cases}
        self._discard(
            [case for case, x in differences.items() if x and x.change is Change.REPLACED]
        )
        self._discard(self._cases[TRACES_KEPT - 1 :])
        watch = CaptureWatch(roots, self._snapshots)
        self._warn_of_cost(watch)
        self._cases = [case := _CallCase(skeleton, roots, watch), *self._cases]
        return case

    def _discard(self, cases: list[_CallCase]) -> None:
        if not cases:
            return
        with self._lock:
            self._cases = [case for case in self._cases if case not in cases]
            self._compiled.forget(cases)

    def _run(self, case: _CallCase, arrays: list[Any], nodes: list[Any]) -> Any:
        body = functools.partial(self._trace, case)
        try:
            result = self._compiled.run_body(case, body, arrays)
        except _MayNeedPlainSizes as refusal:
            result, cause = None, str(refusal)
        if result is None:
            case.pins_sizes = True
            try:
                result = self._compiled.run_body(case, body, arrays)
            finally:
                case.pins_sizes = result is not None
            self._warn(f"needs its sizes as plain integers, so each shape is traced anew ({cause})")
        outcome, outputs, numbers = result
        if outcome.side_effect:
            self._discard([case])
            for array, output in zip(reversed(outcome.escaped), reversed(outputs), strict=False):
                array.content = output.content
            self._count_retrace(outcome.side_effect)
        if not numbers:
            return outcome.effects.repeat(nodes, outputs, None)
        values = dict(zip(outcome.symbols, numbers, strict=True))
        return outcome.effects.repeat(nodes, outputs, lambda leaf: values.get(id(leaf), leaf))

    def _trace(self, case: _CallCase, arguments: list[Array]) -> tuple[Any, ...]:
        trace = current.trace
        assert trace is not None
        trace.observer = observer = Observer(self._snapshots)
        trace.scope.is_exposed = True
        try:
            done, outputs = self._call(case, arguments, observer)
        except TypeError as error:
            if case.pins_sizes or isinstance(error, Error) or not trace.scope.symbols:
                raise
            raise _MayNeedPlainSizes(error) from None
        finally:
            trace.observer, trace.scope.is_exposed = None, False
        escaped = observer.escaped()
        for snapshot in observer.used:
            case.watch.include(snapshot)
        symbols = list(symbols_in(done))
        numbers = [x if x.scope is trace.scope else x.value for x in symbols]
        side_effect = "it stores arrays outside its arguments. Return them" if escaped else ""
        if not escaped and (difference := case.watch.difference(case.roots)):
            side_effect = f"it changes `{difference.name}`, which it also reads"
        outcome = _Outcome(done, list(map(id, symbols)), escaped, side_effect)
        return outcome, (*outputs, *escaped), tuple(numbers)

    def _call(
        self, case: _CallCase, arguments: list[Array], observer: Observer
    ) -> tuple[effects.Effects, list[Array]]:
        """The function gets Arrays of its own, so that any which outlive this call have escaped."""
        if case.pins_sizes:
            arguments = [dispatch.view(Reshape(pinned(x.shape)), x) for x in arguments]
        own = [observer.note(Array(x.content, x.device)) for x in arguments]
        done, outputs = effects.call(self._function, case.skeleton, own)
        return done, [Array(x.content, x.device) for x in map(asarray, outputs)]

    def _trace_nested(self, skeleton: Any, arguments: list[Array]) -> tuple[Any, ...]:
        done, outputs = effects.call(self._function, skeleton, arguments)
        return _Outcome(done, [], [], ""), tuple(outputs)

    def _count_retrace(self, cause: str) -> None:
        self._retraces[cause] += 1
        if self._retraces[cause] > _MOST_QUIET_RETRACES:
            self._warn(f"is traced again and again, which is slow, because {cause}")

    def _warn_of_cost(self, watch: CaptureWatch) -> None:
        sizes = watch.compared_bytes()
        if sum(sizes.values()) > _MOST_QUIET_BYTES:
            self._warn(
                f"compares {sum(sizes.values()) >> 20} MiB of NumPy arrays at each call, "
                f"mostly in `{max(sizes, key=sizes.__getitem__)}`, to notice writes. Capture "
                "them as vkengine Arrays, or make them read-only"
            )
        for name in watch.too_large:
            self._warn(f"will miss writes to `{name}`, a NumPy array that is too large to compare")
        if watch.place_count >= MOST_PLACES:
            self._warn(f"captures over {MOST_PLACES:,} values, and misses changes to the others")
        elif watch.place_count > _MOST_QUIET_PLACES:
            self._warn(f"checks over {_MOST_QUIET_PLACES:,} captured values at each call")

    def _warn(self, problem: str) -> None:
        if problem not in self._warnings:
            self._warnings.add(problem)
            _log.warning("The compiled function %s %s.", self._name, problem)
