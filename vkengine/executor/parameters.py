"""The table from which a schedule's dispatches read all that depends on sizes.

It holds fault flags, uniform blocks, grids and the kernels' own tables. Each run copies its table
to the device ahead of its dispatches, so runs at different shapes can be in flight together.
"""

import struct
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.core.integers import round_up
from vkengine.core.size_function import SizeFunction
from vkengine.core.symbolic import Symbolic, hint, identity
from vkengine.runtime.commands.binding import Fields, TableEntry, packed
from vkengine.runtime.memory.pool import ALIGNMENT

_WORD, _VECTOR = 4, 16
_GRID = struct.Struct("<3I")


class ParameterTable:
    """Entries are added, then `finish` is called, and then `fill` for each shape."""

    def __init__(self, flag_bytes: int) -> None:
        self._constant = bytearray(flag_bytes)
        self._words: dict[tuple[int, str], int] = {}  # each distinct one, by symbol and format
        self._symbols: list[Symbolic] = []
        self._copies: list[tuple[int, int]] = []  # which word goes to which place
        self._arrays: dict[int, tuple[Symbolic, TableEntry]] = {}
        self._blocks: dict[Hashable, TableEntry] = {}
        self._grids: dict[Hashable, TableEntry] = {}

    @property
    def nbytes(self) -> int:
        return len(self._constant)

    @property
    def varies(self) -> bool:
        """Whether it holds anything but flags."""
        return bool(self._blocks or self._grids or self._arrays)

    def add_block(self, block: Fields | bytes) -> TableEntry | bytes:
        """A uniform block, which stays as it is unless it varies."""
        if isinstance(block, bytes):
            return block
        constant, varying = block
        key = constant, *[(offset, number.index) for offset, _, number in varying]
        if (entry := self._blocks.get(key)) is None:
            entry = self._blocks[key] = self._add(constant + bytes(-len(constant) % _VECTOR))
            for offset, kind, number in varying:
                self._vary(entry.start + offset, number, kind)
        return entry

    def add_grid(self, groups: Any) -> TableEntry:
        """The grid of an indirect dispatch."""
        if (entry := self._grids.get(key := identity(groups))) is None:
            entry = self._grids[key] = self._add(_GRID.pack(hint(groups), 1, 1), _WORD)
            self._vary(entry.start, groups, "I")
        return entry

    def add_array(self, array: Symbolic, room: int) -> TableEntry:
        if array.index not in self._arrays:
            self._arrays[array.index] = array, self._add(bytes(round_up(room or 1, ALIGNMENT)))
        return self._arrays[array.index][1]

    def finish(self, sizes: SizeFunction) -> None:
        self._template = np.frombuffer(self._constant, np.uint32)
        self._packer = struct.Struct("<" + "".join(kind for _, kind in self._words))
        self._sources, self._targets = np.array(self._copies, np.intp).reshape(-1, 2).T.copy()
        self._pick_words = sizes.picker(self._symbols)
        self._pick_arrays = sizes.picker([array for array, _ in self._arrays.values()])

    def fill(self, values: list[Any]) -> NDArray[np.uint8]:
        """The table for what the size function gave."""
        if not self.varies:
            return self._template.view(np.uint8)
        table = self._template.copy()
        words = packed("a kernel", self._packer, self._pick_words(values))
        table[self._targets] = np.frombuffer(words, np.uint32)[self._sources]
        data = table.view(np.uint8)
        for array, (_, entry) in zip(self._pick_arrays(values), self._arrays.values(), strict=True):
            data.data[entry.start : entry.start + array.nbytes] = array.tobytes()
        return data

    def _add(self, data: bytes, alignment: int = ALIGNMENT) -> TableEntry:
        self._constant += bytes(-len(self._constant) % alignment) + data
        return TableEntry(len(self._constant) - len(data), len(data))

    def _vary(self, start: int, number: Any, kind: str) -> None:
        if type(number) is Symbolic:
            word = self._words.setdefault((number.index, kind), len(self._symbols))
            if word == len(self._symbols):
                self._symbols.append(number)
            self._copies.append((word, start // _WORD))
