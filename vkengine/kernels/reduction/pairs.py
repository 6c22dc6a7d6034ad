"""What support vector machines need beyond products: distances, and the coupling of pairs."""

from vkengine.core.errors import UnsupportedError
from vkengine.core.integers import ceil_div
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.copy import contiguous
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_THREADS = 64
_MOST_SWEEPS, _TOLERANCE = 100, 0.005  # libsvm's; the second is shared among the classes
_USUAL_SWEEPS = 4


def squared_distances(builder: KernelBuilder, a: Tensor, b: Tensor, y: Tensor) -> None:
    depth = a.shape[1]
    builder.require_loop(depth, f"a distance over {depth} features")
    for pieces in split_to_fit(builder, [y, a, b], [(0, 0, None), (1, None, 0)]):
        tensors, (rows, columns) = dict(zip("yab", pieces, strict=True)), pieces[0].shape
        strides = {f"{name}_strides": x.strides for name, x in tensors.items()}
        params = {"rows": rows, "columns": columns, "depth": depth, **strides}
        groups = ceil_div(ceil_div(rows, 4) * ceil_div(columns, 4), _THREADS)
        builder.emit(Dispatch("distances", groups, tensors, {}, params, 3 * rows * columns * depth))


def couple(builder: KernelBuilder, forms: Tensor, y: Tensor) -> None:
    """Fill the dense (rows, classes) `y` from (rows, classes, classes) quadratic forms."""
    classes, work = int(y.shape[1]), f"coupling {y.shape[1]} classes"
    if classes > builder.info.limits.invocations:
        raise UnsupportedError(f"{work} needs a larger workgroup than {builder.info.name} has.")
    builder.require_loop(3 * classes * _MOST_SWEEPS, work)
    params = {"most_sweeps": _MOST_SWEEPS, "tolerance": _TOLERANCE / classes}
    for target, part in split_to_fit(builder, [y, contiguous(builder, forms)], [(0, 0)]):
        tensors, flops = {"y": target, "forms": part}, 16 * _USUAL_SWEEPS * part.size
        builder.emit(
            Dispatch("couple", part.shape[0], tensors, {"THREADS": classes}, params, flops)
        )
