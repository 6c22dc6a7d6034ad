"""The exceptions vkengine raises.

None is an ``OSError``: applications delete their model cache when they see one.
"""

from collections.abc import Iterable

_TILING = "If the input is a large picture, vkengine.image.tiled runs it in pieces."


class Error(Exception):
    """The base of every vkengine error."""


class InputError(Error, ValueError):
    """An argument or a feed is not valid."""


class InputIndexError(InputError, IndexError):
    """An index or an axis is out of range."""


class InputTypeError(InputError, TypeError):
    """An argument has a type or dtype that the operation does not take."""


class ExportError(InputError, BufferError):
    """An array cannot be handed to another library in the way that was asked for."""


class ModelError(Error):
    """A model file is damaged or contradicts itself."""


class UnsupportedError(Error):
    """The request is valid, but vkengine or this device cannot carry it out."""


class HalfRangeError(Error):
    """Values left float16's range in a run that could not be repeated. The next run is right."""


class OutOfMemoryError(Error):
    """The device has no room for an allocation."""


class DeviceError(Error):
    """No device could be opened, or the driver reported a failure."""


class CompilerError(DeviceError):
    """The driver could not compile a shader."""


class DeviceLostError(DeviceError):
    """The driver reset the device, and everything on it is gone."""


def advise_tiling(error: OutOfMemoryError, shapes: Iterable[tuple[int, ...]]) -> None:
    """Extend the message, if one of the failed work's operands may be a picture."""
    if any(len(shape) == 4 for shape in shapes) and _TILING not in str(error):
        error.args = (f"{error} {_TILING}",)
