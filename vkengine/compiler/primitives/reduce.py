"""Primitives that combine the elements along axes."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core import dtypes
from vkengine.core.dtypes import DType, accumulator
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.copy import contiguous, dense_copy
from vkengine.kernels.reduction.reduce import reduce
from vkengine.kernels.reduction.scan import scan, total_runs
from vkengine.runtime.memory.tensor import Tensor


class Reduce(NamedTuple):
    """The result keeps the reduced axes, with size 1. Integer sums and products have 64 bits."""

    op: str  # sum, prod, max, min; mean, of floats; argmax or argmin, along one axis
    axes: tuple[int, ...]  # ascending

    def infer(self, x: Operand) -> Spec:
        shape = tuple([1 if axis in self.axes else size for axis, size in enumerate(x.shape)])
        if self.op in ("argmax", "argmin"):
            return Spec(shape, dtypes.INT64)
        widens = self.op in ("sum", "prod") and not dtypes.is_float(x.dtype)
        return Spec(shape, accumulator(x.dtype) if widens else x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        result = builder.empty(*out, x.layout.order())
        reduce(builder, self.op, x, self.axes, result)
        return result


class Scan(NamedTuple):
    """Running totals. Floats give floats, and integers and booleans give any integer dtype."""

    op: str  # add, multiply, maximum or minimum
    axis: int
    dtype: DType

    def infer(self, x: Operand) -> Spec:
        return Spec(x.shape, self.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        result = builder.empty(*out, x.layout.order())
        scan(builder, self.op, x, self.axis, result)
        return result


class RunTotals(NamedTuple):
    """Values in which the last of each run with equal keys (int32) has become the run's total."""

    op: str  # add, multiply, maximum or minimum
    axis: int

    def infer(self, values: Operand, keys: Operand) -> Spec:
        return Spec(values.shape, values.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, values: Tensor, keys: Tensor) -> Tensor:
        dtype = dtypes.FLOAT32 if dtypes.is_half(out.dtype) else out.dtype
        totals = dense_copy(builder, values, dtype)
        total_runs(builder, self.op, totals, keys, self.axis)
        return contiguous(builder, totals, out.dtype)
