"""Makes `import onnxruntime` give `vkengine.ort`."""

import importlib.machinery
import importlib.util
import logging
import sys
from types import ModuleType

from vkengine.array.compiled import PRECISIONS
from vkengine.core.errors import InputError
from vkengine.ort import capi, providers

_NAME = "onnxruntime"
_INNER_MODULES = ("onnxruntime_pybind11_state", "_pybind_state", "onnxruntime_inference_collection")

_log = logging.getLogger("vkengine")
_imported: list[ModuleType] = []  # The real onnxruntime, whose extension module loads only once.


def install(precision: str = "fp32", fallback: bool = False) -> None:
    """Run the models of everything that this process imports from now on through vkengine.

    Afterwards `import onnxruntime` gives this package. `precision` becomes the default of its
    sessions. With `fallback`, a model that vkengine cannot run goes to the real onnxruntime, with a
    warning.
    """
    if precision not in PRECISIONS:
        raise InputError(f"precision must be 'fp32' or 'fp16', not {precision!r}.")
    ours, earlier = sys.modules["vkengine.ort"], sys.modules.get(_NAME)
    providers.defaults.fallback = _real(ours) if fallback else None
    providers.defaults.precision = precision
    # The application knows nothing of this, so its user is told even if logging is not set up.
    providers.defaults.announcement_level = logging.WARNING

    if earlier is ours:
        return
    if earlier:
        _imported.append(earlier)
        _log.warning(
            "onnxruntime was imported before vkengine.ort.install(); "
            "modules that hold it already will go on using it."
        )
    _take_modules()
    # If onnxruntime is installed, its Python tools, such as `quantization`, stay importable.
    if real := importlib.machinery.PathFinder.find_spec(_NAME):
        ours.__path__.extend(real.submodule_search_locations or ())
    sys.modules[_NAME], sys.modules[f"{_NAME}.capi"] = ours, capi
    sys.modules.update({f"{_NAME}.capi.{name}": getattr(capi, name) for name in _INNER_MODULES})


def _take_modules() -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name.partition(".")[0] == _NAME]
    return {name: sys.modules.pop(name) for name in names}


def _real(ours: ModuleType) -> ModuleType:
    """The real onnxruntime. It imports its parts by name, so ours make way meanwhile."""
    if (current := sys.modules.get(_NAME)) and current is not ours:
        return current
    if not _imported:
        spec = importlib.machinery.PathFinder.find_spec(_NAME)
        if spec is None or spec.loader is None:
            raise InputError("the fallback needs onnxruntime, which is not installed.")
        displaced = _take_modules()
        try:
            real = sys.modules[_NAME] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(real)
            _imported.append(real)
        finally:
            _take_modules()
            sys.modules.update(displaced)
    return _imported[0]
