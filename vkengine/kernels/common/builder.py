"""What a kernel may ask for while it plans its work."""

from collections.abc import Callable, Sequence
from math import prod
from operator import attrgetter, getitem
from typing import Any, Protocol

from numpy.typing import NDArray

from vkengine.core.dtypes import INT32, DType
from vkengine.core.errors import UnsupportedError
from vkengine.core.layout import Layout, Shape
from vkengine.core.symbolic import Symbolic, apply
from vkengine.kernels.common.fragment_layout import Arrangement, RightColumns
from vkengine.runtime.commands.faults import Check, IndexCheck
from vkengine.runtime.commands.transfers import Transfers
from vkengine.runtime.device import quirks
from vkengine.runtime.device.info import DeviceInfo
from vkengine.runtime.memory.tensor import Memory, Region, Tensor
from vkengine.runtime.pipelines.work import Dispatch

_SHAPE = attrgetter("shape")


class MatrixFacts(Protocol):
    """Only for devices that have cooperative matrices."""

    @property
    def trusted(self) -> bool: ...

    @property
    def bfloat16_trusted(self) -> bool: ...

    @property
    def int8_trusted(self) -> bool: ...

    @property
    def arrangement(self) -> Arrangement | None: ...

    @property
    def right_columns(self) -> RightColumns | None: ...


class KernelBuilder:
    """Collects dispatches. It is the same to a kernel whether they run now or are recorded."""

    def __init__(
        self,
        info: DeviceInfo,
        allocate: Callable[[int], Memory],
        transfers: Transfers,
        matrix_units: MatrixFacts,
    ) -> None:
        self.info = info
        self.matrix_units = matrix_units
        self.allocated: list[Memory] = []
        self.dispatches: list[Dispatch] = []
        self.checks: dict[Memory, Check] = {}  # by flag
        self.varying_tables: dict[Memory, Symbolic] = {}
        # Whether a primitive that updates or extends its first input may do so in that memory.
        self.in_place = False
        # If other shapes of a program's inputs can change the result's: the product of the sizes
        # that they cannot change.
        self.fixed_size: int | None = None
        # If the result is to be a part of a larger tensor: what offers it that place.
        self.place: Callable[[Sequence[int] | None], Tensor | None] | None = None
        self._allocate = allocate
        self._transfers = transfers

    def empty(
        self, shape: Shape, dtype: DType, order: Sequence[int] | None = None, pad_to: int = 1
    ) -> Tensor:
        """A new tensor with undefined contents, laid out as `Layout.dense` describes."""
        layout = Layout.dense(shape, order, pad_to)
        return Tensor(self.allocate(layout.extent()[1] * dtype.itemsize), dtype, layout)

    def result(
        self, shape: Shape, dtype: DType, order: Sequence[int] | None = None, pad_to: int = 1
    ) -> Tensor:
        """Like `empty`, for a primitive's result, whose innermost axis may have gaps after it."""
        place, self.place = self.place, None
        return (place and place(order)) or self.empty(shape, dtype, order, pad_to)

    def allocate(self, nbytes: int) -> Memory:
        memory = self._allocate(nbytes)
        self.allocated.append(memory)
        return memory

    def upload(self, array: NDArray[Any]) -> Tensor:
        return self._transfers.upload(array)

    def table(self, array: NDArray[Any]) -> Tensor:
        """Values that follow from shapes and attributes, and that dispatches only read.

        The array may be symbolic, from `symbolic.apply`. It is then made again for each new shape.
        """
        symbol: Any = array
        if type(symbol) is not Symbolic:
            return self._transfers.upload_table(array)
        sizes = apply(_SHAPE, symbol)
        shape = tuple([apply(getitem, sizes, axis) for axis in range(symbol.value.ndim)])
        dtype = symbol.value.dtype
        self.varying_tables[memory := Region(prod(shape) * dtype.itemsize)] = symbol
        return Tensor(memory, dtype, Layout.dense(shape))

    def flag(self, check: Any) -> Tensor:
        """Four words, cleared before each run, in which a shader reports a fault."""
        self.checks[memory := Region(0)] = check
        return Tensor(memory, INT32, Layout.dense((4,)))

    def index_flag(self, node: str, length: int) -> Tensor:
        """Where a shader of a model's node reports an index outside an axis of this length."""
        return self.flag(IndexCheck(node, length))

    def require_loop(self, turns: int, work: str) -> None:
        """Refuse `work` if the device would cut an invocation's loops of this length short."""
        if turns > quirks.most_loop_turns(self.info):
            raise UnsupportedError(f"{work} is too long for {self.info.name}.")

    def emit(self, dispatch: Dispatch) -> None:
        self.dispatches.append(dispatch)
