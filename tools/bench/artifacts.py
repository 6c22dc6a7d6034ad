"""Files derived from a model, each made once and kept in the cache folder."""

import hashlib
import inspect
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from filelock import FileLock
from numpy.typing import NDArray

from tools.bench import decoder, export, models, weights, whisper
from tools.bench.isolation import Key, run_isolated
from tools.bench.llama import gguf_file, onnx_files, sizes
from tools.bench.models import Feeds, Model, tensors
from tools.bench.options import Options
from tools.bench.outcome import Failed
from tools.bench.wide import catalogue, convolutional, diffusion

Preparation = Callable[[Options, Model], object]
Job = Callable[[], object]

# Exporting and compiling take far longer than loading and timing do.
PREPARATION_LIMIT_FACTOR = 5


def prepare(options: Options, steps: Iterable[tuple[Preparation, Model]]) -> None:
    """Make files before any timing. A step that fails is tried again by the cell that needs it."""
    run_ahead(options, jobs_for(options, steps))


def jobs_for(
    options: Options, steps: Iterable[tuple[Preparation, Model]]
) -> dict[tuple[str, str], Job]:
    return {(model.title, step.__name__): partial(step, options, model) for step, model in steps}


def run_ahead(options: Options, jobs: Mapping[Key, Job]) -> dict[Key, Failed]:
    """Start the jobs in order, on all cores, and return the failures."""
    cores = os.cpu_count() or 1
    threads = max(1, cores // len(jobs))
    throttled = {key: partial(_run, job, threads) for key, job in jobs.items()}
    results = run_isolated(throttled, options.limit * PREPARATION_LIMIT_FACTOR, workers=cores)
    return {key: failure for key, failure in results.items() if failure}


def _run(job: Job, threads: int) -> None:
    torch.set_num_threads(threads)
    job()


def cached(options: Options, name: str, write: Callable[[Path], object]) -> Path:
    """The file or folder `name`, which `write` makes unless it is there.

    The lock lets one artifact ask for another that a different process is making. The rename
    keeps an interrupted `write` from leaving half a file.
    """
    path = options.cache / _recipe_digest() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                write(Path(scratch, name))
                Path(scratch, name).rename(path)
    return path


def _recipe_digest() -> str:
    """Changes with whatever could change a model, so that stale files are never timed."""
    modules = decoder, export, models, weights, whisper, gguf_file, onnx_files, sizes
    sources = map(inspect.getsource, [*modules, catalogue, convolutional, diffusion])
    recipe = "".join([*sources, torch.__version__, transformers.__version__])
    return hashlib.sha256(recipe.encode()).hexdigest()[:12]


def onnx_file(options: Options, model: Model) -> Path:
    name = f"{model.name}.{options.exporter}.onnx"
    return cached(options, name, partial(export.export, model, options.exporter))


def references(options: Options, model: Model) -> Mapping[int, NDArray[Any]]:
    """The right output for `model.feeds` at each batch size."""

    def write(path: Path) -> None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
        np.savez(path, *reference_outputs(model, list(map(model.feeds, options.batches)), device))

    name = f"{model.name}.{'-'.join(map(str, options.batches))}.npz"
    with np.load(cached(options, name, write)) as outputs:
        return dict(zip(options.batches, outputs.values(), strict=True))


def reference_outputs(model: Model, feeds: list[Feeds], device: str = "cpu") -> list[NDArray[Any]]:
    """What PyTorch computes in float32."""
    network = model.build().to(device)
    # cuDNN would round to TF32, and takes longer to load than the plain kernels take to run.
    with torch.backends.cudnn.flags(enabled=False):
        return [network(*(x.to(device) for x in tensors(each))).cpu().numpy() for each in feeds]
