"""onnxruntime's functions about the library and the process."""

from vkengine.ort.providers import PROVIDERS

# The release whose API this follows. Applications compare it with the oldest that they accept.
_VERSION = "1.23.0"


def get_version_string() -> str:
    """The release of onnxruntime whose API this follows."""
    return _VERSION


def get_device() -> str:
    """Always "GPU"."""
    return "GPU"


def get_available_providers() -> list[str]:
    """The CPU provider is listed since applications insist on it. It too runs on the GPU."""
    return list(PROVIDERS)


def _ignored(*_: object, **__: object) -> None:
    """Sets something that vkengine does not have."""


get_all_providers = get_available_providers
disable_telemetry_events = enable_telemetry_events = preload_dlls = set_seed = _ignored
set_default_logger_severity = set_default_logger_verbosity = _ignored
