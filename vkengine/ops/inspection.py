"""What generic array API code can ask about this library."""

from typing import Any

from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.ops.data_types import isdtype
from vkengine.runtime.engine import Device, as_device

__all__ = ["__array_api_version__", "__array_namespace_info__"]

__array_api_version__ = "2024.12"


class NamespaceInfo:
    """The standard's inspection namespace.

    >>> vke.__array_namespace_info__().default_dtypes()["real floating"]
    dtype('float32')
    """

    def capabilities(self) -> dict[str, Any]:
        """Which of the standard's optional abilities this library has."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        """See `vkengine.default_device`."""
        return as_device(None)

    def devices(self) -> list[Device]:
        """Only the default: listing the others would open them. See `vkengine.devices`."""
        return [self.default_device()]

    def default_dtypes(self, *, device: Device | None = None) -> dict[str, DType]:
        """The dtypes that Python's numbers and indices get. They are the same on every device."""
        return {
            "real floating": dtypes.FLOAT32,
            "complex floating": dtypes.COMPLEX64,
            "integral": dtypes.INT64,
            "indexing": dtypes.INT64,
        }

    def dtypes(self, *, device: Device | None = None, kind: Any = None) -> dict[str, DType]:
        """The dtypes that a device can compute with."""
        has_float64 = "float64" in as_device(device).info.features
        usable = [
            dtype
            for dtype in (*dtypes.ALL, *dtypes.COMPLEX)
            if has_float64 or dtypes.real_part(dtype) != dtypes.FLOAT64
        ]
        return {dtype.name: dtype for dtype in usable if kind is None or isdtype(dtype, kind)}


__array_namespace_info__ = NamespaceInfo
