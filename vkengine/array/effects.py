"""What a traced call returned and did to its arguments, in a form that each run can repeat."""

import gc
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from vkengine.array import trees
from vkengine.array.array import Array
from vkengine.compiler.trace import current
from vkengine.core.symbolic import Symbolic

_CODE = (type, types.ModuleType, types.FrameType, Array)
_MOST_SEARCHED = 10_000  # objects within one result


class Effects(NamedTuple):
    changed: tuple[int, ...]  # the containers among the arguments that it changed, by node
    contents: Any  # the skeleton of their new keys and values
    result: Any  # the skeleton of what it returned

    def repeat(
        self, nodes: list[Any], outputs: Sequence[Any], number: Callable[[Any], Any] | None
    ) -> Any:
        """Change the containers among one call's `nodes`, and return its result."""
        arrays = iter(outputs)
        if self.changed:
            contents = trees.unflatten(self.contents, arrays, number, nodes)
            for position, (keys, values) in zip(self.changed, contents, strict=True):
                trees.refill(nodes[position], keys, list(values))
        return trees.unflatten(self.result, arrays, number, nodes)


def call(
    function: Callable[..., Any], skeleton: Any, arrays: Sequence[Array]
) -> tuple[Effects, list[Any]]:
    """Call a function on copies of its containers. Also returns the arrays that `repeat` takes."""
    parts = trees.Parts(shares_arrays=True)
    args, kwargs = trees.unflatten(skeleton, iter(arrays), nodes=parts.nodes)
    arguments = dict(enumerate(parts.nodes))
    before = {n: _contents(x) for n, x in arguments.items() if not isinstance(x, Array)}
    returned = function(*args, **kwargs)

    after = {n: _contents(arguments[n]) for n in before}
    changed = tuple([n for n in before if not _are_identical(before[n], after[n])])
    outputs: list[Any] = []
    contents = None
    if changed:
        parts.positions = {id(x): n for n, x in arguments.items()}
        contents = trees.flatten(tuple([after[n] for n in changed]), outputs, parts)
        for n in arguments.keys() - changed:  # Results share no memory with arguments.
            del parts.positions[id(arguments[n])]
    result = trees.flatten(returned, outputs, parts)
    _pin_sizes_within(parts.objects)
    return Effects(changed, contents, result), outputs


def _contents(container: Any) -> tuple[tuple[Any, ...] | None, tuple[Any, ...]]:
    keys, values = trees.contents(container)
    return keys, tuple(values)


def _are_identical(before: tuple[Any, ...], after: tuple[Any, ...]) -> bool:
    old, new = ([id(x) for part in both for x in part or ()] for both in (before, after))
    return old == new


def _pin_sizes_within(objects: list[Any]) -> None:
    """Every run returns these very objects, so any sizes in them must be those that were traced."""
    seen: dict[int, Any] = {}
    pending = list(objects)
    for value in pending:
        if type(value) is Symbolic:
            if current.trace is not None and value.scope is current.trace.scope:
                value.pin()
        elif not (id(value) in seen or isinstance(value, _CODE) or len(seen) > _MOST_SEARCHED):
            seen[id(value)] = value
            is_function = isinstance(value, types.FunctionType)
            pending += (value.__closure__ or ()) if is_function else gc.get_referents(value)
