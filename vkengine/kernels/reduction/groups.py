"""The Python side of `groups.glsl` and `combine.glsl`, on which reductions and scans are built."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf, prod
from typing import Any

import numpy as np

from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.errors import UnsupportedError
from vkengine.core.integers import ceil_div, next_power_of_two
from vkengine.core.layout import Layout, collapse
from vkengine.core.symbolic import apply
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import operation_code, scalar_words
from vkengine.kernels.common.strided_iteration import Access, access
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

THREADS = 256
OTHER_AXES = 3
# So many teams side by side read a few whole cache lines from each row.
_TEAMS_ABREAST = 16


def combine_code(builder: KernelBuilder, op: str, dtype: DType) -> int:
    """The OP constant for "add", "multiply", "maximum" or "minimum"."""
    is_arithmetic = op in ("add", "multiply")
    if is_arithmetic and dtype == dtypes.FLOAT64 and "float64" not in builder.info.features:
        raise UnsupportedError(f"{builder.info.name} cannot {op} float64; convert to float32.")
    return operation_code(op)


def as_lines(tensors: Sequence[Tensor], axis: int) -> list[Tensor]:
    """The tensors with `axis` last, and the others merged in the memory order of the first."""
    others = [a for a in tensors[0].layout.order() if a != axis]
    sizes, strides = collapse(
        [tensors[0].shape[a] for a in others], [[t.strides[a] for a in others] for t in tensors]
    )
    padding = OTHER_AXES - len(sizes)
    return [
        tensor.view(
            Layout(
                (*[1] * padding, *sizes, tensor.shape[axis]),
                (*[0] * padding, *steps, tensor.strides[axis]),
                tensor.layout.offset,
            )
        )
        for tensor, steps in zip(tensors, strides, strict=True)
    ]


def runs_along(lines: Tensor) -> bool:
    """Whether the elements of a line are closer to each other than to those of the next line."""
    return lines.shape[-2] == 1 or abs(lines.strides[-1]) <= abs(lines.strides[-2])


def line_access(lines: Tensor, along: bool) -> Access:
    """How to reach four neighbours `along` a line, or else from four neighbouring lines."""
    shape, strides, offset = lines.layout
    *outer, row, line = [0 if n == 1 else stride for n, stride in zip(shape, strides, strict=True)]
    best = access(offset, [*outer, row, line] if along else [*outer, line, row])
    return Access.VECTOR if best == Access.VECTOR else Access.STRIDED


def line_splits(builder: KernelBuilder, lines: Sequence[Tensor]) -> Iterator[Sequence[Tensor]]:
    """`split_to_fit` that keep lines whole."""
    return split_to_fit(builder, lines, [[axis] * len(lines) for axis in range(OTHER_AXES)])


def largest_team(along: bool, teams_per_row: int) -> int:
    return THREADS if along else THREADS // min(next_power_of_two(teams_per_row), _TEAMS_ABREAST)


def team_dispatch(
    builder: KernelBuilder,
    shader: str,
    op: str,
    tensors: dict[str, Tensor],
    y: Tensor,
    constants: Mapping[str, Any],
    params: Mapping[str, Any],
) -> Dispatch:
    """Work on the lines of the tensor "x". `params` include team_size, teams and part_length."""
    x = tensors["x"]
    parts = apply(max, 1, ceil_div(x.shape[-1], params["part_length"]))
    return Dispatch(
        shader,
        parts * ceil_div(params["teams"] * params["team_size"], THREADS),
        tensors,
        {"OP": combine_code(builder, op, x.dtype), **constants},
        {
            "shape": innermost_first(x.shape),
            "x_strides": innermost_first(x.strides),
            "y_strides": innermost_first(y.strides),
            "neutral": scalar_words(_neutral(op, x.dtype), x.dtype),
            **params,
        },
        prod(x.shape),
    )


def innermost_first(values: Sequence[int]) -> list[int]:
    return [*values[-2::-1], values[-1]]


def _neutral(op: str, dtype: DType) -> float:
    if op in ("add", "multiply"):
        return int(op == "multiply")
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if op == "maximum" else np.iinfo(dtype).max
    lowest = -inf if dtypes.is_float(dtype) else 0
    return lowest if op == "maximum" else inf
