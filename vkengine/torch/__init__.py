"""Runs PyTorch modules: an importer of ATen graphs, for `torch.compile` and `torch.export`.

PyTorch is optional, so this module, unlike the others here, does not import it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any


def from_torch(
    module: Any,
    example_inputs: Sequence[Any] | Mapping[str, Any],
    dynamic_shapes: Any = None,
    precision: str = "fp32",
) -> Callable[..., Any]:
    """A PyTorch module as a function of Arrays, which can be part of a `vkengine.compile` program.

    The function takes Arrays, NumPy arrays or tensors wherever the examples have one, and returns
    what the module does, with Arrays for tensors. It does not wait for the GPU. When the module's
    weights change, the next call packs them again.

    >>> import torch
    >>> free_batch = [{0: torch.export.Dim.DYNAMIC}]
    >>> net = vke.from_torch(torch.nn.Linear(3, 2), [torch.zeros(4, 3)], free_batch)
    >>> net(vke.ones((7, 3))).shape
    (7, 2)

    Args:
        module: a `torch.nn.Module` on the CPU, which `torch.export` can trace.
        example_inputs: its positional arguments, or a dict of its keyword arguments.
        dynamic_shapes: the sizes that may vary, as for `torch.export.export`. By default none may.
        precision: "fp32", or "fp16" to store activations and weights in float16 where it is safe.

    Raises:
        UnsupportedError: naming all the module's operators that vkengine lacks.
        InputError: from a call whose arguments are unlike the examples.
    """
    from vkengine.torch.exported import ExportedFunction

    return ExportedFunction(module, example_inputs, dynamic_shapes, precision)
