"""One matrix of weights, in any of the forms that the product shaders read."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from vkengine.core.integers import round_up
from vkengine.kernels.common.binding_splits import max_binding_bytes
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.matmul import packed_weights
from vkengine.kernels.movement.chunks import WIDEST_CHUNK, is_chunked
from vkengine.runtime.memory.tensor import Tensor

WIDEST_STRIP = 16


class Blocks(NamedTuple):
    """How weights are quantized; see `block_weights.glsl`."""

    bits: int
    size: int
    rounds_input: bool = False  # whether, at half precision, the other operand may become bytes


class Weights(NamedTuple):
    """Each tensor has a row for each column of the product. Strips add rows of padding."""

    tensors: dict[str, Tensor]  # `b`, and for blocks `scales` and perhaps `zeros`
    in_strips: bool
    blocks: Blocks | None = None

    @staticmethod
    def of_floats(builder: KernelBuilder, b: Tensor, in_strips: bool) -> "Weights | None":
        """A right operand, if it is one matrix whose columns can be read where they lie."""
        if b.ndim != 2:
            return None
        columns = b.permute((1, 0))
        if in_strips:
            return Weights({"b": packed_weights.whole(builder, columns, 0)}, True)
        return Weights({"b": columns}, False) if is_chunked(columns, WIDEST_CHUNK) else None

    def constants(self, builder: KernelBuilder) -> dict[str, Any]:
        if self.blocks is None:
            return {}
        found = {"BITS": self.blocks.bits, "BLOCK": self.blocks.size}
        if not self.in_strips:
            return found
        assert builder.matrix_units.right_columns is not None
        return found | builder.matrix_units.right_columns.constants()

    def most_columns(self, builder: KernelBuilder) -> int:
        """How many fit in one binding, in whole strips."""
        longest = max(abs(x.strides[0]) * x.dtype.itemsize for x in self.tensors.values())
        return max_binding_bytes(builder) // max(longest, 1) // WIDEST_STRIP * WIDEST_STRIP

    def columns(self, start: int, count: int) -> "Weights":
        """`start` must be at the start of a strip."""
        padded = min(round_up(count, WIDEST_STRIP), self.tensors["b"].shape[0] - start)
        kept = padded if self.in_strips else count
        return self._replace(tensors={n: x.slice(0, start, kept) for n, x in self.tensors.items()})

    def pieces(
        self, builder: KernelBuilder, results: list[Tensor]
    ) -> Iterator[tuple["Weights", list[Tensor]]]:
        """Columns that fit in one binding, with those of `results`, which have one shape."""
        total = results[0].shape[-1]
        most = self.most_columns(builder) or (WIDEST_STRIP if self.in_strips else 1)
        if total <= most:
            yield self, results
            return
        for start in range(0, total, most):
            count = min(most, total - start)
            yield self.columns(start, count), [y.slice(y.ndim - 1, start, count) for y in results]
