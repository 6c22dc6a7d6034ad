"""The costs around a run: one small operation, loading, and memory."""

import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

import vkengine as vke
from tools.bench import artifacts, first_result
from tools.bench.engines import OURS, ours, pytorch
from tools.bench.footprint import needed_elements
from tools.bench.isolation import run_isolated
from tools.bench.options import Options
from tools.bench.outcome import TOLERANCES, Failed, Measured, Results, check
from tools.bench.tables import Table, cell, figure, rival_cell

SMALL_OPERAND = 1024
# The drivers' own shader caches would make a cold start warm, and take the credit for a warm one.
NO_DRIVER_CACHE = {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}


def _small_operation(engine: str, options: Options) -> list[Measured]:
    values = np.arange(SMALL_OPERAND, dtype=np.float32)
    if engine == OURS:
        array = vke.asarray(values)
        workload = ours.queued(lambda: array + array)
    else:
        tensor = torch.from_numpy(values).cuda()
        workload = pytorch.queued(lambda: tensor + tensor)
    return [workload.measure(values + values, tolerance=0, budget=options.seconds)]


def _loading(options: Options) -> list[Measured]:
    model = options.model("resnet50")
    path = artifacts.onnx_file(options, model)
    (expected,) = artifacts.reference_outputs(model, [model.feeds(1)])
    first_result.compile_packages()
    with tempfile.TemporaryDirectory() as scratch:
        feeds, output = Path(scratch, "feeds.npz"), Path(scratch, "output.npy")
        np.savez(feeds, allow_pickle=False, **model.feeds(1))
        command = [sys.executable, "-m", first_result.__name__, str(path), str(feeds), str(output)]
        variables = {**os.environ, **NO_DRIVER_CACHE, "VKENGINE_CACHE": str(Path(scratch, "cache"))}

        def start() -> Measured:
            seconds = float(subprocess.check_output(command, env=variables))
            return Measured(seconds, check(np.load(output), expected, TOLERANCES["fp16"]))

        return [start(), start()]  # The first fills the cache.


def _memory(options: Options) -> list[Measured]:
    model, batch = options.model("resnet50"), max(options.batches)
    output = ours.from_host("fp16", options, model, model.feeds(batch)).call()
    error = check(output, artifacts.references(options, model)[batch], TOLERANCES["fp16"])
    stats = vke.default_device().stats()
    needed = needed_elements(artifacts.onnx_file(options, model), batch) * np.float16().itemsize
    return [Measured(value, error) for value in (needed, stats.bytes_in_use, stats.bytes_reserved)]


def _in(unit: str, size: float) -> Callable[[float], str]:
    return lambda value: f"{figure(value / size)} {unit}"


@dataclass(frozen=True)
class Experiment:
    """Returns a figure for each of its `rows`, which map a label to how the figure is shown."""

    name: str
    run: Callable[[Options], list[Measured]]
    rows: dict[str, Callable[[float], str]]
    engine: str = OURS


_ADDITION = {f"Eager addition of {SMALL_OPERAND} floats": _in("µs", 1e-6)}
EXPERIMENTS = (
    Experiment("small operation", partial(_small_operation, OURS), _ADDITION),
    Experiment("small operation", partial(_small_operation, "torch"), _ADDITION, engine="torch"),
    Experiment(
        "loading",
        _loading,
        {
            "ResNet-50, load and first result, cold": _in("s", 1),
            "The same with the disk cache": _in("s", 1),
        },
    ),
    Experiment(
        "memory",
        _memory,
        {
            "ResNet-50, weights and peak of live activations": _in("MiB", 2**20),
            "GPU memory in use after a run": _in("MiB", 2**20),
            "GPU memory reserved after a run": _in("MiB", 2**20),
        },
    ),
)


def measure(options: Options) -> Results:
    resnet = options.model("resnet50")
    artifacts.prepare(options, [(artifacts.onnx_file, resnet), (artifacts.references, resnet)])
    results: Results = defaultdict(dict)
    for experiment in (each for each in EXPERIMENTS if each.engine in {OURS, *options.peers}):
        # Each has a process to itself, as it counts pipelines or memory from nothing.
        job = {(experiment.name, experiment.engine): partial(experiment.run, options)}
        (figures,) = run_isolated(job, options.limit).values()
        for index, row in enumerate(experiment.rows):
            outcome = figures if isinstance(figures, Failed) else figures[index]
            results[row][experiment.engine] = outcome
    return results


def tables(options: Options, results: Results) -> list[Table]:
    labels = {row: show for experiment in EXPERIMENTS for row, show in experiment.rows.items()}
    rows = [
        {
            "What": row,
            OURS: cell(results[row][OURS], show),
            "PyTorch CUDA": rival_cell(results[row][OURS], results[row].get("torch"), show),
        }
        for row, show in labels.items()
    ]
    note = (
        f"Models run in fp16 at batch 1; memory is at batch {max(options.batches)}. Loading "
        "starts in a new process after `import vkengine`, with the driver's own shader cache off."
    )
    return [Table("Latency and memory", note, rows)]
