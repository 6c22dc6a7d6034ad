"""Every operation on arrays. Each runs at once, or joins a compiled function's trace."""
# ruff: noqa: F403

from typing import TYPE_CHECKING

from vkengine.array import dispatch as dispatch
from vkengine.array import kernel
from vkengine.array import operations as _operations
from vkengine.array.array import Array as Array
from vkengine.array.function import compile as compile
from vkengine.array.kernel import *
from vkengine.ops import complex_math as complex_math
from vkengine.ops import (
    contractions,
    creation,
    data_types,
    elementwise,
    grids,
    indexing,
    inspection,
    manipulation,
    nans,
    padding,
    products,
    scans,
    sorting,
    statistics,
)
from vkengine.ops import interop as interop
from vkengine.ops import numpy_functions as numpy_functions
from vkengine.ops import reductions as reductions
from vkengine.ops import subscripts as subscripts
from vkengine.ops.contractions import *
from vkengine.ops.creation import *
from vkengine.ops.data_types import *
from vkengine.ops.elementwise import *
from vkengine.ops.grids import *
from vkengine.ops.indexing import *
from vkengine.ops.inspection import *
from vkengine.ops.manipulation import *
from vkengine.ops.nans import *
from vkengine.ops.padding import *
from vkengine.ops.products import *
from vkengine.ops.reductions import *
from vkengine.ops.scans import *
from vkengine.ops.sorting import *
from vkengine.ops.statistics import *

if not TYPE_CHECKING:  # Type checkers follow the imports above, but cannot evaluate this.
    __all__ = ["Array", "compile"]
    for _module in (
        contractions, creation, data_types, elementwise, grids, indexing, inspection,
        kernel, manipulation, nans, padding, products, reductions, scans, sorting, statistics,
    ):  # fmt: skip
        __all__ += _module.__all__
    vars(_operations.ops).update(globals())
