"""PyTorch on CUDA, in float16 and channels last, which is its fastest form for these models."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
import torch._inductor.config
from numpy.typing import NDArray

from tools.bench import timing
from tools.bench.models import Feeds, Model, tensors
from tools.bench.options import Options
from tools.bench.timing import Call, Workload

# Libraries choose algorithms and allocate workspaces on the first calls, which a capture forbids.
CALLS_BEFORE_CAPTURE = 3
COMPILER_SETTINGS = {
    # Rehearsals tune on a GPU that they share, so what they find is not kept.
    "autotune_local_cache": False,
    # They also run side by side, and each would otherwise start a process for every core.
    "compile_threads": 4,
}


def eager(options: Options, model: Model, feeds: Feeds) -> Workload:
    network = _network(model)
    return Workload(torch.inference_mode()(lambda: _download(network(*_upload(feeds)).float())))


def graph(options: Options, model: Model, feeds: Feeds) -> Workload:
    return captured(_network(model), feeds)


def compiled(options: Options, model: Model, feeds: Feeds) -> Workload:
    torch.compiler.reset()  # After eight recompilations, it would quietly run eagerly.
    return captured(frozen(_network(model)), feeds)


def frozen(network: torch.nn.Module) -> Callable[..., torch.Tensor]:
    """The network compiled with its weights as constants, which lets it fold and merge them."""
    torch._inductor.config.freezing = True
    function = torch.compile(network, dynamic=False, options=COMPILER_SETTINGS)
    without_gradients: Callable[..., torch.Tensor] = torch.no_grad()(function)
    return without_gradients


def halved(network: torch.nn.Module) -> torch.nn.Module:
    torch.backends.cudnn.benchmark = True
    return network.to("cuda", torch.float16, memory_format=torch.channels_last)


def queued(call: Call) -> Workload:
    """A call that returns a tensor on the GPU, timed by the host's clock."""
    return Workload(call, read=_download, timer=timing.Queued(torch.cuda.synchronize))


def captured(network: Callable[..., torch.Tensor], feeds: Feeds) -> Workload:
    inputs = _upload(feeds)
    for _ in range(CALLS_BEFORE_CAPTURE):
        network(*inputs)
    recording = torch.cuda.CUDAGraph()
    with torch.cuda.graph(recording):
        output = network(*inputs)

    # A graph holds only addresses, so the default argument keeps the tensors there alive.
    def replay(_alive: object = (network, inputs)) -> torch.Tensor:
        recording.replay()
        return output

    return queued(replay)


def _upload(feeds: Feeds) -> list[torch.Tensor]:
    inputs = [x.cuda().half() if x.is_floating_point() else x.cuda() for x in tensors(feeds)]
    return [x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs]


def _download(tensor: torch.Tensor) -> NDArray[Any]:
    array: NDArray[Any] = tensor.cpu().numpy()
    return array


@lru_cache(maxsize=1)
def _network(model: Model) -> torch.nn.Module:
    return halved(model.build())
