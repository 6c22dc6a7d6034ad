"""Checks that memory levels off over many runs and many sessions: `python -m tools.soak`."""

import argparse
import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

import vkengine as vke

_TEXT = """<ir_version: 10, opset_import: ["": 21]>
    tagger (int64[batch, length] ids) => (float[batch, length, 16] scores) {
        words = Gather(table, ids) mixed = MatMul(words, weights) scores = Softmax(mixed) }"""
_TABLE = np.random.default_rng(0).standard_normal((50, 32), np.float32)
_WEIGHTS = np.random.default_rng(1).standard_normal((32, 16), np.float32) / 4
_SAMPLES = 10
# Caches fill and empty, so the peaks of two periods differ a little even without a leak.
_SLACK = 1.02


class Usage(NamedTuple):
    gpu_bytes_in_use: int
    gpu_bytes_reserved: int
    vulkan_objects: int
    python_objects: int
    resident_bytes: int


def model() -> onnx.ModelProto:
    """A small model with weights, a checked index, a product and free sizes."""
    parsed = onnx.parser.parse_model(_TEXT)
    parsed.graph.initializer.append(onnx.numpy_helper.from_array(_TABLE, "table"))
    parsed.graph.initializer.append(onnx.numpy_helper.from_array(_WEIGHTS, "weights"))
    return parsed


def random_ids(rng: np.random.Generator, longest: int) -> NDArray[np.int64]:
    return rng.integers(0, len(_TABLE), (rng.integers(1, 4), rng.integers(1, longest + 1)))


def check_scores(scores: Any, ids: NDArray[np.int64]) -> None:
    expected = np.exp(_TABLE[ids] @ _WEIGHTS)
    np.testing.assert_allclose(scores, expected / expected.sum(-1, keepdims=True), 1e-4, 1e-6)


def check_run(session: vke.Session, ids: NDArray[np.int64], on_device: bool = False) -> None:
    check_scores(session.run(None, {"ids": ids}, on_device)[0], ids)


def soak_runs(device: vke.Device, count: int, longest: int) -> list[Usage]:
    """Usage while one session runs twice at each of `count` random shapes."""
    rng, session = np.random.default_rng(0), vke.Session(model(), device=device)

    def run() -> None:
        ids = random_ids(rng, longest)
        for _ in range(2):  # Only its second run gives a shape all that it can hold on to.
            check_run(session, ids, on_device=rng.random() < 0.5)

    return _sampled(device, run, count)


def soak_sessions(device: vke.Device, count: int) -> list[Usage]:
    """Usage while sessions are opened, run and closed."""

    def cycle() -> None:
        with vke.Session(model(), device=device) as session:
            check_run(session, np.ones((2, 9), np.int64))

    return _sampled(device, cycle, count)


def growing(samples: list[Usage]) -> list[str]:
    """The measures whose peak in the last third passes their peak until then."""
    split = 2 * len(samples) // 3
    columns = zip(Usage._fields, zip(*samples, strict=True), strict=True)
    return [name for name, values in columns if max(values[split:]) > _SLACK * max(values[:split])]


def _sampled(device: vke.Device, action: Callable[[], None], count: int) -> list[Usage]:
    samples = []
    for _ in range(_SAMPLES):
        for _ in range(count // _SAMPLES):
            action()
        samples.append(_usage(device))
    return samples


def _usage(device: vke.Device) -> Usage:
    device.synchronize()
    gc.collect()
    pools, status = device.stream.pools, Path("/proc/self/statm")
    return Usage(
        device.stats().bytes_in_use,
        sum(pool.bytes_reserved for pool in pools),
        len(device.context.objects),
        sys.getallocatedblocks(),
        int(status.read_text().split()[1]) * 4096 if status.exists() else 0,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--sessions", type=int, default=200)
    parser.add_argument("--longest", type=int, default=128, help="the longest sequence")
    options = parser.parse_args()
    device, leaks = vke.default_device(), []
    for title, samples in {
        f"{options.runs} runs": soak_runs(device, options.runs, options.longest),
        f"{options.sessions} sessions": soak_sessions(device, options.sessions),
    }.items():
        print(f"{title} on {device.name}\n", *(f"{name:>19}" for name in Usage._fields))
        for sample in samples:
            print("", *(f"{value:19,}" for value in sample))
        leaks += growing(samples)
    print(f"Still growing: {', '.join(leaks)}." if leaks else "Everything levels off.")
    raise SystemExit(bool(leaks))


if __name__ == "__main__":
    main()
