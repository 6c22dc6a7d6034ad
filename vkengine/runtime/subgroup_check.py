"""Checks that subgroups are as the driver says. Kernels would be silently wrong otherwise."""

import logging
from collections.abc import Hashable

import numpy as np

from vkengine.core.dtypes import INT32
from vkengine.core.errors import CompilerError
from vkengine.core.layout import Layout
from vkengine.runtime.commands.stream import Stream
from vkengine.runtime.device import quirks
from vkengine.runtime.device.context import Context
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Copy, Dispatch

_THREADS = 256
_verdicts: dict[Hashable, bool] = {}


def subgroups_work(context: Context, stream: Stream) -> bool:
    """Tried once in a process for each GPU, with a warning if they do not."""
    if context.runs_nothing or quirks.is_proven(context.adapter.chip):
        return True
    info = context.info
    if (key := (info.index, info.limits.subgroup_size)) not in _verdicts:
        try:
            problem = _problem(stream, info.limits.subgroup_size)
        except CompilerError as error:
            problem = str(error)
        if problem:
            logging.getLogger("vkengine").warning(
                "The subgroups and any matrix units of %s are not used: %s", info.name, problem
            )
        _verdicts[key] = not problem
    return _verdicts[key]


def _problem(stream: Stream, size: int) -> str | None:
    blank = np.full((_THREADS, 3), -1, INT32)
    written, fetched = (stream.constant(blank.reshape(-1).view(np.uint8)) for _ in range(2))
    y = Tensor(written, INT32, Layout.dense(blank.shape))
    work = Dispatch("check_subgroups", 1, {"y": y}), Copy(written, fetched, blank.nbytes)
    stream.wait(stream.enqueue(work, submit=True))
    numbers, sizes, partners = fetched.mapped.view(INT32).reshape(blank.shape).T
    if (sizes != size).any():
        return f"the driver reports {size} invocations in each, but ran {sizes[sizes != size][0]}."
    if sorted(numbers) != list(range(_THREADS)) or (partners != numbers ^ size - 1).any():
        return "their invocations are numbered or shuffled wrongly."
    return None
