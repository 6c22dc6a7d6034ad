"""The `torch.compile` backend, which PyTorch finds through an entry point.

AOTAutograd turns Dynamo's graph into a functional one of ATen operators, and at each call copies
what that returns into the inputs and buffers that were written.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NoReturn

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule

from vkengine.array.compiled import PRECISIONS
from vkengine.core.errors import Error, InputError, UnsupportedError
from vkengine.torch import decompositions
from vkengine.torch.runner import GraphRunner

_log = logging.getLogger("vkengine")


def compile_graph(
    module: GraphModule,
    examples: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(backend="vkengine")` calls for each graph. Inductor's `mode` is moot."""
    _report_break(module)
    try:
        precision = _precision(options or {})
        return _InferenceCall(module, examples, precision)
    except Error as error:
        # Dynamo would wrap the error in one of its own, or even go on without us on the CPU.
        return partial(_refuse, type(error), str(error))


def _refuse(kind: type[Error], message: str, *_: Any) -> NoReturn:
    raise kind(message)


def _precision(options: Mapping[str, Any]) -> str:
    if unknown := sorted(options.keys() - {"precision"}):
        raise InputError(f"the vkengine backend has only the option 'precision', not {unknown}.")
    precision: str = options.get("precision", "fp32")
    if precision not in PRECISIONS:
        raise InputError(f"precision must be 'fp32' or 'fp16', not {precision!r}.")
    return precision


def _report_break(module: GraphModule) -> None:
    ending = getattr(module, "compile_subgraph_reason", None)
    if ending is not None and ending.graph_break and ending.user_stack:
        frame = ending.user_stack[-1]
        _warn_once(f"{frame.filename}:{frame.lineno}", ending.reason.strip().partition("\n")[0])


@cache
def _warn_once(place: str, reason: str) -> None:
    _log.warning(
        "torch.compile breaks the graph at %s (%s), so PyTorch runs that step on the CPU. "
        "With fullgraph=True it is traced or refused instead.",
        place,
        reason,
    )


class _InferenceCall:
    """One of Dynamo's graphs, run without gradients whatever the caller's mode."""

    def __init__(self, module: GraphModule, examples: Sequence[Any], precision: str) -> None:
        results = module.graph.output_node().args[0]
        self._tracked_inputs = _needing_gradients(examples)
        self._tracked_results = _needing_gradients([x.meta.get("example_value") for x in results])
        self._final_grad_mode = _remove_grad_modes(module)
        compiler = aot_autograd(
            fw_compiler=lambda graph, _: GraphRunner(graph, precision),
            decompositions=decompositions.for_compile(),
        )
        with torch.no_grad(), decompositions.composites_kept_whole():
            self._run = compiler(module, examples)

    def __call__(self, *arguments: Any) -> Any:
        was_enabled = torch.is_grad_enabled()
        torch._C._set_grad_enabled(False)
        try:
            results = list(self._run(*arguments))
            if self._tracked_results:
                torch._C._set_grad_enabled(True)
                self._mark(results, arguments)
        finally:
            torch._C._set_grad_enabled(was_enabled)
        if self._final_grad_mode is not None:
            torch._C._set_grad_enabled(self._final_grad_mode)
        return results

    def _mark(self, results: list[Any], arguments: Sequence[Any]) -> None:
        sources = [arguments[position] for position in self._tracked_inputs]
        for position in self._tracked_results:
            if not any(results[position] is source for source in sources):
                results[position] = _NoBackward.apply([results[position]], *sources)


class _NoBackward(torch.autograd.Function):  # type: ignore[misc]
    """Ties a result to its sources, so that `backward` fails rather than leave them out unseen."""

    @staticmethod
    def forward(_: Any, boxed: list[torch.Tensor], *sources: torch.Tensor) -> torch.Tensor:
        # Autograd would take a tensor argument that is returned for a view, and forbid writes.
        return boxed[0].detach()

    @staticmethod
    def backward(_: Any, gradient: torch.Tensor) -> NoReturn:
        raise UnsupportedError(
            "the vkengine backend is for inference, and has no backward pass. Train the model "
            "uncompiled, or call the compiled part under torch.no_grad()."
        )


def _needing_gradients(values: Sequence[Any]) -> list[int]:
    return [n for n, x in enumerate(values) if isinstance(x, torch.Tensor) and x.requires_grad]


def _remove_grad_modes(module: GraphModule) -> bool | None:
    """Drop the graph's own switches of the mode, and return the last that it makes, if any."""
    switches = module.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
    modes = [node.args[0] for node in switches]
    for node in switches:
        module.graph.erase_node(node)
    module.recompile()
    return modes[-1] if modes else None
