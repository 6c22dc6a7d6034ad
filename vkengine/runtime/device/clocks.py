"""Keeps an NVIDIA GPU's clocks up between requests, if `VKENGINE_KEEP_CLOCKS` asks for it.

NVIDIA's driver does that while any CUDA context exists. With Vulkan alone it lowers the clocks to
as little as a fifth after a pause or under light load, and takes seconds to raise them again. The
context comes from the driver's own library, so no CUDA toolkit is needed.
"""

import ctypes
import logging
import os
import sys
from collections.abc import Callable

from vkengine.runtime.device import quirks
from vkengine.runtime.device.capabilities import Adapter

SETTING = "VKENGINE_KEEP_CLOCKS"
ADVICE = (
    "NVIDIA's driver lowers the clocks between requests, which can make them three times as slow. "
    f"{SETTING}=1 prevents that, at a cost in power."
)

_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_UUID_BYTES = 16
_log = logging.getLogger("vkengine")


def may_sag(adapter: Adapter) -> bool:
    """Whether the setting would help this device, and is off."""
    return quirks.lowers_idle_clocks(adapter.chip) and not _is_wanted()


def keep_up(adapter: Adapter) -> Callable[[], object] | None:
    """Hold an idle CUDA context if that is wanted and helps. Returns what lets go of it."""
    if not (_is_wanted() and quirks.lowers_idle_clocks(adapter.chip)):
        return None
    try:
        return _retain_context(adapter.uuid)
    except OSError as error:
        _log.warning("%s has no effect on %s: %s", SETTING, adapter.info.name, error)
        return None


def _is_wanted() -> bool:
    return os.environ.get(SETTING, "0") not in ("", "0")


def _retain_context(uuid: bytes) -> Callable[[], object]:
    cuda = ctypes.CDLL(_LIBRARY)

    def call(name: str, *arguments: object) -> None:
        if code := getattr(cuda, name)(*arguments):
            raise OSError(f"{name} failed with CUDA error {code}.")

    count, device = ctypes.c_int(), ctypes.c_int()
    found = ctypes.create_string_buffer(_UUID_BYTES)
    call("cuInit", 0)
    call("cuDeviceGetCount", ctypes.byref(count))
    for ordinal in range(count.value):
        call("cuDeviceGet", ctypes.byref(device), ordinal)
        call("cuDeviceGetUuid", found, device)
        if found.raw == uuid:
            call("cuDevicePrimaryCtxRetain", ctypes.byref(ctypes.c_void_p()), device)
            return lambda: cuda.cuDevicePrimaryCtxRelease_v2(device)
    raise OSError("CUDA does not list this GPU; see CUDA_VISIBLE_DEVICES.")
