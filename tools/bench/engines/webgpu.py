"""onnxruntime's WebGPU provider, which runs on Vulkan under Linux, with its default options."""

import os
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import onnx

from tools.bench.artifacts import cached, onnx_file
from tools.bench.models import Feeds, Model
from tools.bench.options import Options
from tools.bench.timing import Workload


def start(
    file: Callable[[Options, Model], Path], options: Options, model: Model, feeds: Feeds
) -> Workload:
    session = _session(file(options, model))
    return Workload(lambda: session.run(None, feeds)[0])


def unguarded(options: Options, model: Model) -> Path:
    """The model without the exporters' guard against rows that are masked throughout."""
    source = onnx_file(options, model)

    def write(path: Path) -> None:
        exported = onnx.load(source)
        drop_nan_guards(exported.graph)
        onnx.save(exported, path)

    return cached(options, f"{source.stem}.unguarded.onnx", write)


def drop_nan_guards(graph: onnx.GraphProto) -> None:
    """Turn each `Where(IsNaN(x), _, x)` into `x`.

    WebGPU has no IsNaN, so every layer would send its attention weights to the CPU and back.
    """
    tests = {node.output[0]: node for node in graph.node if node.op_type == "IsNaN"}
    for node in list(graph.node):
        test = tests.get(node.input[0]) if node.op_type == "Where" else None
        if test and test.input[0] == node.input[2]:
            node.CopyFrom(onnx.helper.make_node("Identity", test.input, node.output))
            graph.node.remove(test)


def halved(options: Options, model: Model) -> Path:
    """The model through onnxruntime's own float16 converter, still with float32 in and out."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    source = unguarded(options, model)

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
