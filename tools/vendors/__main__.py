"""Plan models and kernels on Mesa's real compilers for AMD, Intel and Apple GPUs.

The exit status is 1 if a pipeline spills, uses scratch memory or takes over 10 times the median to
compile, if the validation layer speaks, or if a shader does not translate to Metal.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from tools import drivers
from tools.checkout import ROOT, toolchain
from tools.vendors import mesa, metal
from tools.vendors.budget import Outcome
from tools.vendors.chips import CHIPS
from tools.vendors.workloads import WORKLOADS

# Debian keeps only its latest backport, and any release of a compiler may begin to spill.
BUDGETED_MESA = "26.1.6"
_METAL = "metal"
_SECONDS_FOR_A_CHIP = 900


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tools/dev.py vendors", description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        help=f"some of {', '.join(WORKLOADS)}, or your own scripts; times are then not judged",
    )
    parser.add_argument("--on", action="append", choices=[*CHIPS, _METAL], help="default: all")
    parser.add_argument("--each", action="store_true", help="print every pipeline")
    parser.add_argument("--assembly", type=Path, metavar="FOLDER", help="save each one's code")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="chips at once")
    parser.add_argument("--no-validation", action="store_true", help="about twice as quick")
    parser.add_argument(
        "--excuse-newer-mesa",
        action="store_true",
        help=f"only warn if Debian has moved on from Mesa {BUDGETED_MESA}, which met the budget",
    )
    options = parser.parse_args()
    for name in options.workloads:
        if name not in WORKLOADS and not Path(name).is_file():
            parser.error(f"{name} is neither a workload nor a file")
    return options


def plan_on(name: str, installed: mesa.Mesa, options: argparse.Namespace) -> Outcome:
    outcome = Outcome(CHIPS[name])
    python, variables = installed.python_on(outcome.chip, drivers.VALIDATION_LAYER.install())
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("VK_", "VKENGINE_"))}
    variables |= {"VKENGINE_VALIDATE": str(int(not options.no_validation))}
    arguments = options.workloads or list(WORKLOADS)
    if options.assembly:
        arguments = [*arguments, f"--assembly={options.assembly.absolute() / name}"]
    with tempfile.TemporaryDirectory() as scratch:
        (records := Path(scratch, "records")).touch()
        try:
            subprocess.run(
                [*python, "-m", "tools.vendors.worker", records, *arguments],
                cwd=ROOT,
                env=inherited | variables | {"VKENGINE_CACHE": scratch},
                stderr=subprocess.PIPE,
                timeout=_SECONDS_FOR_A_CHIP,
                check=True,
            )
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as failure:
            ending = getattr(failure, "returncode", "a time-out")
            errors = (failure.stderr or b"").decode(errors="replace")
            outcome.complaints.append(f"planning ended with {ending}:\n{errors}")
        try:
            outcome.read(records)
        except LookupError as error:
            outcome.complaints.append(str(error))
    return outcome


def measure(name: str, installed: mesa.Mesa, options: argparse.Namespace) -> Outcome:
    outcome = plan_on(name, installed, options)
    if outcome.slow() and not options.workloads:
        outcome.keep_quicker(plan_on(name, installed, options))
    return outcome


def print_table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    table = Table(*columns, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*[f"{cell:.2f} s" if isinstance(cell, float) else str(cell) for cell in row])
    Console(width=200, markup=False).print(table)


def print_outcomes(outcomes: list[Outcome], each: bool) -> None:
    figures = ["Registers", "Spills", "Scratch", "Occupancy"]
    rows = []
    for outcome in (outcome for outcome in outcomes if outcome.pipelines):
        if each:
            print_table([outcome.chip.title, "Compile", *figures], outcome.pipelines)
        _, seconds, registers, spills, scratch, occupancy = zip(*outcome.pipelines, strict=True)
        matrix = "x".join(map(str, outcome.matrix or ())) or "none"
        worst = max(registers), max(spills), max(scratch), min(occupancy)
        times = outcome.median_seconds, max(seconds)
        rows.append(
            (outcome.chip.title, outcome.subgroup_size, matrix, len(seconds), *worst, *times)
        )
    if rows:
        columns = ["Worst on", "Subgroup", "Matrix", "Pipelines", *figures, "Median", "Slowest"]
        print_table(columns, rows)


def problems_with(installed: mesa.Mesa, options: argparse.Namespace) -> list[str]:
    print(f"Mesa {installed.version}", flush=True)
    wanted = options.on or [*CHIPS, _METAL]
    with ThreadPoolExecutor(options.jobs) as threads:
        names = [name for name in wanted if name != _METAL]
        outcomes = list(threads.map(lambda name: measure(name, installed, options), names))
    print_outcomes(outcomes, options.each)
    timed = not options.workloads
    problems = [f"{x.chip.title}: {problem}" for x in outcomes for problem in x.overruns(timed)]
    if _METAL in wanted:
        used = metal.used_shaders()
        problems += [f"Metal: {failure}" for failure in metal.failures(installed, used)]
        print(f"{len(used)} shaders went through the translation to Metal.")
    return problems


def verdict(problems: list[str], version: str, excuse_newer_mesa: bool) -> int:
    """Print the problems, and return the exit status."""
    print(*problems, f"Problems: {len(problems)}." if problems else "Within budget.", sep="\n")
    if problems and excuse_newer_mesa and version != BUDGETED_MESA:
        print(f"WARNING: excused. Mend these, then set BUDGETED_MESA to {version}.")
        return 0
    return int(bool(problems))


def main() -> int:
    options = parse_arguments()
    try:
        installed = mesa.install()
    except mesa.SetupError as error:
        return verdict([str(error)], error.version, options.excuse_newer_mesa)
    return verdict(problems_with(installed, options), installed.version, options.excuse_newer_mesa)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    toolchain.logger.setLevel(logging.INFO)
    try:
        sys.exit(main())
    except (toolchain.ToolchainError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
