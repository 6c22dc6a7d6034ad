"""Quantize ResNet-50 and BERT-base with onnxruntime's tools, and time each file on vkengine.

Each output is checked before it is timed. The exit status is 1 if a cell has no figure.
"""

import argparse
import fcntl
import math
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import vkengine as vke
from tools.bench import tables, timing
from tools.bench.clocks import steady_clocks
from tools.bench.int8.files import FLOAT, FORMS, Files
from tools.bench.int8.networks import NETWORKS
from tools.bench.isolation import run_isolated
from tools.bench.outcome import TOLERANCES, Failed, Measured, Precision, Results, check

PRECISIONS: tuple[Precision, ...] = ("fp16", "fp32")
# Once one value rounds the other way, all later ones are rounded anew. So two right engines agree
# only in how far they are from the float model.
SLACK = 1.5
NOTE = (
    "Milliseconds per run, with data on the device. In brackets: the time over the float file's. "
    "Error is the relative L2 distance from onnxruntime's output for the float file; it may be "
    f"{SLACK} times that of onnxruntime's output for the int8 file at the smallest batch."
)


@contextmanager
def using_gpu(folder: Path, alone: bool) -> Iterator[None]:
    """Processes load their models together, but nothing else uses the GPU while one is timed."""
    if sys.platform == "win32":
        raise OSError("this benchmark needs fork and flock.")
    with (folder / "gpu.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tools.bench.int8", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=NETWORKS, default=list(NETWORKS), help="default: both")
    add("--batches", nargs="+", type=int, default=[1, 32], help="default: 1 32")
    add("--small", action="store_true", help="miniature models, for software drivers")
    add("--seconds", type=float, default=0.15, help="spent on each timing; default: %(default)s")
    add("--limit", type=float, default=600, help="seconds until it gives up; default: %(default)s")
    add("--profile", action="store_true", help="also list the kernels of each run")
    return parser.parse_args()


def workload(session: vke.Session, files: Files, batch: int) -> timing.Workload:
    feeds = {name: vke.asarray(array) for name, array in files.feeds(batch).items()}

    def run() -> vke.Array:
        output: vke.Array = session.run(None, feeds, on_device=True)[0]
        return output

    def profile(call: timing.Call) -> str:
        with vke.profile() as recorded:
            call()
        return str(recorded)

    run().numpy()  # This compiles the pipelines.
    return timing.Workload(run, timer=timing.Queued(session.device.synchronize), profiler=profile)


def measure(
    options: argparse.Namespace, files: Files, form: str, precision: Precision
) -> dict[int, Measured]:
    smallest, tolerance, path = min(options.batches), TOLERANCES[precision], files.model(form)
    with ThreadPoolExecutor() as threads:
        expected = {batch: threads.submit(files.output, FLOAT, batch) for batch in options.batches}
        theirs = threads.submit(files.output, form, smallest)
        with using_gpu(files.folder, alone=False):
            session = vke.Session(path, precision)
            workloads = {batch: workload(session, files, batch) for batch in options.batches}
    if form != FLOAT:
        tolerance = SLACK * check(theirs.result(), expected[smallest].result(), math.inf)
    with using_gpu(files.folder, alone=True):
        return {
            batch: run.measure(
                expected[batch].result(), tolerance, options.seconds, options.profile
            )
            for batch, run in workloads.items()
        }


def measure_all(options: argparse.Namespace, folder: Path) -> Results:
    networks = [Files(NETWORKS[name], options.small, folder) for name in options.models]
    jobs = {
        (files.network.title, form, precision): partial(measure, options, files, form, precision)
        for files in networks
        for form in (FLOAT, *FORMS)
        for precision in PRECISIONS
    }
    results: Results = defaultdict(dict)
    for (title, form, precision), times in run_isolated(jobs, options.limit, len(jobs)).items():
        for batch in options.batches:
            outcome = times if isinstance(times, Failed) else times[batch]
            results[f"{title}, {batch}"][f"{form} {precision}"] = outcome
    return results


def table(results: Results, precision: Precision) -> tables.Table:
    rows = []
    for name, outcomes in results.items():
        original = outcomes[f"{FLOAT} {precision}"]
        row = {"Model, batch": name, "Float file": tables.cell(original)}
        for form in FORMS:
            outcome = outcomes[f"{form} {precision}"]
            ratio = tables.speed_up(original, outcome)
            row[form] = tables.cell(outcome) + (f" ({ratio:.2f}x)" if ratio else "")
            row[f"{form} error"] = tables.error_cell(outcome)
        rows.append(row)
    return tables.Table(f"int8 files at {precision}", NOTE, rows)


def main() -> int:
    options = parse()
    with tempfile.TemporaryDirectory() as folder:
        results = measure_all(options, Path(folder))
    for name, row in results.items():
        for column, outcome in row.items():
            if isinstance(outcome, Measured) and outcome.profile:
                print(f"### Profile: {name}, {column}\n\n```\n{outcome.profile}\n```\n")
    print(*[table(results, precision) for precision in PRECISIONS], sep="\n\n")
    print(*["", *(failures := tables.failures(results))], sep="\n")
    return bool(failures)


if __name__ == "__main__":
    with steady_clocks():
        sys.exit(main())
