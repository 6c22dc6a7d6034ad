"""`Session`: `compile`, applied to an ONNX model."""

import functools
import itertools
import logging
from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from vkengine.array.array import Array
from vkengine.array.compiled import Compiled
from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.errors import InputError, InputTypeError
from vkengine.core.symbolic import Number
from vkengine.onnx.feeds import checked, checker
from vkengine.onnx.labels import finishers
from vkengine.onnx.loading import hub
from vkengine.onnx.loading.files import Source, open_model
from vkengine.onnx.loading.importer import import_model
from vkengine.onnx.tracing import interpreter
from vkengine.onnx.tracing.graphs import OnnxGraph
from vkengine.onnx.tracing.shape_inputs import shape_inputs
from vkengine.onnx.tracing.values import HostTensor, OnnxValue, standing_for, to_arrays
from vkengine.onnx.types import ValueInfo, is_small_type, refuse_unsupported, value_info
from vkengine.runtime.engine import Device, as_device, open_default_in_background

_log = logging.getLogger("vkengine")
# Each new value of a feed that is read on the host is recorded anew. Longer feeds are data.
_MOST_ON_HOST = 16


class _OnHost(NamedTuple):
    """A feed whose elements also reach the trace as symbolic numbers."""

    position: int
    shape: tuple[int, ...]


class Session:
    """An ONNX model on a GPU. `model` is a path, an `hf://` address, bytes or a `ModelProto`.

    `inputs` and `outputs` describe it. `run` is safe from many threads. A pickled session holds its
    source, and opens again on the default device of the process that loads it.

    With `precision="fp32"` nothing is computed below float32. "fp16" stores weights and activations
    in half precision, and uses matrix units. Inputs and outputs keep their types either way. A
    damaged file is a `ModelError`, and operators that vkengine lacks are an `UnsupportedError`.

    >>> session = vke.Session("double.onnx")  # y = 2 * x
    >>> [(x.name, x.shape) for x in session.inputs]
    [('x', ('n',))]
    >>> session.run(None, {"x": np.float32([1, 2])})
    [array([2., 4.], dtype=float32)]
    """

    __module__ = "vkengine"  # the path that pickles name

    _repeats_queued = False  # so that results `on_device` can be passed on without waiting

    def __init__(
        self, model: Source, precision: str = "fp32", device: Device | None = None
    ) -> None:
        if device is None:
            open_default_in_background()
        self._source = hub.portable(model)
        proto, weights = open_model(hub.resolve(self._source))
        graph = import_model(proto, weights)
        self._declared = {x.name: value_info(x) for x in proto.graph.input}
        self.inputs = [x for x in self._declared.values() if x.name not in graph.constants]
        self.outputs = list(graph.declared)
        self._finishers = {name: f for name, f in finishers(graph).items() if name in graph.outputs}
        for info in (*self.inputs, *(x for x in self.outputs if x.name not in self._finishers)):
            refuse_unsupported(info)
        self.precision = precision
        self.device = as_device(device)
        self._output_names = frozenset(graph.outputs)
        self._small_outputs = _small_types(self.outputs)
        # The inputs of every call come first, so that their fixed axes go by position.
        self._regular = [x for x in self.inputs if x.kind == "tensor" and not x.optional]
        self._checkers = [(x.name, checker(x)) for x in self._regular]
        names = [x.name for x in self._regular]
        on_host = shape_inputs(graph, [x.name for x in self._regular if _has_fixed_shape(x)])
        self._shape_inputs = [position for position, name in enumerate(names) if name in on_host]
        self._compiled: Compiled | None = Compiled(
            functools.partial(_trace, graph, names, _small_types(self._declared.values())),
            precision,
            self.device,
            [_fixed_axes(x) for x in self._regular],
            self._repeats_queued,
        )
        stored = {x.dtype for x in graph.constants.values()} | {x.dtype for x in self.inputs}
        if precision == "fp32" and (
            halves := [x for x in stored if x is not None and dtypes.is_half(x)]
        ):
            _log.warning(
                'This %s model is computed in float32; precision="fp16" is faster.', halves[0]
            )

    def run(
        self, output_names: Sequence[str] | None, feeds: Mapping[str, Any], on_device: bool = False
    ) -> list[Any]:
        """The named outputs (all, if None) as NumPy arrays, or as Arrays without waiting.

        `feeds` maps the names of inputs to NumPy arrays or Arrays of the declared types. Sizes that
        the model leaves open may change from run to run. `on_device` selects Arrays, but a
        classifier's strings and dicts always come to the host.

        >>> session = vke.Session("double.onnx")  # y = 2 * x
        >>> (y,) = session.run(["y"], {"x": np.float32([1, 2])}, on_device=True)
        >>> session.run(None, {"x": y})
        [array([4., 8.], dtype=float32)]
        """
        compiled = self._compiled
        if compiled is None:
            raise InputError("this session is closed.")
        try:
            arguments = [check(feeds[name]) for name, check in self._checkers]
        except KeyError:
            raise self._wrong_names(feeds) from None
        except (TypeError, IndexError):
            if isinstance(feeds, Mapping):
                raise
            raise InputTypeError("feeds come as a dict from input names to arrays.") from None
        options: dict[str, Any] = {}
        if len(feeds) != len(arguments) or len(arguments) != len(self.inputs):
            options["others"] = self._other_feeds(feeds)
        if output_names is not None and (wanted := self._checked_outputs(output_names)):
            options["outputs"] = wanted
        numbers: list[Number] = []
        for position in self._shape_inputs:
            feed = arguments[position]
            if isinstance(feed, np.ndarray) and feed.ndim <= 1 and feed.size <= _MOST_ON_HOST:
                options.setdefault("on_host", []).append(_OnHost(position, feed.shape))
                numbers += feed.ravel().tolist()
        results: list[Any] = compiled.run(arguments, options, not on_device, numbers)
        if self._finishers or (self._small_outputs and not on_device):
            for position, name in enumerate(options.get("outputs", [x.name for x in self.outputs])):
                if name in self._finishers:
                    results[position] = self._finishers[name](np.asarray(results[position]))
                elif name in self._small_outputs and isinstance(results[position], np.ndarray):
                    results[position] = results[position].astype(self._small_outputs[name])
        return results

    def close(self) -> None:
        """Give back the session's memory. Results that it returned stay valid.

        The end of a `with` block does the same.

        >>> session = vke.Session("double.onnx")  # y = 2 * x
        >>> (y,) = session.run(None, {"x": np.float32([1, 2])}, on_device=True)
        >>> session.close()
        >>> y.tolist()
        [2.0, 4.0]
        """
        compiled, self._compiled = self._compiled, None
        if compiled is not None:
            compiled.clear()
            self.device.pool.clear()

    def __getstate__(self) -> tuple[Source, str]:
        return self._source, self.precision

    def __setstate__(self, state: tuple[Source, str]) -> None:
        Session.__init__(self, *state)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _other_feeds(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """Sequences, optionals, and feeds that replace an initializer."""
        required = {x.name for x in self.inputs if not x.optional}
        if not required <= feeds.keys() <= self._declared.keys():
            raise self._wrong_names(feeds)
        return {
            name: checked(info, feeds.get(name))
            for name, info in self._declared.items()
            if info not in self._regular and (name in feeds or info.optional)
        }

    def _wrong_names(self, feeds: Mapping[str, Any]) -> InputError:
        missing = [x.name for x in self.inputs if x.name not in feeds and not x.optional]
        problems = [f"input {name!r} is missing" for name in missing]
        problems += [f"there is no input {name!r}" for name in feeds if name not in self._declared]
        return InputError(
            f"{'; '.join(problems)}. The model takes {[x.name for x in self.inputs]}."
        )

    def _checked_outputs(self, names: Sequence[str]) -> tuple[str, ...]:
        if isinstance(names, str):
            raise InputTypeError(f"output names come as a list, such as [{names!r}].")
        for name in (names := tuple(names)):
            if name not in self._output_names:
                known = [x.name for x in self.outputs]
                raise InputError(f"there is no output {name!r}. The model has {known}.")
        return names


def _small_types(infos: Iterable[ValueInfo]) -> dict[str, DType]:
    """By name, the types that are widened on the way to the device, and narrowed again after."""
    return {x.name: x.dtype for x in infos if x.dtype is not None and is_small_type(x.dtype)}


def _has_fixed_shape(info: ValueInfo) -> bool:
    """A feed of varying length would need a trace for each length."""
    return all(isinstance(size, int) for size in info.shape or ())


def _fixed_axes(info: ValueInfo) -> set[int]:
    return {axis for axis, size in enumerate(info.shape or ()) if isinstance(size, int)}


def _trace(
    graph: OnnxGraph,
    names: Sequence[str],
    small_types: Mapping[str, DType],
    *regular: Array,
    others: Mapping[str, OnnxValue] | None = None,
    outputs: Sequence[str] | None = None,
    on_host: Sequence[_OnHost] = (),
    numbers: Sequence[Number] = (),
) -> list[Any]:
    given: dict[str, OnnxValue] = {**dict(zip(names, regular, strict=True)), **(others or {})}
    elements = iter(numbers)
    for position, shape in on_host:
        own = itertools.islice(elements, prod(shape))
        given[names[position]] = HostTensor.of(own, regular[position].dtype, shape)
    for name, dtype in small_types.items():
        if isinstance(feed := given.get(name), Array):
            given[name] = standing_for(dtype, feed)
    return [to_arrays(value) for value in interpreter.run(graph, given, outputs)]
