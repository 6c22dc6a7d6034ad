"""Runs ONNX's node cases: `python -m tools.conformance [OPERATOR or case name ...]`.

Inputs are fed at run time, and results are held to each case's own tolerances.
"""

import argparse
import logging
import os
import pickle
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import onnx
import platformdirs

import vkengine as vke
from vkengine.core import dtypes
from vkengine.onnx import backend
from vkengine.onnx.types import is_small_type, value_info

# As in ONNX's own runner: the cases' tolerance is less than one step of bfloat16.
_BFLOAT16_RTOL = 2.0**-6


class Case(NamedTuple):
    name: str
    model: bytes
    operators: frozenset[str]
    data_sets: list[tuple[list[Any], list[Any]]]
    rtol: float
    atol: float

    @property
    def is_plain(self) -> bool:
        """Whether its inputs and outputs are all tensors of real numbers."""
        graph = onnx.ModelProto.FromString(self.model).graph
        declared = map(value_info, [*graph.input, *graph.output])
        return all(x.kind == "tensor" and not x.optional and _is_real(x.dtype) for x in declared)


def cases() -> list[Case]:
    """All node cases of the installed onnx. They take long to generate, so they are kept."""
    name = f"onnx-{onnx.__version__}-ml_dtypes-{ml_dtypes.__version__}-cases.pickle"
    path = platformdirs.user_cache_path("vkengine") / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps([tuple(case) for case in _generate()]))
        partial.replace(path)
    return [Case(*fields) for fields in pickle.loads(path.read_bytes())]


def check(case: Case) -> None:
    """Raises AssertionError for a wrong answer, and `vke.Error` for a refusal."""
    prepared = backend.prepare(onnx.ModelProto.FromString(case.model))
    for inputs, outputs in case.data_sets:
        _compare(list(prepared.run(inputs)), outputs, case)


def _generate() -> list[Case]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        generated: list[Any] = collect_testcases()
    return [
        Case(
            case.name,
            case.model.SerializeToString(),
            frozenset(node.op_type for node in case.model.graph.node),
            [(_decoded(inputs), _decoded(outputs)) for inputs, outputs in case.data_sets],
            case.rtol,
            case.atol,
        )
        for case in sorted(generated, key=lambda case: case.name)
    ]


def _is_real(dtype: dtypes.DType | None) -> bool:
    return dtype is not None and (dtypes.is_storable(dtype) or is_small_type(dtype))


def _decoded(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_decoded(item) for item in value]
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def _compare(actual: Any, expected: Any, case: Case) -> None:
    if isinstance(expected, list):
        assert len(actual) == len(expected), f"{len(actual)} values, not {len(expected)}"
        for pair in zip(actual, expected, strict=True):
            _compare(*pair, case)
    elif expected is None:
        assert actual is None
    elif expected.dtype not in dtypes.ALL:  # NumPy cannot compare the types of `ml_dtypes`.
        assert actual.dtype == expected.dtype, f"{actual.dtype}, not {expected.dtype}"
        rtol = max(case.rtol, _BFLOAT16_RTOL) if dtypes.is_bfloat16(expected.dtype) else case.rtol
        _compare(actual.astype(np.float32), expected.astype(np.float32), case._replace(rtol=rtol))
    elif expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, case.rtol, case.atol, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def _is_selected(case: Case, words: Sequence[str]) -> bool:
    """An operator selects the cases of just that operator, and `test_x` those that start so."""
    prefixes = tuple(word for word in words if word.startswith("test_"))
    return not words or case.name.startswith(prefixes) or case.operators <= set(words)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="operators, or starts of case names (test_...)")
    parser.add_argument("--all-types", action="store_true", help="not only plain numeric tensors")
    parser.add_argument("-v", "--verbose", action="store_true", help="print tracebacks")
    options = parser.parse_args()
    logging.getLogger("vkengine").setLevel(logging.ERROR)
    outcomes: Counter[str] = Counter()
    for case in cases():
        if not _is_selected(case, options.words) or not (case.is_plain or options.all_types):
            continue
        try:
            check(case)
        except Exception as error:
            kinds = {AssertionError: "wrong", vke.Error: "refused", Exception: "crashed"}
            outcome = next(word for kind, word in kinds.items() if isinstance(error, kind))
            outcomes[outcome] += 1
            print(f"{outcome} {case.name}: {' '.join(str(error).split()):.240}", flush=True)
            if options.verbose:
                traceback.print_exc()
        else:
            outcomes["passed"] += 1
    print(f"{dict(outcomes)} in {time.process_time():.0f} CPU-seconds")
    raise SystemExit(outcomes.total() != outcomes["passed"])


if __name__ == "__main__":
    main()
