"""Imports the libraries that only text and speech need."""

import importlib
from types import ModuleType

from vkengine.core.errors import UnsupportedError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnsupportedError(
            f"{purpose} needs the package {module.partition('.')[0]}; "
            f"install it with: pip install 'vkengine[{extra}]'"
        ) from error
