"""The hatchling hook that puts SPIR-V in the wheel, so that users need no shader compiler."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ShaderBuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if subprocess.call([sys.executable, Path(self.root, "tools/build_shaders.py")]) != 0:
            self.app.abort("The shaders did not build.")
        build_data["artifacts"].append("/vkengine/spirv/*.spv")
