"""ONNX's protobuf messages, as `protos.ModelProto` and so on, without the rest of `onnx`.

Importing that package, and `ml_dtypes` with it, can take longer than loading a model does. So the
modules that every model passes through import it only where a rarer model needs it.
"""

import importlib.util
from importlib.machinery import PathFinder
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["protos"]


def _generated_module() -> ModuleType:
    """Protobuf makes one class for each message, so `onnx` will have the very same classes."""
    package = importlib.util.find_spec("onnx")
    folders = package.submodule_search_locations if package else None
    spec = PathFinder.find_spec("onnx.onnx_ml_pb2", folders or [])
    if spec is None or spec.loader is None:
        return importlib.import_module("onnx")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    import onnx as protos
else:
    protos = _generated_module()
