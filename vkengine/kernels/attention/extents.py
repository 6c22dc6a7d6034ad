"""Where a mask that a model spells out hides keys, and where it changes nothing."""

from collections.abc import Sequence

from vkengine.core import dtypes
from vkengine.kernels.common.batched_matrices import frame
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

EXTENT_WORDS = 5
_THREADS = 64
_SLOTS = {"y": 0, "mask": 1, "visible": 2}
_UNUSED = dict.fromkeys(
    ("batches", "k_stride", "v_stride", "splits", "scale", "query_scale", "when_masked"), 0
)


def mask_extents(
    builder: KernelBuilder, masks: Sequence[Tensor], keys: int, hidden: float, y: Tensor
) -> None:
    """See the shader. `masks` are `visible`, `mask` or both, and broadcast to the rows of `y`."""
    builder.require_loop(2 * (keys // _THREADS + _THREADS), f"a mask of {keys:,} keys")
    names = ["y", *["visible" if x.dtype == dtypes.BOOL else "mask" for x in masks]]
    tensors = [y, *[x.broadcast((*y.shape[:-1], keys)) for x in masks]]
    cuts = [[axis] * len(tensors) for axis in range(y.ndim - 1)]
    for pieces in split_to_fit(builder, tensors, cuts):
        bound = dict(zip(names, pieces, strict=True))
        rows = frame({_SLOTS[name]: x.layout for name, x in bound.items()})
        constants = {"BATCH_RANK": rows.constants["BATCH_RANK"]}
        params = rows.params | _UNUSED | {"keys": keys, "hidden": hidden}
        builder.emit(Dispatch("mask_extents", rows.batch * rows.rows, bound, constants, params))
