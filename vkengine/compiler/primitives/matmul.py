"""Matrix products and convolution.

An `epilogue` is an elementwise chain that has been fused in. Its first input is the plain result,
and its others follow the operands. With `half`, operands may be rounded to float16. With `packed`,
the weights come from `PackStrips`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core.attributes import Window
from vkengine.core.dtypes import FLOAT16, DType
from vkengine.core.errors import InputError
from vkengine.core.integers import round_up
from vkengine.core.layout import Shape
from vkengine.core.shapes import broadcast_shapes
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.matmul import first_layer, packed_weights
from vkengine.kernels.matmul.conv import convolve, is_depthwise, weight_order
from vkengine.kernels.matmul.depthwise import depthwise
from vkengine.kernels.matmul.matrices import matmul
from vkengine.kernels.matmul.weights import Weights
from vkengine.kernels.movement.chunks import WIDEST_CHUNK, widest_chunk
from vkengine.kernels.movement.copy import dense_copy
from vkengine.runtime.memory.tensor import Tensor


class MatMul(NamedTuple):
    """Of two floating-point operands with at least two axes each."""

    epilogue: Formula | None = None
    half: bool = False
    packed: bool = False

    def infer(self, a: Operand, b: Operand, *extras: Operand) -> Spec:
        if a.shape[-1] != b.shape[-2]:
            raise InputError(f"matmul: the inner sizes of shapes {a.shape} and {b.shape} differ.")
        batch = broadcast_shapes([a.shape[:-2], b.shape[:-2]], "matmul's batch")
        return Spec((*batch, a.shape[-2], b.shape[-1]), a.dtype)

    def lower(
        self, builder: KernelBuilder, out: Spec, a: Tensor, b: Tensor, *extras: Tensor
    ) -> Tensor:
        result = builder.result(*out)
        matmul(builder, a, b, result, self.epilogue, extras, self.half, self.packed)
        return result

    def weights(self, builder: KernelBuilder, tensors: Sequence[Tensor]) -> Weights | None:
        return Weights.of_floats(builder, tensors[0], self.packed)

    def weight_order(self, shape: Shape) -> Shape:
        return (*range(len(shape) - 2), len(shape) - 1, len(shape) - 2)

    def strip_axis(self, builder: KernelBuilder, shape: Shape) -> int | None:
        """Where the columns are in `weight_order`, if such weights can be kept as strips."""
        return (
            len(shape) - 2
            if 0 not in shape and packed_weights.can_hold(builder, shape[-2:-1])
            else None
        )


class Conv(NamedTuple):
    """Of an NCHW image and OIHW weights, in one to three dimensions."""

    window: Window
    groups: int
    epilogue: Formula | None = None
    half: bool = False
    packed: bool = False

    def infer(self, x: Operand, weights: Operand, *extras: Operand) -> Spec:
        filters, channels, *kernel = weights.shape
        if x.shape[1] != channels * self.groups or filters % self.groups != 0:
            raise InputError(
                f"conv: weights of shape {weights.shape} in {self.groups} group(s) "
                f"do not fit an input of shape {x.shape}."
            )
        sizes = []
        for size, taps, stride, dilation, before, after in zip(
            x.shape[2:], *self.window, strict=True
        ):
            room = size + (before + after - (taps - 1) * dilation - 1)
            if room < 0:
                raise InputError(
                    f"conv: a kernel of shape {tuple(kernel)} is larger than the padded input "
                    f"of shape {x.shape}."
                )
            sizes.append(room // stride + 1)
        return Spec((x.shape[0], filters, *sizes), x.dtype)

    def lower(
        self, builder: KernelBuilder, out: Spec, x: Tensor, weights: Tensor, *extras: Tensor
    ) -> Tensor:
        if is_depthwise(weights.shape, self.groups):
            return depthwise(builder, x, weights, out, self.window, self.epilogue, extras)
        # Padded channels let the next convolution read this result as it is.
        pad_to = chunk if out.shape[1] > (chunk := widest_chunk(out.dtype)) else 1
        result = builder.result(*out, (0, *range(2, x.ndim), 1), pad_to)
        window, groups, epilogue, half, packed = self
        convolve(builder, x, weights, result, window, groups, epilogue, extras, half, packed)
        return result

    def weight_order(self, shape: Shape) -> Shape:
        return weight_order(shape, self.groups)

    def strip_axis(self, builder: KernelBuilder, shape: Shape) -> int | None:
        if 0 in shape or not packed_weights.can_hold(builder, (*shape[2:], shape[1])):
            return None
        whole_strips = shape[0] // self.groups % packed_weights.strip_width(builder) == 0
        return 0 if self.groups == 1 or whole_strips else None


class JoinTaps(NamedTuple):
    """An NCHW image whose pixels have, as channels, all that a window's row would read there."""

    taps: int
    stride: int
    dilation: int
    pad_before: int
    width: int  # of the result

    def infer(self, x: Operand) -> Spec:
        return Spec((x.shape[0], self.taps * x.shape[1], *x.shape[2:-1], self.width), x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        order = (0, *range(2, x.ndim), 1)
        *outer, channels = (out.shape[axis] for axis in order)
        padded = builder.empty((*outer, round_up(channels, WIDEST_CHUNK)), out.dtype)
        y = padded.slice(len(outer), 0, channels)
        first_layer.join_taps(
            builder, x.permute(order), y, self.stride, self.dilation, self.pad_before
        )
        return y.permute([order.index(axis) for axis in range(x.ndim)])


class Pack(NamedTuple):
    """Weights in the memory order and the type that their kernel reads."""

    order: Shape
    dtype: DType

    def infer(self, weights: Operand) -> Spec:
        return Spec(weights.shape, self.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, weights: Tensor) -> Tensor:
        pad_to = widest_chunk(out.dtype) if out.dtype.itemsize <= 2 else 4
        return dense_copy(builder, weights, out.dtype, self.order, pad_to)


class PackStrips(NamedTuple):
    """Weights for matrix units, which no other kernel can read. `order` is as for `Pack`."""

    order: Shape
    column_axis: int  # in that order
    dtype: DType = FLOAT16

    def infer(self, weights: Operand) -> Spec:
        return Spec(weights.shape, self.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, weights: Tensor) -> Tensor:
        packed = packed_weights.pack(
            builder, weights.permute(self.order), self.column_axis, self.dtype
        )
        return packed.permute([self.order.index(axis) for axis in range(weights.ndim)])
