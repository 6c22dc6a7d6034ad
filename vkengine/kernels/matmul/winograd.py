"""3 x 3 convolutions in float32 by Winograd's F(2 x 2, 3 x 3), as 16 matrix products.

Larger patches would save more multiplications. But they lose a digit, and let a pixel disturb
results whose windows do not hold it.
"""

from vkengine.core import dtypes
from vkengine.core.attributes import Window
from vkengine.core.integers import ceil_div
from vkengine.kernels.common.batched_matrices import Frame
from vkengine.kernels.common.binding_splits import max_binding_bytes
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.matmul.matrices import matmul
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_PRODUCTS, _THREADS = 16, 128
_FEWEST_CHANNELS = 128  # With fewer, writing and reading the patches costs what the products save.
_FEWEST_PATCHES = 256  # Filters are transformed on each run, which few patches would not repay.
_LEAST_WORK_PER_UNIT = 2**22  # in multiplications; less does not repay three more kernels
_MOST_TEMPORARY_BYTES = 2**29


def suits(builder: KernelBuilder, x: Tensor, y: Tensor, window: Window) -> bool:
    """`x` and `y` are (groups, images, *spatial, channels)."""
    channels, filters = x.shape[-1], y.shape[-1]
    if (window.kernel, window.strides, window.dilations) != ((3, 3), (1, 1), (1, 1)):
        return False
    if x.shape[0] > 1 or channels % 4 or filters % 4 or min(channels, filters) < _FEWEST_CHANNELS:
        return False
    patches = y.shape[1] * ceil_div(y.shape[2], 2) * ceil_div(y.shape[3], 2)
    least_work = _LEAST_WORK_PER_UNIT * builder.info.limits.compute_units
    room = min(_MOST_TEMPORARY_BYTES, max_binding_bytes(builder))
    room //= _PRODUCTS * dtypes.FLOAT32.itemsize * max(channels, filters)
    fewest = max(_FEWEST_PATCHES, least_work // (36 * channels * filters))
    return fewest <= patches <= room and min(channels, filters) <= room


def convolve(builder: KernelBuilder, frame: Frame, tensors: dict[str, Tensor]) -> None:
    """Takes the implicit product that `matmul.glsl` describes."""
    x, weights = tensors["a"], tensors["b"]
    grid = [ceil_div(size, 2) for size in frame.params["out_size"]]
    builder.require_loop(9 * x.shape[-1], f"a convolution of {x.shape[-1]:,} channels")
    patches = _combined(builder, x, grid, frame.params["padding"], of_filters=False)
    filters = _combined(builder, weights, [1, 1], (0, 0), of_filters=True)
    products = builder.empty((*patches.shape[:2], frame.columns), dtypes.FLOAT32)
    matmul(builder, patches, filters.permute((0, 2, 1)), products)
    groups = ceil_div(products.size // (4 * _PRODUCTS), _THREADS)
    params = frame.params | {"channels": x.shape[-1]}
    bound = tensors | {"products": products}
    builder.emit(Dispatch("winograd_results", groups, bound, frame.constants, params))


def _combined(
    builder: KernelBuilder, x: Tensor, grid: list[int], padding: tuple[int, ...], of_filters: bool
) -> Tensor:
    _, images, height, width, channels = x.shape
    patches = images * grid[0] * grid[1]
    y = builder.empty((_PRODUCTS, patches, channels), dtypes.FLOAT32)
    params = {
        "patches": patches,
        "quads": channels // 4,
        "image_stride": x.strides[1],
        "size": (width, height),
        "strides": (x.strides[3], x.strides[2]),
        "padding": padding,
        "grid": grid,
    }
    groups = ceil_div(patches * (channels // 4), _THREADS)
    constants = {"OF_FILTERS": of_filters}
    builder.emit(Dispatch("winograd_operands", groups, {"y": y, "x": x}, constants, params))
    return y
