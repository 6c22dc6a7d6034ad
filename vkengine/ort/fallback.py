"""Hands a whole model that vkengine cannot run to the real onnxruntime, if the user asked."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from enum import IntEnum
from functools import cache
from types import ModuleType
from typing import Any

from vkengine.array.array import Array
from vkengine.core.errors import Error
from vkengine.onnx.loading import hub
from vkengine.onnx.loading.files import Source
from vkengine.ort import errors
from vkengine.ort.description import Description, ModelMetadata, NodeArg
from vkengine.ort.options import SessionOptions
from vkengine.ort.providers import PROVIDERS, Requested

_log = logging.getLogger("vkengine")


class RealSession:
    """A session of onnxruntime, whose `run` is that of `Session` and whose errors are ours."""

    def __init__(
        self, real: ModuleType, source: Source, options: SessionOptions, requested: Requested
    ) -> None:
        content = hub.resolve(source)
        if hasattr(content, "SerializeToString"):
            content = content.SerializeToString()
        available = real.get_available_providers()
        providers = [x for x in requested if x[0] in available] or [(PROVIDERS[-1], {})]
        with _translated():
            self._session = real.InferenceSession(content, _settings(real, options), providers)
        self.providers: list[str] = self._session.get_providers()

    def description(self) -> Description:
        session = self._session
        listed = session.get_inputs(), session.get_overridable_initializers(), session.get_outputs()
        inputs, stored, outputs = ([NodeArg(x.name, x.type, x.shape) for x in xs] for xs in listed)
        about = session.get_modelmeta()
        metadata = ModelMetadata(*(getattr(about, field.name) for field in fields(ModelMetadata)))
        return Description(inputs, stored, outputs, metadata)

    def run(
        self, output_names: Sequence[str] | None, feeds: Mapping[str, Any], on_device: bool = False
    ) -> list[Any]:
        """Results are always on the host."""
        on_host = {name: x.numpy() if isinstance(x, Array) else x for name, x in feeds.items()}
        with _translated():
            return list(self._session.run(output_names, on_host))


@cache
def warn_once(model: str, cause: str) -> None:
    _log.warning("vkengine leaves %s to onnxruntime: %s", model, cause)


def _settings(real: ModuleType, options: SessionOptions) -> Any:
    settings = real.SessionOptions()
    for field in fields(options):
        if not field.name.startswith("_") and hasattr(settings, field.name):
            value, kind = getattr(options, field.name), type(getattr(settings, field.name))
            setattr(settings, field.name, kind(int(value)) if isinstance(value, IntEnum) else value)
    for key, text in options._entries.items():
        settings.add_session_config_entry(key, text)
    for name, size in options._axis_sizes.items():
        settings.add_free_dimension_override_by_name(name, size)
    for path in options._libraries:
        settings.register_custom_ops_library(path)
    return settings


@contextmanager
def _translated() -> Iterator[None]:
    """The application's `except` clauses name our exceptions, which have onnxruntime's names."""
    try:
        yield
    except Exception as error:
        ours = getattr(errors, type(error).__name__, None)
        if isinstance(ours, type) and issubclass(ours, Error):
            raise ours(str(error)) from error
        raise
