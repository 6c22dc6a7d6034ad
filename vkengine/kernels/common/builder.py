"""What a kernel may ask for while it plans its work."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from vkengine.core.dtypes import INT32, DType
from vkengine.core.errors import UnsupportedError
from vkengine.core.layout import Layout, Shape
from vkengine.kernels.common.fragment_layout import Arrangement, RightColumns
from vkengine.runtime.commands.faults import Check, Flag
from vkengine.runtime.commands.transfers import Transfers
from vkengine.runtime.device import quirks
from vkengine.runtime.device.info import DeviceInfo
from vkengine.runtime.memory.tensor import Memory, Tensor
from vkengine.runtime.pipelines.work import Dispatch


class MatrixFacts(Protocol):
    """Only for devices that have cooperative matrices."""

    @property
    def trusted(self) -> bool: ...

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
        self.checks: dict[Flag, Check] = {}
        self._allocate = allocate
        self._transfers = transfers

    def empty(
        self, shape: Shape, dtype: DType, order: Sequence[int] | None = None, pad_to: int = 1
    ) -> Tensor:
        """A new tensor with undefined contents, laid out as `Layout.dense` describes."""
        layout = Layout.dense(shape, order, pad_to)
        return Tensor(self.allocate(layout.extent()[1] * dtype.itemsize), dtype, layout)

    def allocate(self, nbytes: int) -> Memory:
        memory = self._allocate(nbytes)
        self.allocated.append(memory)
        return memory

    def upload(self, array: NDArray[Any]) -> Tensor:
        return self._transfers.upload(array)

    def table(self, array: NDArray[Any]) -> Tensor:
        """Values that follow from shapes and attributes, and that dispatches only read."""
        return self._transfers.upload_table(array)

    def index_flag(self, node: str, length: int) -> Tensor:
        """Where a shader of a model's node reports an index outside an axis of this length."""
        self.checks[flag := Flag()] = Check(node, length)
        return Tensor(flag, INT32, Layout.dense((2,)))

    def require_loop(self, turns: int, work: str) -> None:
        """Refuse `work` if the device would cut an invocation's loops of this length short."""
        if turns > quirks.most_loop_turns(self.info):
            raise UnsupportedError(f"{work} is too long for {self.info.name}.")

    def emit(self, dispatch: Dispatch) -> None:
        self.dispatches.append(dispatch)
