"""Translates the shaders that a Mac would use to Metal, with MoltenVK's translator."""

import re
import subprocess
from collections.abc import Iterator

from tools.build_shaders import read_manifest
from tools.checkout import ROOT
from tools.vendors.mesa import Mesa
from vkengine.core.dtypes import FLOAT32
from vkengine.core.errors import DeviceError
from vkengine.kernels.common.formula import Formula, Term
from vkengine.runtime.device import quirks
from vkengine.runtime.pipelines import shaders, tailoring
from vkengine.runtime.pipelines.shaders import Shader

_APPLE_SILICON = frozenset({"narrow", "fp16", "int64", "subgroups", "int8_dot"})
_FEATURE_SETS = (_APPLE_SILICON, _APPLE_SILICON - {"subgroups"})  # The second is an Intel Mac's.
_MAC = quirks.Chip(
    quirks.APPLE, quirks.MOLTENVK, "1.3.0", "Apple M1", "integrated", 32, can_keep_infinities=True
)
_SIGMOID = Formula((Term("input", FLOAT32, (0,)), Term("sigmoid", FLOAT32, (0,))))
_CALL = re.compile(rb"spvF(Add|Sub|Mul)\(")
_OPTIONS = ("--msl", "--msl-version", "30000", "--msl-decoration-binding")


def used_shaders() -> list[Shader]:
    used = {}
    for name in sorted({variant.source.stem for variant in read_manifest(ROOT / "shaders")}):
        for features in _FEATURE_SETS:
            try:
                shader = shaders.builtin(name, features)
            except DeviceError:  # It needs float64 or matrix units.
                continue
            used[name, shader.features] = shader
    return list(used.values())


def failures(mesa: Mesa, used: list[Shader]) -> Iterator[str]:
    command = [*mesa.command(mesa.root / "usr/bin/spirv-cross"), "-", *_OPTIONS]
    for shader in used:
        code = tailoring.with_float_controls(shader.code, quirks.float_controls(_MAC))
        if "STEP0" in shader.interface.constants:
            code = tailoring.for_formula(code, _SIGMOID.constants()["STEP"])
        result = subprocess.run(command, input=code, capture_output=True)
        if result.returncode != 0 or b"kernel void" not in result.stdout:
            yield f"{shader.name} does not translate: {result.stderr.decode().strip()}"
        elif "PRECISE_ALLOWS_FMA" in shader.interface.constants and _CALL.search(result.stdout):
            yield f"{shader.name} calls an unoptimised function for its `precise` arithmetic"
