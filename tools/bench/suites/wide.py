"""The wide set in fp16, with data on the device, beside PyTorch's two kinds of CUDA graph.

Compiling takes minutes and timing a second. So every cell has a process of its own, all of them get
ready at once, and when the last is ready they take turns at the GPU.
"""

import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

import vkengine as vke
from tools.bench import artifacts, export
from tools.bench.engines import OURS, PEER_SLACK, ours, pytorch
from tools.bench.isolation import run_isolated
from tools.bench.models import tensors
from tools.bench.options import Options
from tools.bench.outcome import TOLERANCES, Measured, Results
from tools.bench.tables import Table, cell, error_cell, mean_cell, rival_cell, speed_up
from tools.bench.timing import Workload
from tools.bench.wide.catalogue import Architecture, architectures

Start = Callable[[Options, Architecture], Workload]
# Of a cell's usual limit. Each waits for all the others to compile.
LIMIT_FACTOR = 15


def _files(options: Options, architecture: Architecture) -> Path:
    """A folder with the exported model, and with what PyTorch computes in float32."""

    def write(folder: Path) -> None:
        folder.mkdir()
        network, feeds = architecture.build(), architecture.feeds()
        inputs = tuple(x.to(next(network.parameters()).device) for x in tensors(feeds))
        with torch.backends.cudnn.flags(enabled=False):  # It would round to TF32.
            np.save(folder / "expected.npy", network(*inputs).cpu().numpy())
            export.write(network, inputs, list(feeds), options.exporter, folder / "model.onnx")

    size = "small" if options.small else "full"
    return artifacts.cached(options, f"{architecture.name}.{size}.{options.exporter}", write)


def _ours(options: Options, architecture: Architecture) -> Workload:
    session = vke.Session(_files(options, architecture) / "model.onnx", precision="fp16")
    arrays = {name: vke.asarray(array) for name, array in architecture.feeds().items()}
    return ours.queued(lambda: session.run(None, arrays, on_device=True)[0])


def _graph(options: Options, architecture: Architecture) -> Workload:
    return pytorch.captured(pytorch.halved(architecture.build()), architecture.feeds())


def _compiled(options: Options, architecture: Architecture) -> Workload:
    network = pytorch.frozen(pytorch.halved(architecture.build()))
    return pytorch.captured(network, architecture.feeds())


# By column: the peer that it needs, and how it starts.
COLUMNS: dict[str, tuple[str, Start]] = {
    OURS: (OURS, _ours),
    "PyTorch CUDA graph": ("torch", _graph),
    "torch.compile graph": ("torch.compile", _compiled),
}


def measure(options: Options) -> Results:
    known = architectures(options.small)
    columns = [name for name, (peer, _) in COLUMNS.items() if peer in {OURS, *options.peers}]
    cells = [(known[name], column) for name in options.architectures for column in columns]
    with tempfile.TemporaryDirectory() as folder:
        busy = [Path(folder, str(index)) for index in range(len(cells))]
        jobs = {
            (architecture.title, column): partial(_cell, options, architecture, column, mine, busy)
            for (architecture, column), mine in zip(cells, busy, strict=True)
        }
        # A software driver would only share its few cores among them.
        workers = 1 if options.small else len(jobs)
        outcomes = run_isolated(jobs, options.limit * LIMIT_FACTOR, workers)
    results: Results = defaultdict(dict)
    for (row, column), outcome in outcomes.items():
        results[row][column] = outcome
    return results


def _cell(
    options: Options, architecture: Architecture, column: str, mine: Path, busy: list[Path]
) -> Measured:
    """Each process holds its own file in `busy` until it is ready, or dead."""
    torch.set_num_threads(1)
    with FileLock(mine):
        workload = COLUMNS[column][1](options, architecture)
        workload.read(workload.call())
        expected = np.load(_files(options, architecture) / "expected.npy")
    for other in busy:
        with FileLock(other):
            pass
    tolerance = TOLERANCES["fp16"] * (1 if column == OURS else PEER_SLACK)
    return workload.measure(expected, tolerance, options.seconds, options.profile == "fp16")


def tables(options: Options, results: Results) -> list[Table]:
    known = architectures(options.small)
    rivals = [column for column in COLUMNS if column != OURS]
    rows = []
    for architecture in (known[name] for name in options.architectures):
        row = results[architecture.title]
        rows.append(
            {
                "Model": architecture.title,
                "Input": "x".join(map(str, architecture.shapes[0])),
                OURS: cell(row[OURS]),
                "Error": error_cell(row[OURS]),
                **{rival: rival_cell(row[OURS], row.get(rival)) for rival in rivals},
            }
        )
    means = {
        rival: mean_cell([speed_up(row[OURS], row.get(rival)) for row in results.values()])
        for rival in rivals
    }
    if any(means.values()):
        rows.append({"Model": "**Geometric mean**", **means})
    note = "Milliseconds per run, with many runs queued. torch.compile freezes the weights."
    return [Table("The wide set in fp16, data on the device", note, rows)]
