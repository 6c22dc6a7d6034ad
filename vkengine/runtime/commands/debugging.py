"""`VKENGINE_DEBUG=1`: shows up kernels that read what nobody wrote, or write past an end.

Memory is filled with ones before its first use, which reads as NaN in every float type and as -1
in every signed one. The bytes after a buffer are filled likewise before each dispatch that writes
it, fetched afterwards, and compared at the thread's next wait. Recordings run dispatch by dispatch.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from weakref import WeakSet

from vkengine.core.errors import Error
from vkengine.runtime.commands.binding import Bound
from vkengine.runtime.commands.faults import Flag
from vkengine.runtime.commands.stream import Recording, Stream, Work
from vkengine.runtime.device.context import Context
from vkengine.runtime.memory.blocks import Purpose
from vkengine.runtime.memory.pool import Buffer, Pool
from vkengine.runtime.memory.tensor import Memory
from vkengine.runtime.pipelines.creation import Pipelines
from vkengine.runtime.pipelines.work import Copy

GUARD_BYTES = 256
_POISON = 0xFF
_POISON_BYTES = 4 << 20


class DebugStream(Stream):
    def __init__(self, context: Context, pipelines: Pipelines) -> None:
        super().__init__(context, pipelines)
        self._host = Pool(context, Purpose.DOWNLOAD, self)
        self._poison = self._host.allocate(_POISON_BYTES, separate=True)
        self._poison.mapped[:] = _POISON
        self._used_buffers: WeakSet[Memory] = WeakSet()

    def enqueue(self, work: Sequence[Work], submit: bool = False) -> int:
        items = list(_flattened(self._bound(work)))
        written = [_written(item) for item in items]
        guards = [[self._host.allocate(GUARD_BYTES) for _ in memories] for memories in written]
        checked: list[Work] = []
        used_temporaries: set[Memory] = set()  # They are fresh on every run.
        fetched: list[tuple[str, Buffer]] = []
        with self._context.lock:
            for item, memories, buffers in zip(items, written, guards, strict=True):
                for memory in _on_device(item):
                    used = self._used_buffers if isinstance(memory, Buffer) else used_temporaries
                    if memory not in used:
                        used.add(memory)
                        checked += self._poisoning(memory, 0, memory.nbytes)
                for memory in memories.values():
                    checked += self._poisoning(memory, memory.nbytes, GUARD_BYTES)
                checked.append(item)
                for (name, memory), buffer in zip(memories.items(), buffers, strict=True):
                    checked.append(Copy(memory, buffer, GUARD_BYTES, memory.nbytes))
                    fetched.append((name, buffer))
            last = super().enqueue(checked, submit)
            if fetched:
                covering = last + bool(self._batches[-1].lists)
                self.check_after(covering, partial(_check_guards, fetched))
        return last

    def _poisoning(self, memory: Memory, start: int, nbytes: int) -> Iterator[Copy]:
        for done in range(0, nbytes, _POISON_BYTES):
            yield Copy(self._poison, memory, min(nbytes - done, _POISON_BYTES), 0, start + done)


def _flattened(work: Sequence[Bound | Copy | Recording]) -> Iterator[Bound | Copy]:
    for item in work:
        yield from item.bound if isinstance(item, Recording) else [item]


def _written(item: Bound | Copy) -> dict[str, Memory]:
    """What a dispatch may write, by a description for the error."""
    if isinstance(item, Copy):
        return {}
    encoding, memories = item.encoding, item.memories
    dispatch, buffers = encoding.variant.dispatch, encoding.variant.module.interface.buffers
    kernel = f"{dispatch.name} {item.label}".strip()
    return {
        f"{kernel} wrote past the end of '{name}', of shape {shape}": memories[number]
        for name, shape, (number, *_) in zip(
            dispatch.tensors, encoding.shapes, encoding.ranges, strict=True
        )
        if buffers[name].writable and not isinstance(memories[number], Flag)
    }


def _on_device(item: Bound | Copy) -> list[Memory]:
    used = (
        item[:2] if isinstance(item, Copy) else [item.memories[n] for n, *_ in item.encoding.ranges]
    )
    return [m for m in used if not isinstance(m, Flag) and not len(m.block.mapped)]


def _check_guards(fetched: list[tuple[str, Buffer]]) -> None:
    for problem, guard in fetched:
        if (guard.mapped != _POISON).any():
            raise Error(f"{problem}.")
