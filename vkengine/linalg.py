"""Linear algebra on matrices and batches of them: the array API standard's `linalg`."""

from vkengine.ops.linalg import *  # noqa: F403
from vkengine.ops.linalg import __all__ as __all__
