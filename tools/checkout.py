"""What the tools share: the root of the checkout, and `vkengine.toolchain`.

The toolchain is loaded by path because importing the package needs its dependencies, which the
package build does not have, and working code, which a developer may not have either.
"""

import importlib.util
import sys
from pathlib import Path
from typing import TYPE_CHECKING

__all__ = ["ROOT", "toolchain"]

ROOT = Path(__file__).resolve().parent.parent

if TYPE_CHECKING:
    from vkengine import toolchain
else:
    _spec = importlib.util.spec_from_file_location("toolchain", ROOT / "vkengine/toolchain.py")
    toolchain = sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(toolchain)
