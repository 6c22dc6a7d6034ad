"""Time vkengine and its peers in one run, and print the results as Markdown.

Each output is checked before it is timed. The exit status is 1 if vkengine has a cell with no
figure; a peer's failure only shows in its cell. Peers are ncnn (with pnnx), onnxruntime-ep-webgpu,
PyTorch with CUDA, OpenCV, and llama.cpp (`llama-bench` on the PATH, with the gguf package).
"""

import argparse
import json
import shlex
import sys
from contextlib import nullcontext
from dataclasses import asdict, fields
from pathlib import Path

import platformdirs

from tools.bench import tables
from tools.bench.clocks import steady_clocks
from tools.bench.engines import OURS, PEERS, installed_peers, ours
from tools.bench.export import EXPORTERS
from tools.bench.isolation import run_isolated
from tools.bench.llama.sizes import DECODERS
from tools.bench.models import MODELS
from tools.bench.options import Options
from tools.bench.outcome import TOLERANCES, Failed, Measured, Results
from tools.bench.suites import (
    decoding,
    images,
    inference,
    kernels,
    latency,
    linalg,
    llama,
    modules,
    paced,
    shapes,
    speech,
    wide,
)
from tools.bench.wide.catalogue import architectures

PROGRAM = "python -m tools.bench"
SUITES = {
    "models": inference,
    "wide": wide,
    "pytorch": modules,
    "decoding": decoding,
    "speech": speech,
    "llama": llama,
    "kernels": kernels,
    "linalg": linalg,
    "images": images,
    "shapes": shapes,
    "latency": latency,
    "paced": paced,
}
LEGEND = (
    "Figures are medians. In brackets: how many times as fast vkengine is. Error is vkengine's "
    "relative L2 distance from PyTorch in float32. On an NVIDIA GPU, an idle CUDA context holds "
    "the clocks steady for all engines (`VKENGINE_KEEP_CLOCKS`)."
)
# Seconds for one cell. A GPU needs a few, and more where a peer tunes; a software driver mostly
# compiles.
LIMIT, SMALL_LIMIT = 40, 120


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(PROGRAM, description=__doc__)
    add = parser.add_argument
    add("--suites", nargs="+", choices=SUITES, default=list(SUITES), help="default: all")
    add("--models", nargs="+", choices=MODELS, default=list(MODELS), help="default: all")
    known = list(architectures(small=False))
    add("--architectures", nargs="+", choices=known, default=known, help="of the wide set")
    add("--decoders", nargs="+", choices=DECODERS, default=list(DECODERS), help="default: all")
    add("--batches", nargs="+", type=int, default=[1, 32], help="default: 1 32")
    add("--peers", nargs="*", choices=PEERS, help="default: those installed; may be empty")
    add("--torch-compile", action="store_true", help="also time torch.compile, which takes minutes")
    add("--exporter", choices=EXPORTERS, default="torchscript", help="default: %(default)s")
    add("--small", action="store_true", help="miniature models and arrays, for software drivers")
    add("--seconds", type=float, default=0.2, help="spent on each timing; default: %(default)s")
    limits = f"{LIMIT}, or {SMALL_LIMIT} with --small"
    add("--limit", type=float, help=f"seconds until a cell is given up; default: {limits}")
    add("--profile", nargs="?", const="fp16", choices=TOLERANCES, help="list vkengine's kernels")
    add("--json", type=Path, metavar="FILE", help="also write the figures, in seconds and bytes")
    cache = platformdirs.user_cache_path("vkengine-bench")
    add("--cache", type=Path, default=cache, help="for exported models; default: %(default)s")
    arguments = parser.parse_args()
    if min(arguments.batches) < 1:
        parser.error("batch sizes must be at least 1")
    if arguments.limit is None:
        arguments.limit = SMALL_LIMIT if arguments.small else LIMIT
    if arguments.peers is None:
        arguments.peers = installed_peers()
    if arguments.torch_compile:
        arguments.peers.append("torch.compile")
    return arguments


def show(suite_tables: list[tables.Table], results: Results) -> None:
    for name, row in results.items():
        for column, outcome in row.items():
            if isinstance(outcome, Measured) and outcome.profile:
                print(f"### Profile: {name}, {column}\n\n```\n{outcome.profile}\n```\n")
    for table in suite_tables:
        if table.rows:
            print(table, end="\n\n")
    if reasons := tables.failures(results):
        print(*reasons, sep="\n", end="\n\n")
    sys.stdout.flush()


def main() -> int:
    arguments = parse()
    options = Options(**{field.name: getattr(arguments, field.name) for field in fields(Options)})
    (device,) = run_isolated({("find the device",): ours.device_name}, options.limit).values()
    device = f"no device ({device.reason})" if isinstance(device, Failed) else device
    command = f"{PROGRAM} {shlex.join(sys.argv[1:])}".strip()
    print(f"`{command}` on {device}.\n\n{LEGEND}\n", flush=True)

    measured: dict[str, Results] = {}
    for name in arguments.suites:
        with nullcontext() if SUITES[name] is paced else steady_clocks():
            measured[name] = SUITES[name].measure(options)
        show(SUITES[name].tables(options, measured[name]), measured[name])
        if arguments.json:  # After each suite, so that an interrupted run leaves what it has.
            record = {"command": command, "device": device, **measured}
            arguments.json.write_text(json.dumps(record, default=asdict, indent=1))
    return any(
        column.startswith(OURS) and isinstance(outcome, Failed)
        for results in measured.values()
        for row in results.values()
        for column, outcome in row.items()
    )


if __name__ == "__main__":
    sys.exit(main())
