"""Reroutes onnxruntime in each Python that starts with this folder on `PYTHONPATH`.

`vkengine exec` puts it there, and worker processes inherit it. Nothing heavy is imported until the
program asks for onnxruntime.
"""

import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType


class _Rerouter:
    """A finder and a loader for the one module."""

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name != "onnxruntime":
            return None
        if importlib.util.find_spec("vkengine") is None:
            print(f"vkengine is not installed for {sys.executable}.", file=sys.stderr)
            return None
        return importlib.machinery.ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        import vkengine.ort

        del sys.modules[placeholder.__name__]  # The import returns what is put there instead.
        vkengine.ort.install(
            os.environ.get("VKENGINE_EXEC_PRECISION", "fp32"),
            fallback=bool(os.environ.get("VKENGINE_EXEC_FALLBACK")),
        )


def _run_hidden_sitecustomize() -> None:
    """Python loads only the first module of this name, and the system may have one too."""
    elsewhere = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Rerouter())
    _run_hidden_sitecustomize()
