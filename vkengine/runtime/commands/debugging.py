"""`VKENGINE_DEBUG=1`: shows up kernels that read what nobody wrote, or write past an end.

Memory is filled with ones before its first use, which reads as NaN in every float type and as -1
in every signed one. The bytes after a buffer are filled likewise before each dispatch that writes
it, fetched afterwards, and compared at the next wait. Recordings run dispatch by dispatch.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from weakref import WeakSet

from vkengine.core.errors import Error
from vkengine.runtime.commands.binding import Bound
from vkengine.runtime.commands.stream import BoundWork, Callback, Recording, Run, Stream, Work
from vkengine.runtime.device.context import Context
from vkengine.runtime.memory.heaps import Purpose
from vkengine.runtime.memory.pool import Buffer, Pool
from vkengine.runtime.memory.tensor import Memory, Region
from vkengine.runtime.pipelines.creation import Pipelines
from vkengine.runtime.pipelines.work import Copy

GUARD_BYTES = 256
_POISON = 0xFF
_POISON_BYTES = 4 << 20


class DebugStream(Stream):
    replays = False

    def __init__(self, context: Context, pipelines: Pipelines) -> None:
        super().__init__(context, pipelines)
        self._host = Pool(context, Purpose.DOWNLOAD, self)
        self._poison = Pool(context, Purpose.UPLOAD, self).allocate(_POISON_BYTES, separate=True)
        self._poison.mapped[:] = _POISON
        self._used_buffers: WeakSet[Memory] = WeakSet()
        self._overruns: list[str] = []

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
            if fetched:
                checked.append(Callback(partial(_check_guards, fetched, self._overruns)))
            return super().enqueue(checked, submit)

    def is_idle(self) -> bool:
        return False  # What the host wrote directly would be taken for unwritten, and poisoned.

    def wait(self, submission: int) -> None:
        super().wait(submission)
        if self._overruns:
            problem, self._overruns[:] = self._overruns[0], []
            raise Error(f"{problem}.")

    def _poisoning(self, memory: Memory, start: int, nbytes: int) -> Iterator[Copy]:
        for done in range(0, nbytes, _POISON_BYTES):
            yield Copy(self._poison, memory, min(nbytes - done, _POISON_BYTES), 0, start + done)


def _flattened(work: Sequence[BoundWork]) -> Iterator[BoundWork]:
    """Each dispatch of a recording becomes a recording of its own, with barriers on both sides."""
    for item in work:
        if isinstance(item, Run):
            yield from _flattened([*item.copies_in, item.recording, *item.copies_out])
        elif isinstance(item, Recording):
            yield from (Recording([bound], [False], item.reads_table) for bound in item.bound)
        else:
            yield item


def _dispatch_of(item: BoundWork) -> Bound | None:
    if isinstance(item, Recording):
        return item.bound[0]
    return item if isinstance(item, Bound) else None


def _written(item: BoundWork) -> dict[str, Memory]:
    """What a dispatch may write, by a description for the error."""
    if (bound := _dispatch_of(item)) is None:
        return {}
    encoding, memories = bound.encoding, bound.memories
    dispatch, buffers = encoding.variant.dispatch, encoding.variant.module.interface.buffers
    kernel = f"{dispatch.name} {bound.label}".strip()
    return {
        f"{kernel} wrote past the end of '{name}', of shape {shape}": memories[number]
        for name, shape, (number, *_) in zip(
            dispatch.tensors, encoding.shapes, encoding.ranges, strict=True
        )
        if buffers[name].writable and _is_watched(memories[number])
    }


def _on_device(item: BoundWork) -> list[Memory]:
    used = [item.source, item.target] if isinstance(item, Copy) else []
    if (bound := _dispatch_of(item)) is not None:
        used = [bound.memories[number] for number, *_ in bound.encoding.ranges]
    return [memory for memory in used if _is_watched(memory) and not memory.block.is_for_host]


def _is_watched(memory: Memory) -> bool:
    """Other regions, such as fault flags, lie packed within memory that has been filled."""
    return not isinstance(memory, Region) or memory.is_scratch


def _check_guards(fetched: list[tuple[str, Buffer]], overruns: list[str]) -> None:
    overruns += [problem for problem, guard in fetched if (guard.mapped != _POISON).any()]
