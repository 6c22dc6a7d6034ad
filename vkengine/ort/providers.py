"""Turns execution providers into a device and a precision.

Whichever providers are asked for, the model runs on Vulkan, so only that provider's options count.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any, TypeAlias

from vkengine.onnx.loading.files import Source
from vkengine.onnx.session import Session
from vkengine.ort import forking
from vkengine.ort.errors import InvalidArgument
from vkengine.runtime.engine import Device, default_device

VULKAN = "VulkanExecutionProvider"
PROVIDERS = (VULKAN, "CPUExecutionProvider")

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]] | None
ProviderOptions: TypeAlias = Sequence[Mapping[str, Any]] | None
Requested: TypeAlias = Sequence[tuple[str, dict[str, Any]]]

_log = logging.getLogger("vkengine")


@dataclass
class Defaults:
    """What `install` changes."""

    precision: str = "fp32"
    announcement_level: int = logging.INFO
    fallback: ModuleType | None = None  # the real onnxruntime, if it is to take what we cannot


defaults = Defaults()


def requested(providers: Providers, options: ProviderOptions) -> Requested:
    """Each provider with its options, from either of the places where those may be."""
    pairs = []
    for position, provider in enumerate(providers or ()):
        name, own = (provider, None) if isinstance(provider, str) else provider
        given = own or (options[position] if options and position < len(options) else {})
        pairs.append((name, {key: str(value) for key, value in (given or {}).items()}))
    return pairs


def vulkan_options(providers: Requested) -> dict[str, str]:
    """The `precision`, and any `device_id`."""
    chosen = {"precision": defaults.precision}
    for name, given in providers:
        if name == VULKAN:
            chosen |= given
    if unknown := sorted(chosen.keys() - {"device_id", "precision"}):
        raise InvalidArgument(f"{VULKAN} takes device_id and precision, not {unknown}.")
    return chosen


class _RepeatingSession(Session):
    """Programs for onnxruntime expect no error from an overflow, even with outputs on a device."""

    _repeats_queued = True


def open_session(source: Source, options: Mapping[str, str]) -> Session | forking.Delegate:
    if forking.has_inherited_driver():
        return forking.Delegate(open_session, source, options)
    session = _RepeatingSession(
        source, options["precision"], shared_device(options.get("device_id"))
    )
    _announce(session.device.name, session.precision)
    return session


def shared_device(choice: str | None) -> Device:
    """One `Device` for each choice, so that sessions and values can share its memory."""
    default = default_device()
    return default if choice in (None, str(default.info.index)) else _other_device(choice)


_other_device = cache(Device)


@cache
def _announce(device: str, precision: str) -> None:
    message = "vkengine runs ONNX models on %s, in %s."
    _log.log(defaults.announcement_level, message, device, precision)
