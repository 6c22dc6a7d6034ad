"""The five models as PyTorch modules, against vkengine's own time for their ONNX files."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import torch

import vkengine as vke
from tools.bench import artifacts
from tools.bench.engines import ours
from tools.bench.isolation import run_isolated
from tools.bench.models import Feeds, Model, tensors
from tools.bench.options import Options
from tools.bench.outcome import TOLERANCES, Measured, Results
from tools.bench.tables import Table, cell, error_cell, speed_up
from tools.bench.timing import Workload
from vkengine.torch.backend import compile_graph

Start = Callable[[Options, Model, Feeds], Workload]


def exported(options: Options, model: Model, feeds: Feeds) -> Workload:
    function, arrays = _exported(model), list(map(vke.asarray, feeds.values()))
    return ours.queued(lambda: function(*arrays))


def compiled(options: Options, model: Model, feeds: Feeds) -> Workload:
    network, inputs = _compiled(model), tensors(feeds)
    return Workload(torch.no_grad()(lambda: network(*inputs)), profiler=ours.profile)


@lru_cache(maxsize=1)
def _exported(model: Model) -> Callable[..., Any]:
    """With the same axes left open as in the ONNX file."""
    axes = dict.fromkeys(range(1 + model.reads_text), torch.export.Dim.DYNAMIC)
    examples = tensors(model.feeds(batch=2, length=24))
    return vke.from_torch(model.build(), examples, {"inputs": (axes,) * len(examples)}, "fp16")


@lru_cache(maxsize=1)
def _compiled(model: Model) -> Any:
    torch.compiler.reset()  # Or the sizes of one model would make those of the next dynamic.
    options = {"precision": "fp16"}
    return torch.compile(model.build(), backend=compile_graph, fullgraph=True, options=options)


# Each way to run a module, and the way to run the file that it is compared with.
PAIRS: dict[str, tuple[Start, str, Start]] = {
    "from_torch": (exported, "ONNX on device", partial(ours.on_device, "fp16")),
    "torch.compile": (compiled, "ONNX", partial(ours.from_host, "fp16")),
}


def measure(options: Options) -> Results:
    models = [options.model(name) for name in options.models]
    steps = (artifacts.onnx_file, artifacts.references)
    artifacts.prepare(options, [(step, model) for model in models for step in steps])
    jobs = {
        (_row(model, batch), f"vkengine {column}"): partial(_measure, options, start, model, batch)
        for model in models
        for name, (module, baseline, file) in PAIRS.items()
        for batch in options.batches
        for column, start in ((name, module), (baseline, file))
    }
    results: Results = defaultdict(dict)
    limit = options.limit * artifacts.PREPARATION_LIMIT_FACTOR  # PyTorch traces within the cell.
    for (row, column), outcome in run_isolated(jobs, limit).items():
        results[row][column] = outcome
    return results


def _measure(options: Options, start: Start, model: Model, batch: int) -> Measured:
    expected = artifacts.references(options, model)[batch]
    workload = start(options, model, model.feeds(batch))
    return workload.measure(
        expected, TOLERANCES["fp16"], options.seconds, options.profile == "fp16"
    )


def _row(model: Model, batch: int) -> str:
    return f"{model.title}, {batch}"


def tables(options: Options, results: Results) -> list[Table]:
    rows = []
    for name, outcomes in results.items():
        row = {"Model, batch": name}
        for way, (_, baseline, _) in PAIRS.items():
            module, file = outcomes[f"vkengine {way}"], outcomes[f"vkengine {baseline}"]
            ratio = speed_up(file, module)
            row[baseline] = cell(file)
            row[way] = cell(module) + (f" ({ratio:.0%})" if ratio else "")
            row[f"Error of {way}"] = error_cell(module)
        rows.append(row)
    note = (
        "Milliseconds per run in fp16, and the share of the ONNX file's time. from_torch takes and "
        "returns Arrays, and runs are queued. torch.compile takes and returns CPU tensors, and its "
        "time includes PyTorch's checks of the module before each call."
    )
    return [Table("PyTorch modules against their ONNX files", note, rows)]
