"""Makes `import onnxruntime` give `vkengine.ort`."""

import importlib.machinery
import logging
import sys

from vkengine.array.compiled import PRECISIONS
from vkengine.core.errors import InputError
from vkengine.ort import capi, providers

_NAME = "onnxruntime"
_INNER_MODULES = ("onnxruntime_pybind11_state", "_pybind_state", "onnxruntime_inference_collection")

_log = logging.getLogger("vkengine")


def install(precision: str = "fp32") -> None:
    """Run the models of everything that this process imports from now on through vkengine.

    Afterwards `import onnxruntime` gives this package. `precision` becomes the default of its
    sessions.
    """
    if precision not in PRECISIONS:
        raise InputError(f"precision must be 'fp32' or 'fp16', not {precision!r}.")
    providers.defaults.precision = precision
    # The application knows nothing of this, so its user is told even if logging is not set up.
    providers.defaults.announcement_level = logging.WARNING

    ours = sys.modules["vkengine.ort"]
    if sys.modules.get(_NAME) is ours:
        return
    if sys.modules.get(_NAME):
        _log.warning(
            "onnxruntime was imported before vkengine.ort.install(); "
            "modules that hold it already will go on using it."
        )
    for name in [name for name in sys.modules if name.partition(".")[0] == _NAME]:
        del sys.modules[name]
    # If onnxruntime is installed, its Python tools, such as `quantization`, stay importable.
    if real := importlib.machinery.PathFinder.find_spec(_NAME):
        ours.__path__.extend(real.submodule_search_locations or ())
    sys.modules[_NAME], sys.modules[f"{_NAME}.capi"] = ours, capi
    sys.modules.update({f"{_NAME}.capi.{name}": getattr(capi, name) for name in _INNER_MODULES})
