"""Arrays and the functions on them. Each runs at once, or joins the trace of a compiled function."""

from vkengine.frontend import dispatch as dispatch
from vkengine.frontend.array import Array
from vkengine.frontend.compiled import compile
from vkengine.frontend.creation import asarray
from vkengine.frontend.elementwise import (
    add,
    astype,
    divide,
    exp,
    less,
    maximum,
    minimum,
    multiply,
    negative,
    pow,
    sqrt,
    subtract,
    tanh,
    where,
)
from vkengine.frontend.manipulation import (
    broadcast_to,
    concat,
    copy,
    expand_dims,
    permute_dims,
    reshape,
    squeeze,
)

__all__ = [
    "Array",
    "add",
    "asarray",
    "astype",
    "broadcast_to",
    "compile",
    "concat",
    "copy",
    "divide",
    "exp",
    "expand_dims",
    "less",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "permute_dims",
    "pow",
    "reshape",
    "sqrt",
    "squeeze",
    "subtract",
    "tanh",
    "where",
]
