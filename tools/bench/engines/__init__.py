"""The engines that are compared: a module for each, and here the ways that they run a model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import torch

from tools.bench.artifacts import Preparation, onnx_file
from tools.bench.engines import llama_cpp, ncnn_vulkan, ours, pytorch, webgpu
from tools.bench.models import Feeds, Model
from tools.bench.options import Options
from tools.bench.outcome import TOLERANCES, Precision
from tools.bench.timing import Workload

OURS = "vkengine"

PEERS: dict[str, Callable[[], object]] = {
    "ncnn": lambda: find_spec("ncnn") and find_spec("pnnx"),
    "webgpu": lambda: find_spec("onnxruntime") and find_spec("onnxruntime_ep_webgpu"),
    "torch": torch.cuda.is_available,
    "opencv": lambda: find_spec("cv2"),
    "llama.cpp": lambda: llama_cpp.is_installed() and find_spec("gguf"),
}

# Peers made no promise about their error, and some sum in float16. Disqualifying them for that
# would flatter vkengine.
PEER_SLACK = 5


def installed_peers() -> list[str]:
    return [name for name, is_installed in PEERS.items() if is_installed()]


@dataclass(frozen=True)
class Method:
    """One way to run a model.

    Slow work that needs no quiet machine is done first, on all cores: `prepare` once for each
    model, and if the method is `rehearsed`, a `start` at each batch size to fill its disk cache.
    """

    engine: str
    precision: Precision
    start: Callable[[Options, Model, Feeds], Workload]
    prepare: Preparation | None = None
    rehearsed: bool = False

    @property
    def tolerance(self) -> float:
        return TOLERANCES[self.precision] * (1 if self.engine == OURS else PEER_SLACK)


# Methods that share a loaded model are adjacent, since an engine keeps only its last one.
METHODS = {
    "vkengine fp16": Method(OURS, "fp16", partial(ours.from_host, "fp16"), onnx_file),
    "vkengine fp16 on device": Method(OURS, "fp16", partial(ours.on_device, "fp16"), onnx_file),
    "vkengine fp32": Method(OURS, "fp32", partial(ours.from_host, "fp32"), onnx_file),
    "PyTorch eager": Method("torch", "fp16", pytorch.eager),
    "CUDA graph": Method("torch", "fp16", pytorch.graph),
    "torch.compile": Method("torch.compile", "fp16", pytorch.compiled, rehearsed=True),
    "WebGPU fp16": Method("webgpu", "fp16", partial(webgpu.start, webgpu.halved), webgpu.halved),
    "WebGPU fp32": Method(
        "webgpu", "fp32", partial(webgpu.start, webgpu.unguarded), webgpu.unguarded
    ),
    "ncnn": Method("ncnn", "fp16", ncnn_vulkan.start, ncnn_vulkan.ncnn_folder),
}
