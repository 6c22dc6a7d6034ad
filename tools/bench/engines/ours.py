"""vkengine, through its public API alone."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path

import vkengine as vke
from tools.bench import timing
from tools.bench.artifacts import onnx_file
from tools.bench.models import Feeds, Model
from tools.bench.options import Options
from tools.bench.outcome import Precision
from tools.bench.timing import Call, Workload

# Several calls to a profile keep the GPU busy between kernels, as it is when a peer is timed.
CALLS_PER_PROFILE = 4


def from_host(precision: Precision, options: Options, model: Model, feeds: Feeds) -> Workload:
    session = _session(onnx_file(options, model), precision)
    return Workload(lambda: session.run(None, feeds)[0], profiler=profile)


def on_device(precision: Precision, options: Options, model: Model, feeds: Feeds) -> Workload:
    session = _session(onnx_file(options, model), precision)
    arrays = {name: vke.asarray(array) for name, array in feeds.items()}
    return queued(lambda: session.run(None, arrays, on_device=True)[0])


def queued(call: Call) -> Workload:
    """A call that returns an Array, timed by the host's clock."""
    return Workload(call, timer=timing.Queued(vke.default_device().synchronize), profiler=profile)


def kernels_only(call: Call) -> Workload:
    """A call that returns an Array, timed by the GPU's timestamps around its kernels."""
    return Workload(call, timer=_kernel_seconds, profiler=profile)


def profile(call: Call) -> str:
    with vke.profile() as recorded:
        call()
    return str(recorded)


def device_name() -> str:
    return vke.default_device().info.name


def _kernel_seconds(call: Call, budget: float) -> float:
    def sample() -> float:
        with vke.profile() as recorded:
            for _ in range(CALLS_PER_PROFILE):
                call()
        return sum(kernel.seconds for kernel in recorded.kernels) / CALLS_PER_PROFILE

    return timing.median_of(sample, budget)


@lru_cache(maxsize=1)
def _session(path: Path, precision: Precision) -> vke.Session:
    return vke.Session(path, precision=precision)
