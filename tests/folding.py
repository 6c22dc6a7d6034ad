"""Specializes each shader with spirv-opt before the driver sees it.

SwiftShader and GPU-assisted validation both spend their time on the branches that a pipeline's
constants rule out. Without those they are about ten times as quick, and a whole run is practical.
"""

import subprocess

from vkengine.runtime.pipelines.creation import Pipelines
from vkengine.toolchain import CondaPackages

SPIRV_TOOLS = CondaPackages("spirv-tools", ("spirv-tools",))
PASSES = [
    "--freeze-spec-const",
    "--fold-spec-const-op-composite",
    "--eliminate-dead-branches",
    "--eliminate-dead-functions",
]


def fold_all_pipelines():
    optimiser, unfolded = next(SPIRV_TOOLS.install().glob("**/bin/spirv-opt*")), Pipelines._code

    def folded(pipelines, module, dispatch):
        values, declared = pipelines._constant_values(module, dispatch), module.interface.constants
        settings = " ".join(setting(declared[name], value) for name, value in values)
        defaults = ["--set-spec-const-default-value", settings] if settings else []
        command = [optimiser, "--skip-validation", *defaults, *PASSES, "-", "-o", "-"]
        return subprocess.check_output(command, input=unfolded(pipelines, module, dispatch))

    Pipelines._code = folded


def setting(constant, value):
    return f"{constant.id}:{str(type(constant.default)(value)).lower()}"
