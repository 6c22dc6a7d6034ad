"""What stands behind an Array while a function is being traced.

The graph is pure, yet arrays can be written and can be views of each other. So a traced array is a
chain of views on a shared storage. A write gives the storage a new node, and each view derives its
own node from that when it is next read.
"""

from vkengine.compiler.ir import Node
from vkengine.compiler.primitives.movement import Overwrite
from vkengine.compiler.primitives.views import Broadcast, Permute, Reshape, Slice, View, viewed
from vkengine.compiler.trace import Trace
from vkengine.core.errors import InputError
from vkengine.core.layout import Layout
from vkengine.core.symbolic import hint, hints, resolve

READ_ONLY_BROADCAST = "a broadcast view repeats its elements, so it cannot be written; copy it."
WRITE_TO_CAPTURE = (
    "a compiled function cannot write to an array that it captured; pass the array as an argument."
)


class Storage:
    def __init__(self, trace: Trace, node: Node, captured: bool = False) -> None:
        self.trace = trace
        self.node = node
        self.captured = captured


class Traced:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self._origin: tuple[View, Traced] | None = None  # how this views which other array
        self.layout = Layout.dense(hints(storage.node.shape))
        self._derived_from = self._node = storage.node
        self.shape, self.dtype = storage.node.shape, storage.node.dtype

    @property
    def node(self) -> Node:
        if self._derived_from is not self.storage.node:
            self._derive_again()
        return self._node

    @property
    def views(self) -> tuple[View, ...]:
        """What leads from the whole storage to this array."""
        array, views = self, []
        while array._origin is not None:
            view, array = array._origin
            views.append(view)
        return tuple(reversed(views))

    def view(self, view: View) -> "Traced":
        node = self.storage.trace.add(view, self.node)
        layout = viewed(self.layout, resolve(view, hint))
        if layout is None:  # NumPy would copy, so later writes must not show through.
            return Traced(Storage(self.storage.trace, node))
        result = Traced(self.storage)
        result._origin, result.layout, result._node = (view, self), layout, node
        result.shape = node.shape
        return result

    def write(self, source: Node, scatter_axis: int | None = None, *places: Node) -> None:
        """Replace this array's elements by those of a node, as `Overwrite` describes."""
        if self.storage.captured:
            raise InputError(WRITE_TO_CAPTURE)
        array, chain = self, []
        while array._origin is not None:
            chain.append(array._origin)
            array = array._origin[1]
        trace, views = self.storage.trace, tuple([view for view, _ in reversed(chain)])
        if any(isinstance(view, Broadcast) for view in views):
            raise InputError(READ_ONLY_BROADCAST)
        if places or any(isinstance(view, Slice) for view in views):
            source = trace.add(Overwrite(views, scatter_axis), self.storage.node, source, *places)
        else:  # Nothing of the old contents remains.
            for view, parent in chain:
                undo = view.inverse() if isinstance(view, Permute) else Reshape(parent.shape)
                source = trace.add(undo, source)
        self.storage.node = source

    def _derive_again(self) -> None:
        """A loop rather than recursion: chains of views can be thousands long."""
        array, outdated = self, []
        while array._derived_from is not self.storage.node and array._origin is not None:
            outdated.append((array, *array._origin))
            array = array._origin[1]
        if array._origin is None:
            array._derived_from = array._node = self.storage.node
        for array, view, parent in reversed(outdated):
            array._derived_from = self.storage.node
            array._node = self.storage.trace.add(view, parent._node)
