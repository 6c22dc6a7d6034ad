"""Arrays and the functions on them. Each runs at once, or joins a compiled function's trace."""
# ruff: noqa: F403

from typing import TYPE_CHECKING

from vkengine.frontend import (
    contractions,
    creation,
    data_types,
    elementwise,
    grids,
    indexing,
    inspection,
    kernel,
    linalg,
    manipulation,
    padding,
    reductions,
    scans,
    sorting,
)
from vkengine.frontend import dispatch as dispatch
from vkengine.frontend import interop as interop
from vkengine.frontend import subscripts as subscripts
from vkengine.frontend.array import Array as Array
from vkengine.frontend.compiled import compile as compile
from vkengine.frontend.contractions import *
from vkengine.frontend.creation import *
from vkengine.frontend.data_types import *
from vkengine.frontend.elementwise import *
from vkengine.frontend.grids import *
from vkengine.frontend.indexing import *
from vkengine.frontend.inspection import *
from vkengine.frontend.kernel import *
from vkengine.frontend.linalg import *
from vkengine.frontend.manipulation import *
from vkengine.frontend.padding import *
from vkengine.frontend.reductions import *
from vkengine.frontend.scans import *
from vkengine.frontend.sorting import *

if not TYPE_CHECKING:  # Type checkers follow the imports above, but cannot evaluate this.
    __all__ = ["Array", "compile"]
    for _module in (
        contractions, creation, data_types, elementwise, grids, indexing, inspection,
        kernel, linalg, manipulation, padding, reductions, scans, sorting,
    ):  # fmt: skip
        __all__ += _module.__all__
