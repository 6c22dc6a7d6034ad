"""`from_torch`: a module's graph from `torch.export`, as a function of Arrays."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree

from vkengine.array.array import Array
from vkengine.array.compiled import PRECISIONS
from vkengine.array.conversion import tensor_as_numpy
from vkengine.array.tracing import valid_while
from vkengine.core.errors import InputError, InputTypeError, UnsupportedError
from vkengine.torch import decompositions
from vkengine.torch.interpreter import AtenGraph
from vkengine.torch.programs import BoundGraph, Inputs
from vkengine.torch.signatures import Signature
from vkengine.torch.tensors import as_tensor
from vkengine.torch.weights import Weights

_HELD = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


class ExportedFunction:
    def __init__(
        self,
        module: torch.nn.Module,
        examples: Sequence[Any] | Mapping[str, Any],
        dynamic_shapes: Any,
        precision: str,
    ) -> None:
        if precision not in PRECISIONS:
            raise InputError(f"precision must be 'fp32' or 'fp16', not {precision!r}.")
        program = _export(module, examples, dynamic_shapes)
        self._precision = precision
        self._graph = graph = AtenGraph(program.graph_module)
        graph.check_supported()
        self._result_tree = program.call_spec.out_spec

        specs = list(enumerate(program.graph_signature.input_specs))
        if others := {
            x.kind.name for _, x in specs if x.kind not in (*_HELD, InputKind.USER_INPUT)
        }:
            raise UnsupportedError(f"the exported graph has inputs of kind {sorted(others)}.")
        held = {n: _slot(module, program, spec.target) for n, spec in specs if spec.kind in _HELD}
        given = [n for n, _ in specs if n not in held]
        self._signature = Signature(program, [graph.inputs[n] for n in given])

        # The graph returns the new values of what it writes first, and names each target.
        places = {spec.target if n in held else spec.arg.name: n for n, spec in specs}
        outputs = program.graph_signature.output_specs
        written = [places[x.target] for x in outputs if x.kind != OutputKind.USER_OUTPUT]
        state = [n for n in written if n in held]
        weights = [n for n in held if n not in state and graph.reads(graph.inputs[n])]
        arrays = [given[leaf] for leaf in self._signature.arrays] + state
        self._inputs = Inputs(weights, arrays, [given[leaf] for leaf in self._signature.numbers])
        self._written = [arrays.index(n) for n in written]
        self._state = [held[n] for n in state]
        self._owners, self._names = [held[n][0] for n in weights], [held[n][1] for n in weights]
        self._examples = [graph.inputs[n].meta["val"] for n in weights]
        self._bound = self._bind(None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given, numbers = self._signature.flatten(args, kwargs)
        given += [owner[name] for owner, name in self._state]
        bound = self._bound
        if not self._holds(bound):
            bound = self._bound = self._bind(bound)
        valid_while(partial(self._holds, bound))
        results = bound.run(list(map(tensor_as_numpy, given)), numbers, to_host=False)
        for position in self._written:
            if isinstance(tensor := given[position], torch.Tensor):
                torch.autograd.graph.increment_version(tensor)
        return _pytree.tree_unflatten(results, self._result_tree)

    def _tensors(self) -> list[torch.Tensor]:
        return list(map(dict.__getitem__, self._owners, self._names))

    def _holds(self, bound: BoundGraph) -> bool:
        return bound.weights.match(self._tensors())

    def _bind(self, previous: BoundGraph | None) -> BoundGraph:
        tensors = self._tensors()
        for name, now, then in zip(self._names, tensors, self._examples, strict=True):
            if (now.shape, now.dtype) != (then.shape, then.dtype):
                raise InputError(
                    f"the module's {name!r} has become {now.dtype} of shape {tuple(now.shape)}; "
                    "call from_torch again."
                )
        finish = partial(_write_back, self._written)
        weights = Weights(tensors)
        return BoundGraph(self._graph, self._inputs, weights, self._precision, finish, previous)


def _write_back(written: list[int], results: list[Any], arrays: Sequence[Array]) -> list[Any]:
    # A result may be a view of an argument, and must not change when that is written.
    results = [x.copy() if written and isinstance(x, Array) else x for x in results]
    for position, value in zip(written, results, strict=False):
        arrays[position][...] = value
    return results[len(written) :]


def _export(module: torch.nn.Module, examples: Any, dynamic_shapes: Any) -> Any:
    if not isinstance(module, torch.nn.Module):
        raise InputTypeError(f"from_torch takes a torch.nn.Module, not {type(module).__name__}.")
    if not isinstance(examples, tuple | list | Mapping):
        examples = (examples,)
    is_named = isinstance(examples, Mapping)
    examples = _pytree.tree_map(_example, dict(examples) if is_named else tuple(examples))
    args, kwargs = ((), examples) if is_named else (examples, {})
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # PyTorch's own use of it
        program = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)
        return program.run_decompositions(decompositions.for_export())


def _example(value: Any) -> Any:
    """A tensor of its own: `torch.export` would take two that are the same for one input."""
    if isinstance(value, Array | np.ndarray):
        return as_tensor(np.array(value.numpy() if isinstance(value, Array) else value, order="C"))
    if isinstance(value, torch.Tensor):
        return value.detach().clone(memory_format=torch.contiguous_format)
    return value


def _slot(module: torch.nn.Module, program: Any, path: str) -> tuple[dict[str, Any], str]:
    """The dict that holds a tensor, and its key, since `load_state_dict` may put another there."""
    owner_path, _, name = path.rpartition(".")
    owner = dict(module.named_modules(remove_duplicate=False)).get(owner_path)
    for holder in () if owner is None else (owner._parameters, owner._buffers, vars(owner)):
        if isinstance(holder.get(name), torch.Tensor):
            return holder, name
    return program.constants, path
