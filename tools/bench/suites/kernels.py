"""Single operations, against cuBLAS, PyTorch, OpenCV and the speed of a plain copy."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray

import vkengine as vke
from tools.bench.engines import OURS, ours, pytorch
from tools.bench.isolation import run_isolated
from tools.bench.options import Options
from tools.bench.outcome import Measured, Results
from tools.bench.suites.kernel_cases import (
    COPY,
    MAP_FORMS,
    MAP_OPERATIONS,
    SMALL_DIVISOR,
    Case,
    images,
    maps,
    memory_bound,
    products,
)
from tools.bench.tables import Table, cell, fastest, figure, rival_cell, speed_up
from tools.bench.timing import Workload

PEER_HEADINGS = {"torch": "PyTorch CUDA", "opencv": "OpenCV, CPU"}
_FAMILIES = (products, memory_bound, maps, images)


def measure(options: Options) -> Results:
    results: Results = defaultdict(dict)
    for engine in (OURS, *sorted(options.peers)):
        jobs = {
            (name, engine): partial(_measure, options, name, engine)
            for name, case in _cases(options, *_FAMILIES).items()
            if engine in (OURS, case.peer)
        }
        for (name, _), outcome in run_isolated(jobs, options.limit).items():
            results[name][engine] = outcome
    return results


def _cases(options: Options, *families: Callable[[int], dict[str, Case]]) -> dict[str, Case]:
    divisor = SMALL_DIVISOR if options.small else 1
    return {name: case for family in families for name, case in family(divisor).items()}


def _measure(options: Options, name: str, engine: str) -> Measured:
    case = _cases(options, *_FAMILIES)[name]
    arrays = [each.values(seed) for seed, each in enumerate(case.inputs)]
    checked = slice(None, None, len(arrays[0]) - 1 if case.by_image else 1)
    tensors = map(torch.from_numpy, [arrays[0][checked], *arrays[1:]])
    widened = [x.float() if x.is_floating_point() else x for x in tensors]
    expected = case.theirs(*widened).numpy()
    workload = _workload(case, engine, arrays)
    if case.by_image:
        read = workload.read
        workload = replace(workload, read=lambda result: read(result[checked]))
    return workload.measure(expected, case.tolerance, options.seconds, bool(options.profile))


def _workload(case: Case, engine: str, arrays: list[NDArray[Any]]) -> Workload:
    if engine == OURS:
        function = vke.compile(case.ours, precision=case.compiled) if case.compiled else case.ours
        return ours.kernels_only(partial(function, *map(vke.asarray, arrays)))
    tensors = [torch.from_numpy(array) for array in arrays]
    if engine == "torch":
        return pytorch.queued(partial(case.theirs, *(tensor.cuda() for tensor in tensors)))
    return Workload(partial(case.theirs, *tensors), read=torch.Tensor.numpy)


def tables(options: Options, results: Results) -> list[Table]:
    def rows(family: Callable[[int], dict[str, Case]], unit: float = 0) -> list[dict[str, str]]:
        """Times in milliseconds, or given a `unit`, the case's work per second in that unit."""
        return [_row(name, case, results, unit) for name, case in _cases(options, family).items()]

    bandwidth = _cases(options, memory_bound, maps)
    return [
        Table(
            "Matrix products",
            "TFLOP/s. Here and in the next three tables, vkengine's time is the sum of its "
            "kernels' GPU timestamps, and PyTorch's is the host's clock over many queued calls. "
            "PyTorch calls cuBLAS, without TF32.",
            rows(products, unit=1e12),
        ),
        Table(
            f"Memory-bound operations on {bandwidth[COPY].inputs[0].nbytes >> 20} MiB of float32",
            "GB/s, counting each input and output once. The share is vkengine's, of the faster "
            "of the two copies.",
            [
                row | {"Share of copy": _share(row["Operation"], bandwidth, results)}
                for row in rows(memory_bound, unit=1e9)
            ],
        ),
        Table(
            "Norms, windows and copies of feature maps",
            "vkengine's share of the copy's bandwidth above, counting each input and output once, "
            "on 256 MiB of maps with 128 channels of 128x128 pixels. In brackets: how many times "
            "as fast it is as PyTorch's eager kernels on CUDA.",
            [
                {"Operation": name}
                | {
                    form: _share_and_ratio(f"{name}, {form}", bandwidth, results)
                    for form in MAP_FORMS
                }
                for name in MAP_OPERATIONS
            ],
        ),
        Table("Image operations", "Milliseconds.", rows(images)),
    ]


def _row(name: str, case: Case, results: Results, unit: float) -> dict[str, str]:
    def show(seconds: float) -> str:
        return figure(case.work / seconds / unit if unit else seconds * 1e3)

    mine, theirs = results[name][OURS], results[name].get(case.peer)
    rival = rival_cell(mine, theirs, show)
    return {"Operation": name, OURS: cell(mine, show), PEER_HEADINGS[case.peer]: rival}


def _share_and_ratio(name: str, cases: dict[str, Case], results: Results) -> str:
    mine = results[name][OURS]
    ratio = speed_up(mine, results[name].get("torch"))
    return (_share(name, cases, results) or cell(mine)) + (f" ({ratio:.1f}x)" if ratio else "")


def _share(name: str, cases: dict[str, Case], results: Results) -> str:
    mine, copy = results[name][OURS], fastest(results[COPY], [OURS, "torch"])
    if not (isinstance(mine, Measured) and isinstance(copy, Measured)):
        return ""
    return f"{(cases[name].work / mine.value) / (cases[COPY].work / copy.value):.0%}"
