"""Fourier transforms and matrix factorizations in float32, against cuFFT and cuSOLVER."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

import vkengine as vke
from tools.bench.engines import OURS, ours, pytorch
from tools.bench.isolation import run_isolated
from tools.bench.options import Options
from tools.bench.outcome import TOLERANCES, Measured, Results
from tools.bench.suites.kernel_cases import SMALL_DIVISOR, Input
from tools.bench.tables import Table, cell, error_cell, fastest, rival_cell
from tools.bench.timing import Workload

Arrays: TypeAlias = list[NDArray[Any]]

EAGER, COMPILED = f"{OURS} eager", f"{OURS} compiled"


@dataclass(frozen=True)
class Case:
    """`function` has one name in all three libraries.

    Factors are not unique, so they are judged by what they should multiply out to. `evidence` takes
    the inputs and the results, and gives pairs of arrays that should be equal. Without it, the
    result is compared with NumPy's.
    """

    function: str
    inputs: Callable[[], Arrays]
    evidence: Callable[..., list[tuple[NDArray[Any], NDArray[Any]]]] | None = None
    options: tuple[tuple[str, Any], ...] = ()

    def of(self, library: Any) -> Callable[..., Any]:
        return partial(attrgetter(self.function)(library), **dict(self.options))


def cases(small: bool) -> dict[str, Case]:
    divisor = SMALL_DIVISOR if small else 1
    rows, frames, batch, few = (count // divisor for count in (16384, 100_000, 10_000, 1000))
    side, square, narrow = (size // divisor for size in (4096, 1024, 128))
    thin = (("full_matrices", False),)
    return {
        f"fft, {rows:,} rows of 1,024": Case("fft.fft", partial(_complex, rows, 1024)),
        f"fft2, {side}²": Case("fft.fft2", partial(_complex, side, side)),
        f"rfft, {frames:,} rows of 400": Case("fft.rfft", partial(_real, frames, 400)),
        f"fft, {few:,} rows of 10,007": Case("fft.fft", partial(_complex, few, 10_007)),
        f"cholesky, {side}²": Case("linalg.cholesky", partial(_definite, side), _rooted),
        f"cholesky, {batch:,} of 16²": Case(
            "linalg.cholesky", partial(_definite, 16, batch), _rooted
        ),
        f"solve, {side}²": Case("linalg.solve", partial(_system, side), _solved),
        f"solve, {batch:,} of 16²": Case("linalg.solve", partial(_system, 16, batch), _solved),
        f"qr, {square}²": Case("linalg.qr", partial(_real, square, square), _triangularized),
        f"eigh, {square}²": Case("linalg.eigh", partial(_symmetric, square), _diagonalized),
        f"svd, {square}²": Case("linalg.svd", partial(_real, square, square), _decomposed),
        f"svd, {frames:,} x {narrow}": Case(
            "linalg.svd", partial(_real, frames, narrow), _decomposed, thin
        ),
    }


def _real(*shape: int) -> Arrays:
    return [np.random.default_rng(0).standard_normal(shape, np.float32)]


def _complex(*shape: int) -> Arrays:
    return [Input((*shape, 2)).values(seed=0).view(np.complex64)[..., 0]]


def _symmetric(size: int, *batch: int) -> Arrays:
    (x,) = _real(*batch, size, size)
    return [x + x.mT]


def _definite(size: int, *batch: int) -> Arrays:
    # Such a matrix's eigenvalues seldom stray far beyond ±2.9 times the root of its size.
    return [_symmetric(size, *batch)[0] + 6 * size**0.5 * np.eye(size, dtype=np.float32)]


def _system(size: int, *batch: int) -> Arrays:
    return [*_real(*batch, size, size), *_real(*batch, size, 1)]


def _orthonormal(q: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    return q.mT @ q, np.eye(q.shape[-1])


def _rooted(x: NDArray[Any], root: NDArray[Any]) -> list[Any]:
    return [(np.tril(root) @ root.mT, x)]


def _solved(a: NDArray[Any], b: NDArray[Any], x: NDArray[Any]) -> list[Any]:
    """The residual counts against the terms of the product, which is the backward error."""
    terms = np.sqrt(a**2 @ x**2)
    return [(terms + (a @ x - b), terms)]


def _triangularized(x: NDArray[Any], q: NDArray[Any], r: NDArray[Any]) -> list[Any]:
    return [(q @ np.triu(r), x), _orthonormal(q)]


def _diagonalized(x: NDArray[Any], values: NDArray[Any], vectors: NDArray[Any]) -> list[Any]:
    return [(vectors * np.sort(values) @ vectors.mT, x), _orthonormal(vectors)]


def _decomposed(x: NDArray[Any], u: NDArray[Any], s: NDArray[Any], vh: NDArray[Any]) -> list[Any]:
    return [(u * np.sort(abs(s))[::-1] @ vh, x), _orthonormal(u), _orthonormal(vh.mT)]


def measure(options: Options) -> Results:
    results: Results = defaultdict(dict)
    for engine in (EAGER, COMPILED, *{"torch"}.intersection(options.peers)):
        jobs = {
            (name, engine): partial(_measure, options, name, engine)
            for name in cases(options.small)
        }
        for (name, _), outcome in run_isolated(jobs, options.limit).items():
            results[name][engine] = outcome
    return results


def _measure(options: Options, name: str, engine: str) -> Measured:
    case = cases(options.small)[name]
    inputs = case.inputs()
    evidence = case.evidence or (lambda x, y: [(y, case.of(np)(x))])

    def errors(results: Any) -> NDArray[Any]:
        """One more than the relative error of each piece of evidence, as a check needs a size."""
        listed = results if isinstance(results, tuple) else [results]
        found = [np.asarray(x.cpu() if engine == "torch" else x) for x in listed]
        pairs = evidence(*inputs, *found)
        worst = np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs])
        return np.asarray(1 + float(worst))

    workload = replace(_workload(case, engine, inputs), read=errors)
    # cuSOLVER's Jacobi method stops at errors of several times 1e-4.
    tolerance = TOLERANCES["fp32"] * (10 if engine == "torch" else 1)
    return workload.measure(np.ones(()), tolerance, options.seconds, bool(options.profile))


def _workload(case: Case, engine: str, inputs: Arrays) -> Workload:
    if engine == "torch":
        return pytorch.queued(
            partial(case.of(torch), *[torch.from_numpy(x).cuda() for x in inputs])
        )
    function = vke.compile(case.of(vke)) if engine == COMPILED else case.of(vke)
    workload = ours.queued(partial(function, *map(vke.asarray, inputs)))
    return replace(workload, profiler=ours.profile)


def tables(options: Options, results: Results) -> list[Table]:
    rows = [
        {
            "Operation": name,
            **{engine: cell(row[engine]) for engine in (EAGER, COMPILED)},
            "Error": error_cell(row[COMPILED]),
            "PyTorch CUDA": rival_cell(fastest(row, [EAGER, COMPILED]), row.get("torch")),
            "Its error": error_cell(row.get("torch")),
        }
        for name, row in results.items()
    ]
    note = (
        "Milliseconds by the host's clock, over queued calls. The ratio is to the faster of "
        "vkengine's two. A transform's error is against NumPy; a factorization's is the worst of "
        "its residual and its distance from orthogonality."
    )
    return [Table("Fourier transforms and linear algebra", note, rows)]
