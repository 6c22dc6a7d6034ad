"""Times single dispatches on the GPU's own clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from vkengine.core.errors import UnsupportedError
from vkengine.runtime.commands.binding import Bound
from vkengine.runtime.commands.lists import CommandList
from vkengine.runtime.device.api import vk
from vkengine.runtime.device.context import Context
from vkengine.runtime.device.objects import Slot

_QUERIES_PER_POOL = 512


class Timing(NamedTuple):
    name: str
    node: str
    start: float
    seconds: float
    flops: int
    bytes: int


class Stopwatch:
    def __init__(self, context: Context) -> None:
        if not context.timestamp_bits:
            raise UnsupportedError(f"{context.info.name} has no timestamps to profile with.")
        self._context = context
        self._pools: list[Slot] = []
        self._stamps = 0
        self._timed: list[Timing] = []

    @contextmanager
    def timing(self, commands: CommandList, bound: Bound, share: float) -> Iterator[None]:
        """Time the `share` of a dispatch that the body records, with nothing running beside it."""
        commands.barrier()
        self._stamp(commands)
        yield
        self._stamp(commands)
        encoding = bound.encoding
        flops, nbytes = round(encoding.flops * share), round(encoding.bytes_moved() * share)
        name = encoding.variant.dispatch.name
        self._timed.append(Timing(name, bound.label, 0.0, 0.0, flops, nbytes))

    def finish(self) -> list[Timing]:
        """The timings in order. All timed work must have finished."""
        ticks: list[int] = []
        for pool in self._pools:
            count = min(self._stamps - len(ticks), _QUERIES_PER_POOL)
            values = vk.ffi.new("uint64_t[]", count)
            result = vk.vkGetQueryPoolResults(
                self._context.handle,
                pool[0],
                0,
                count,
                8 * count,
                values,
                8,
                vk.VK_QUERY_RESULT_64_BIT,
            )
            self._context.objects.destroy(pool)
            self._context.check(result, "read timestamps")
            ticks.extend(values)
        tick = self._context.adapter.properties.limits.timestampPeriod * 1e-9
        times = [(t - ticks[0]) % (1 << self._context.timestamp_bits) * tick for t in ticks]
        return [
            timing._replace(start=start, seconds=end - start)
            for timing, start, end in zip(self._timed, times[::2], times[1::2], strict=False)
        ]

    def _stamp(self, commands: CommandList) -> None:
        index = self._stamps % _QUERIES_PER_POOL
        if index == 0:
            info = vk.VkQueryPoolCreateInfo(
                queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=_QUERIES_PER_POOL
            )
            pool = self._context.objects.slot("QueryPool")
            self._context.objects.create("QueryPool", info, pool)
            self._pools.append(pool)
            vk.vkCmdResetQueryPool(commands.handle, self._pools[-1][0], 0, _QUERIES_PER_POOL)
        stage = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
        vk.vkCmdWriteTimestamp(commands.handle, stage, self._pools[-1][0], index)
        self._stamps += 1
