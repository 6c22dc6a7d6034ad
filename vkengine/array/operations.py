"""The library of operations, as this layer sees it.

`x + y` calls `ops.add`, which is itself built on `Array`. To spare an import cycle, `vkengine.ops`
puts its functions into this namespace when it is imported.
"""

from types import SimpleNamespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vkengine import ops as ops
else:
    ops = SimpleNamespace()
