"""Chooses between the two forms of a shader that is written with `real.glsl`."""

from vkengine.core import dtypes
from vkengine.core.errors import UnsupportedError
from vkengine.kernels.common.builder import KernelBuilder


def working_dtype(dtype: dtypes.DType) -> dtypes.DType:
    return dtype if dtype == dtypes.FLOAT64 else dtypes.FLOAT32


def shader_for(builder: KernelBuilder, name: str, dtype: dtypes.DType) -> str:
    if dtype != dtypes.FLOAT64:
        return name
    if "float64" not in builder.info.features:
        raise UnsupportedError(f"{builder.info.name} has no float64 arithmetic; use float32.")
    return f"{name}_double"
