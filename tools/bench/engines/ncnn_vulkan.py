"""ncnn on Vulkan with its default options (float16), converted from PyTorch by pnnx."""

import subprocess
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tools.bench.artifacts import cached
from tools.bench.models import Feeds, Model, tensors
from tools.bench.options import Options
from tools.bench.timing import Workload

# Low enough to vanish in a softmax, and still finite in float16.
MASKED = -1e4


def start(options: Options, model: Model, feeds: Feeds) -> Workload:
    import ncnn

    network = _network(ncnn_folder(options, model))
    inputs = _adapted(feeds).values()

    def call() -> NDArray[Any]:
        with network.create_extractor() as extractor:
            for index, array in enumerate(inputs):
                _require(extractor.input(f"in{index}", ncnn.Mat(array, batch_index=0)), "input")
            status, output = extractor.extract("out0")
            _require(status, "extract")
            return np.array(output.numpy(batch_index=0))

    return Workload(call)


def ncnn_folder(options: Options, model: Model) -> Path:
    """Where model.ncnn.param and model.ncnn.bin are."""
    import pnnx

    def write(folder: Path) -> None:
        folder.mkdir()
        feeds = _adapted(model.feeds(batch=1))
        with warnings.catch_warnings(action="ignore"):
            traced = torch.jit.trace(model.build(), tensors(feeds), check_trace=False)
        traced.save(folder / "model.pt")
        shapes = ",".join(f"{list(x.shape)}{x.dtype.kind}32" for x in feeds.values())
        command = [pnnx.EXEC_PATH, "model.pt", f"inputshape={shapes.replace(' ', '')}"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        for intermediate in [*folder.glob("*.pt"), *folder.glob("*.pnnx.*")]:
            intermediate.unlink()

    return cached(options, f"{model.name}.ncnn", write)


def _adapted(feeds: Feeds) -> Feeds:
    """ncnn has neither int64 nor the operators that expand a mask, so those are done for it."""
    if "attention_mask" not in feeds:
        return feeds
    mask = feeds["attention_mask"]
    bias = np.where(mask[:, None, None, :], 0, MASKED).repeat(mask.shape[1], axis=2)
    narrowed = {name: array.astype(np.int32) for name, array in feeds.items()}
    return narrowed | {"attention_mask": bias.astype(np.float32)}


@lru_cache(maxsize=1)
def _network(folder: Path) -> Any:
    import ncnn

    if ncnn.get_gpu_count() == 0:
        raise RuntimeError("ncnn found no Vulkan device, and would run on the CPU")
    network = ncnn.Net()
    network.opt.use_vulkan_compute = True
    _require(network.load_param(str(folder / "model.ncnn.param")), "load_param")
    _require(network.load_model(str(folder / "model.ncnn.bin")), "load_model")
    return network


def _require(status: int, function: str) -> None:
    if status != 0:
        raise RuntimeError(f"ncnn's {function} returned {status}")
