"""Choosing and opening a device."""

import contextlib
import os
import re
import threading
from dataclasses import dataclass

from vkengine.core.errors import DeviceError, Error, InputError, InputTypeError
from vkengine.runtime.commands.debugging import GUARD_BYTES, DebugStream
from vkengine.runtime.commands.faults import Faults
from vkengine.runtime.commands.stream import Stream
from vkengine.runtime.commands.transfers import Transfers
from vkengine.runtime.device.capabilities import Adapter, adapters
from vkengine.runtime.device.context import Context
from vkengine.runtime.device.info import KINDS, DeviceInfo, without_subgroups
from vkengine.runtime.device.instance import instance
from vkengine.runtime.device.loader import DRIVER_ADVICE
from vkengine.runtime.memory.heaps import Purpose
from vkengine.runtime.memory.pool import Pool
from vkengine.runtime.pipelines.creation import Pipelines
from vkengine.runtime.subgroup_check import subgroups_work


@dataclass(frozen=True, slots=True)
class Stats:
    bytes_in_use: int
    bytes_reserved: int
    pipelines: int
    submits: int
    dispatches: int
    downloads: int
    traces: int
    schedules: int
    recordings: int


class Device:
    """An open GPU, chosen by its index in `devices()` or by a part of its name.

    With no choice, `VKENGINE_DEVICE` decides; or else discrete beats integrated beats software.

    Pass it as `device=` where arrays and sessions are made. `info` is its `DeviceInfo`, and `pool`
    holds its memory. Each `Device` has memory and a queue of its own, even on the same GPU, so the
    operands of an operation must share one.

    >>> device = vke.Device(vke.default_device().info.index)
    >>> vke.ones(3, device=device).device is device
    True
    """

    def __init__(self, choice: int | str | None = None) -> None:
        self.context = Context(_choose(choice))
        self.pipelines = Pipelines(self.context)
        debug = os.environ.get("VKENGINE_DEBUG", "0") not in ("", "0")
        self.stream = (DebugStream if debug else Stream)(self.context, self.pipelines)
        if "subgroups" in self.context.info.features and not subgroups_work(
            self.context, self.stream
        ):
            self.context.info = without_subgroups(self.context.info)
        self.info = self.context.info
        self.pool = Pool(
            self.context, Purpose.DEVICE, self.stream, _memory_limit(), GUARD_BYTES * debug
        )
        self.transfers = Transfers(self.context, self.stream, self.pool)
        self.faults = Faults(self.transfers.downloads, self.stream.binder.alignment)

    @property
    def name(self) -> str:
        """The name that the driver gives the GPU."""
        return self.info.name

    def synchronize(self) -> None:
        """Wait until all work queued so far has finished.

        It raises the errors of this thread's work that no read has reported, such as a model's bad
        index. Reading an array waits by itself, so this is mostly for timing.

        >>> x = vke.ones(1000) * 2
        >>> x.device.synchronize()
        """
        self.stream.synchronize()
        self.faults.raise_unheard()

    def stats(self) -> Stats:
        """The memory that is in use and reserved, in bytes, and counts of the work done so far.

        The counts are `pipelines`, `submits`, `dispatches` and `downloads`, and of compiled code
        `traces`, `schedules` and `recordings`.

        >>> x = vke.ones(1000)
        >>> before = x.device.stats()
        >>> y = x + x
        >>> x.device.stats().dispatches - before.dispatches
        1
        """
        return Stats(
            bytes_in_use=self.pool.bytes_in_use,
            bytes_reserved=self.pool.bytes_reserved,
            pipelines=len(self.pipelines),
            submits=self.stream.queue.submitted,
            dispatches=self.stream.dispatch_count,
            downloads=self.transfers.download_count,
            traces=self.stream.trace_count,
            schedules=self.stream.schedule_count,
            recordings=self.stream.recording_count,
        )

    def __repr__(self) -> str:
        return f"Device({self.info.index}: {self.name})"


def devices() -> list[DeviceInfo]:
    """A `DeviceInfo` for every device that vkengine can use. None of them is opened.

    >>> vke.default_device().name in [info.name for info in vke.devices()]
    True
    """
    return [adapter.info for adapter in adapters()]


_default: Device | None = None
_opening_default = threading.Lock()


def default_device() -> Device:
    """The device that is used wherever none is given. If it was lost, a fresh one is opened.

    It is the one that `VKENGINE_DEVICE` names, or else the first of the best kind.

    >>> vke.ones(3).device is vke.default_device()
    True
    """
    global _default
    instance()  # Refuses the child of a fork, which may have inherited the lock as held.
    with _opening_default:
        if _default is not None and _default.context.failure is not None:
            _default = None  # so that it can be closed first
        if _default is None:
            _default = Device()
        return _default


def open_default_in_background() -> None:
    """Drivers take long to start, without the GIL. Whoever needs the device will see any error."""

    def attempt() -> None:
        with contextlib.suppress(Error):
            default_device()

    if _default is None:
        with contextlib.suppress(RuntimeError):  # No thread starts once the main one has ended.
            threading.Thread(target=attempt, name="vkengine-open").start()


def as_device(device: Device | None) -> Device:
    if device is None:
        device = _default
        return device if device and device.context.failure is None else default_device()
    if not isinstance(device, Device):
        raise InputTypeError(f"device must be a vkengine.Device, not {device!r}.")
    return device


def _choose(choice: int | str | None) -> Adapter:
    available = adapters()
    if not available:
        raise DeviceError(f"no device supports Vulkan 1.2. {DRIVER_ADVICE}")
    wanted = str(os.environ.get("VKENGINE_DEVICE", "") if choice is None else choice).lower()
    matching = [a for a in available if wanted == str(a.info.index)]
    if not matching and not (wanted.isdigit() and len(wanted) < 3):  # "4090" is a name.
        matching = [a for a in available if wanted in a.info.name.lower()]
    if not matching:
        listing = "; ".join(f"{a.info.index}: {a.info.name}" for a in available)
        raise InputError(f"no device matches '{wanted}'. The devices are {listing}.")
    return min(matching, key=lambda adapter: KINDS.index(adapter.info.kind))


def _memory_limit() -> int | None:
    setting = os.environ.get("VKENGINE_MEMORY_LIMIT")
    if not setting:
        return None
    parsed = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMG]?)I?B?", setting.strip().upper())
    if parsed is None:
        raise InputError(f"VKENGINE_MEMORY_LIMIT is '{setting}'; give a size such as 512M or 2G.")
    return int(float(parsed[1]) * 1024 ** ("", "K", "M", "G").index(parsed[2]))
