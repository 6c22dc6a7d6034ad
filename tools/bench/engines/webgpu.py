"""onnxruntime's WebGPU provider, which runs on Vulkan under Linux, with its default options."""

import os
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from tools.bench.artifacts import cached, onnx_file
from tools.bench.models import Feeds, Model
from tools.bench.options import Options
from tools.bench.timing import Workload


def start(
    file: Callable[[Options, Model], Path], options: Options, model: Model, feeds: Feeds
) -> Workload:
    session = _session(file(options, model))
    return Workload(lambda: session.run(None, feeds)[0])


def halved(options: Options, model: Model) -> Path:
    """The model through onnxruntime's own float16 converter, still with float32 in and out."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    source = onnx_file(options, model)

    def write(path: Path) -> None:
        converted = convert_float_to_float16(str(source), keep_io_types=True)
        path.write_bytes(converted.SerializeToString())

    return cached(options, f"{source.stem}.fp16.onnx", write)


@lru_cache(maxsize=1)
def _session(path: Path) -> Any:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 3  # It warns at length that shapes are computed on the CPU.
    settings.add_provider_for_devices([_device()], {})
    # With fallback, a failure on the GPU would be timed on the CPU.
    return onnxruntime.InferenceSession(path, settings, enable_fallback=False)


@cache
def _device() -> Any:
    import onnxruntime
    import onnxruntime_ep_webgpu as plugin

    # Otherwise the provider offers no device unless it finds a GPU among the PCI devices.
    os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    for device in onnxruntime.get_ep_devices():
        if device.ep_name == plugin.get_ep_name():
            return device
    raise RuntimeError("WebGPU found no device")
