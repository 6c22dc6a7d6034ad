"""llama.cpp's Vulkan back end, timed by its own `llama-bench`, which must be on the PATH."""

import json
import os
import shutil
import statistics
import subprocess
from pathlib import Path

PROGRAM = "llama-bench"
_WITHOUT_MATRIX_UNITS = {"GGML_VK_DISABLE_COOPMAT": "1", "GGML_VK_DISABLE_COOPMAT2": "1"}
_REPEATS = 3


def is_installed() -> bool:
    return shutil.which(PROGRAM) is not None


def seconds_per_token(
    model: Path, prompt: int, new_tokens: int, depth: int, matrix_units: bool
) -> tuple[float, float, float]:
    """For a prompt, for decoding from an empty context, and for decoding after `depth` tokens."""
    options = {"m": model, "ngl": 99, "fa": 1, "p": prompt, "n": new_tokens, "d": f"0,{depth}"}
    options |= {"r": _REPEATS, "o": "json"}
    command = [PROGRAM, *(text for name, x in options.items() for text in (f"-{name}", str(x)))]
    environment = os.environ | ({} if matrix_units else _WITHOUT_MATRIX_UNITS)
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    tests = {(test["n_prompt"], test["n_depth"]): test for test in json.loads(output)}
    if not all("Vulkan" in test["backends"] and test["gpu_info"] for test in tests.values()):
        raise RuntimeError(f"this {PROGRAM} has no Vulkan device.")
    reading, empty, deep = (
        1 / statistics.median(tests[key]["samples_ts"]) for key in ((prompt, 0), (0, 0), (0, depth))
    )
    return reading, empty, deep
