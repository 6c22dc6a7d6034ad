"""Run PyTorch's own operator samples (`op_db`, float32) through the `torch.compile` backend.

An entry passes if each sample that is tried matches eager PyTorch. The exit status is 1 if one is
wrong, or fails with anything but a refusal. PyTorch's samples need the `expecttest` package.
"""

import argparse
import gc
import json
import logging
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch.testing._internal import common_methods_invocations
from torch.utils._pytree import tree_leaves, tree_map_only

import vkengine as vke
from vkengine.torch.backend import compile_graph

# From the best outcome of a sample to the worst, which is that of its entry.
OUTCOMES = {
    "passed": "match eager PyTorch",
    "unspecified": "are random or uninitialised, and have the right shapes and dtypes",
    "untraced": "are refused by PyTorch's own compiler",
    "refused": "are refused by vkengine",
    "failed": "end in another error",
    "wrong": "give a wrong answer",
}
TOLERANCE = {"rtol": 1e-4, "atol": 1e-4}
_SEEDS = 6  # A few random bits may well agree for two.
_UNINITIALISED = ("empty", "new_empty", "resize_")
# Factors are unique only up to signs and rotations, so what they multiply to is compared.
_PRODUCTS: dict[str, Callable[..., Any]] = {
    "linalg.eigh": lambda w, v: (w, v * w[..., None, :] @ v.mH, v.mH @ v),
    "linalg.svd": lambda u, s, vh: _singular(u, s, vh),
    "pca_lowrank": lambda u, s, v: _singular(u, s, v.mH),
    "svd_lowrank": lambda u, s, v: _singular(u, s, v.mH),
    "svd": lambda u, s, v: _singular(u, s, v.mH),
}


class Result(NamedTuple):
    outcome: str
    detail: str = ""


def entries() -> dict[str, Any]:
    listed = common_methods_invocations.op_db
    return {x.full_name: x for x in listed if torch.float32 in x.supported_dtypes("cpu")}


def check(entry: Any, most_samples: int) -> Result:
    """The worst result of some samples, which are spread evenly over all that the entry has."""
    results = []
    # Some entries seed the generator around each call, which cannot be traced.
    unseeded = mock.patch.object(common_methods_invocations, "wrapper_set_seed", _call)
    with unseeded, warnings.catch_warnings(action="ignore"):
        torch.manual_seed(0)
        samples = list(entry.sample_inputs_func(entry, "cpu", torch.float32, False))
        for number in _spread(len(samples), most_samples):
            outcome, detail = _check_sample(entry, samples[number])
            results.append(Result(outcome, detail and f"sample {number}: {detail}"))
            if outcome not in ("passed", "unspecified"):
                break
    ranks = list(OUTCOMES)
    nothing = Result("untraced", "there are no samples")
    return max(results, key=lambda result: ranks.index(result.outcome), default=nothing)


def _call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _spread(count: int, most: int) -> Sequence[int]:
    return (
        range(count) if count <= most else [(2 * n + 1) * count // (2 * most) for n in range(most)]
    )


def _check_sample(entry: Any, sample: Any) -> Result:
    operator = entry.op

    def function(args: Any, kwargs: Any) -> Any:
        # A result that is a view of an input would not pass through the device.
        return _copied(operator(*args, **kwargs))

    def arguments() -> Any:
        given = (sample.input, *sample.args), sample.kwargs
        return tree_map_only(torch.Tensor, _with_own_memory, given)

    try:
        expected, *again = (_seeded(seed, function, *arguments()) for seed in range(_SEEDS))
    except Exception as error:
        return Result("untraced", f"eager PyTorch fails: {_first_line(error)}")
    torch.compiler.reset()
    try:
        compiled = torch.compile(function, backend=compile_graph, fullgraph=True, dynamic=False)
        actual = compiled(*arguments())
    except vke.UnsupportedError as error:
        return Result("refused", _first_line(error))
    except Exception as error:
        return Result(
            "failed" if _traces(function, *arguments()) else "untraced", _first_line(error)
        )

    if entry.name.startswith(_UNINITIALISED) or any(_difference(x, expected) for x in again):
        layouts = [[(x.shape, x.dtype) for x in tree_leaves(y)] for y in (actual, expected)]
        return Result("unspecified") if layouts[0] == layouts[1] else Result("wrong", str(layouts))
    if product := _PRODUCTS.get(entry.name):
        actual, expected = product(*actual), product(*expected)
    difference = _difference(actual, expected)
    return Result("wrong" if difference else "passed", difference)


def _copied(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_copied(item) for item in value]
    return value.clone() if isinstance(value, torch.Tensor) else value


def _with_own_memory(x: torch.Tensor) -> torch.Tensor:
    """Some operators write to an argument, and some read the memory around it."""
    if x.layout != torch.strided:
        return x.clone()
    return x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())


def _seeded(seed: int, function: Callable[..., Any], *args: Any) -> Any:
    torch.manual_seed(seed)
    return function(*args)


def _traces(function: Callable[..., Any], *args: Any) -> bool:
    """Whether PyTorch can compile the function without us."""
    torch.compiler.reset()
    try:
        torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=False)(*args)
    except Exception:
        return False
    return True


def _singular(u: torch.Tensor, s: torch.Tensor, vh: torch.Tensor) -> Any:
    rank = s.shape[-1]
    return s, u[..., :rank] * s[..., None, :] @ vh[..., :rank, :], u.mH @ u, vh @ vh.mH


def _difference(actual: Any, expected: Any) -> str:
    try:
        torch.testing.assert_close(actual, expected, equal_nan=True, **TOLERANCE)
    except (AssertionError, TypeError) as error:
        return " ".join(str(error).split())[:300]
    return ""


def _first_line(error: Exception) -> str:
    cause = getattr(error, "inner_exception", error)
    return f"{type(cause).__name__}: {str(cause).strip().partition(chr(10))[0]:.300}"


def _recorded(log: Path | None) -> dict[str, Result]:
    lines = log.read_text().splitlines() if log and log.exists() else []
    return {name: Result(*rest) for name, *rest in map(json.loads, lines)}


def _results(arguments: argparse.Namespace) -> Iterator[tuple[str, Result]]:
    known, listed = _recorded(arguments.log), entries()
    if unknown := set(arguments.names) - listed.keys():
        sys.exit(f"op_db has no float32 entries named {sorted(unknown)}.")
    part, parts = arguments.part
    for name in (arguments.names or list(listed))[part - 1 :: parts]:
        if name not in known or arguments.names or known[name].outcome in arguments.again:
            known[name] = check(listed[name], arguments.samples)
            if arguments.log:
                with arguments.log.open("a") as log:
                    print(json.dumps([name, *known[name]]), file=log)
        yield name, known[name]


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.torch_operators", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="entries such as nn.functional.conv2d; default: all")
    add("--samples", type=int, default=4, help="the most for each entry; default: %(default)s")
    add("--log", type=Path, help="keeps the results, so that a later run goes on from there")
    add("--again", nargs="+", choices=OUTCOMES, default=[], help="logged outcomes to run again")
    add("--part", nargs=2, type=int, default=(1, 1), metavar=("I", "N"), help="every Nth from I")
    arguments = parser.parse_args()
    logging.getLogger("torch").setLevel(logging.CRITICAL)
    gc.freeze()  # Collecting over all that PyTorch imported would take longer than the samples.
    counts = Counter[str]()
    for name, (outcome, detail) in _results(arguments):
        counts[outcome] += 1
        if detail:
            print(f"{outcome:9} {name}, {detail}", flush=True)
    print(f"Of {counts.total()} entries in PyTorch {torch.__version__}:")
    for outcome, meaning in OUTCOMES.items():
        print(f"{counts[outcome]:5} {meaning}")
    return bool(counts["failed"] or counts["wrong"])


if __name__ == "__main__":
    sys.exit(main())
