"""Chooses between float16 and float32 storage for each intermediate result.

Kernels compute in float32 whatever they load, so storage is all that precision decides. With
"fp32", nothing is stored in less. With "fp16", the activations that flow between matrix products
are halved. What half precision would break never descends from such a product (masks, positions),
comes after the last one (coordinates, probabilities), or is a statistic or about to become one.
The exception is whatever gets rounded to whole steps that later products depend on, such as the
durations in speech synthesis. A tiny error can change a step, so all that leads there is exempt.
"""

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.constants import constant_nodes
from vkengine.compiler.primitives.attention import Attention
from vkengine.compiler.primitives.boxes import PoolRegions
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.compiler.primitives.matmul import Conv, MatMul
from vkengine.compiler.primitives.movement import Concat, Overwrite
from vkengine.compiler.primitives.quantized import IntegerMatMul
from vkengine.compiler.primitives.reduce import Reduce
from vkengine.compiler.primitives.rows import Normalize, Softmax
from vkengine.compiler.primitives.sources import Input
from vkengine.compiler.primitives.views import View
from vkengine.compiler.primitives.warps import GridSample, Warp
from vkengine.core import dtypes
from vkengine.core.dtypes import DType

_HALF, _SINGLE = dtypes.FLOAT16, dtypes.FLOAT32
_PRODUCT_OPERANDS: dict[type, int] = {MatMul: 2, Conv: 2, Attention: 3}
_ROUNDINGS = {"ceil", "floor", "round", "trunc"}
_Use = tuple[Node | None, bool]  # a reader (None is the caller), and whether it multiplies by this


def choose_storage(graph: Graph) -> None:
    constants, users = constant_nodes(graph), graph.users()
    uses: dict[Node, list[_Use]] = {}
    leads_to_product: set[Node] = set()
    exempt: set[Node] = set()
    for node, readers in reversed(users.items()):
        # One use of each kind, or a chain of views would collect ever longer lists.
        kinds = {
            (user and type(user.primitive), user in leads_to_product, multiplies): user
            for reader in readers
            for user, multiplies in _uses(node, reader, uses)
        }
        uses[node] = [(user, multiplies) for (_, _, multiplies), user in kinds.items()]
        if any(multiplies or reader in leads_to_product for reader, multiplies in uses[node]):
            leads_to_product.add(node)
        if not exempt.isdisjoint(readers) or _takes_steps(node, node in leads_to_product):
            exempt.add(node)

    for node in users:
        if node.dtype not in (_HALF, _SINGLE) or node in constants:
            continue
        half = node.origin.half and node not in exempt
        if isinstance(node.primitive, MatMul | Conv | Attention):
            node.primitive = node.primitive._replace(half=half)
        if isinstance(node.primitive, View):
            node.dtype = node.inputs[0].dtype
        elif not isinstance(node.primitive, Input) and any(reader for reader, _ in uses[node]):
            may_halve = half and node in leads_to_product
            node.dtype = _storage(node, uses[node], constants, may_halve)


def _takes_steps(node: Node, leads_to_product: bool) -> bool:
    """Quantizing exempts itself, and counts only if the product is of integers anyway."""
    if isinstance(node.primitive, Elementwise) and node.origin.half and leads_to_product:
        return any(term.op in _ROUNDINGS for term in node.primitive.formula.terms)
    return isinstance(node.primitive, IntegerMatMul)


def _uses(node: Node, reader: Node | None, uses: dict[Node, list[_Use]]) -> list[_Use]:
    if reader is None:
        return [(None, False)]
    if isinstance(reader.primitive, GridSample | Warp | PoolRegions) and node in reader.inputs[1:]:
        return [(None, False)]  # Coordinates need their precision as much as results do.
    if isinstance(reader.primitive, View):
        return uses[reader]
    return [(reader, node in reader.inputs[: _PRODUCT_OPERANDS.get(type(reader.primitive), 0)])]


def _storage(node: Node, uses: list[_Use], constants: set[Node], may_halve: bool) -> DType:
    primitive = node.primitive
    if isinstance(primitive, Concat | Overwrite) and all(x.dtype == _HALF for x in node.inputs):
        return _HALF  # Nothing is lost by moving them as they are.
    if not may_halve:
        return _SINGLE
    if any(multiplies for _, multiplies in uses):
        return _HALF
    readers = [reader.primitive for reader, _ in uses if reader is not None]
    if isinstance(primitive, Reduce) or any(isinstance(r, Softmax | Attention) for r in readers):
        return _SINGLE
    if isinstance(primitive, Elementwise) and any(isinstance(r, Reduce) for r in readers):
        return _SINGLE
    own = 1 if isinstance(primitive, Normalize) else _PRODUCT_OPERANDS.get(type(primitive), 0)
    others = {x.dtype for x in node.inputs[own:] if x not in constants}
    if isinstance(primitive, Attention):
        return _HALF
    return _HALF if _SINGLE not in others and (own or _HALF in others) else _SINGLE
