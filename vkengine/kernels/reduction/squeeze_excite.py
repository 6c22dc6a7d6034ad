"""Squeeze-and-excite blocks in two dispatches; see `squeeze_excite.comp`."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from vkengine.core.dtypes import FLOAT32
from vkengine.core.integers import ceil_div
from vkengine.kernels.common.batched_matrices import matrices_frame
from vkengine.kernels.common.binding_splits import fits, split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.movement.chunks import chunked
from vkengine.kernels.movement.copy import contiguous, reshape
from vkengine.kernels.reduction.slabs import divide, resident_groups
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

GATE_INPUT = 4  # of the result's formula, after x and up to three extras
MOST_HIDDEN = 1024
_MOST_PARTS = 64  # of one slab, since each workgroup of the second dispatch adds them all up
_ROWS_IN_FLIGHT, _ROWS_IN_FLIGHT_IN_SOFTWARE = 8, 2


class Formulas(NamedTuple):
    """Three formulas in a row. The first two take a layer's product, and perhaps its bias."""

    joined: Formula
    hidden_end: int  # in steps
    gate_end: int


def squeeze_excite(
    builder: KernelBuilder,
    formulas: Formulas,
    x: Tensor,
    y: Tensor,
    weights: Sequence[Tensor],
    biases: dict[str, Tensor],
    extras: Sequence[Tensor],
) -> None:
    """`x` and `y` are (batch, channels, *pixels), and `y` is channels-last.

    `weights` are (channels, hidden) and (hidden, channels). `biases` go by the shader's names.
    """
    batch, channels, *plane = x.shape
    order, shape = (0, *range(2, x.ndim), 1), (batch, prod(plane), channels)
    x, y, *extras = [
        reshape(builder, t.broadcast(y.shape).permute(order), shape) for t in (x, y, *extras)
    ]
    first, second = (chunked(builder, matrix, 4) for matrix in weights)
    biases = {name: contiguous(builder, bias) for name, bias in biases.items()}
    hidden, resident = first.shape[1], resident_groups(builder)
    in_software = builder.info.kind == "software"
    constants = {
        "HIDDEN": int(hidden),
        "BATCH": _ROWS_IN_FLIGHT_IN_SOFTWARE if in_software else _ROWS_IN_FLIGHT,
    }

    def emit(
        band: Sequence[Tensor], parts: int, tensors: dict[str, Tensor], params: dict[str, Any]
    ) -> None:
        x, y, *extras = band
        excites = "known" in tensors
        frame, results = matrices_frame(y, formulas.joined if excites else None, extras, [x.layout])
        division = divide(builder, x, 1, in_one_dispatch=False)
        ends = {"HIDDEN_END": formulas.hidden_end, "GATE_END": formulas.gate_end}
        builder.emit(
            Dispatch(
                "squeeze_excite",
                division.slabs * parts,
                tensors | {"x": x} | (results if excites else {}),
                frame.constants | division.constants | constants | (ends if excites else {}),
                frame.params
                | params
                | {
                    "slabs": division.slabs,
                    "steps": division.steps,
                    "parts": parts,
                    "weights_stride": tensors["weights"].strides[0],
                    "pixels": shape[1],
                },
                x.size,
            )
        )

    # Only channels-last images can be cut into bands of rows.
    whole = [
        chunked(builder, x, 4),
        y,
        *[t if fits(builder, t) else chunked(builder, t, 4) for t in extras],
    ]
    for images in split_to_fit(builder, whole, [[0] * len(whole)]):
        bands = list(split_to_fit(builder, images, [[1] * len(images)]))
        divisions = [divide(builder, band[0], 1, in_one_dispatch=False) for band in bands]
        parts = [division.parts(resident, _MOST_PARTS) for division in divisions]
        counts = [
            n * ceil_div(channels, 4 * each.quads) for n, each in zip(parts, divisions, strict=True)
        ]
        shares = builder.empty((images[0].shape[0], sum(counts), 4 * ceil_div(hidden, 4)), FLOAT32)
        for number, band in enumerate(bands):
            params = {"shares": sum(counts), "first_share": sum(counts[:number])}
            emit(band, parts[number], {"found": shares, "weights": first}, params)
        for band, division in zip(bands, divisions, strict=True):
            tensors = {"known": shares, "weights": second, **biases}
            emit(band, division.parts(resident, division.steps), tensors, params)
