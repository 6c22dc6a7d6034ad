"""Chooses between float16 and float32 storage for each intermediate result.

Kernels compute in float32 whatever they load, so storage is all that precision decides. With
"fp32", nothing is stored in less. With "fp16", the activations that flow between matrix products
are halved, and products may round their operands. Masks descend from no product, coordinates and
probabilities come after the last one, and statistics are small, so those stay in float32. So does
what `sensitivity` finds, and what has been seen to leave float16's range.
"""

import logging
from collections import Counter
from typing import Any

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.constants import constant_nodes
from vkengine.compiler.passes.sensitivity import from_integers, needs_of
from vkengine.compiler.primitives.attention import Attention
from vkengine.compiler.primitives.blocks import BlockMatMul
from vkengine.compiler.primitives.boxes import PoolRegions
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.compiler.primitives.images import Interp
from vkengine.compiler.primitives.matmul import Conv, JoinTaps, MatMul
from vkengine.compiler.primitives.movement import Concat, Overwrite
from vkengine.compiler.primitives.pooling import Pooled
from vkengine.compiler.primitives.reduce import Reduce
from vkengine.compiler.primitives.rows import Normalize, Softmax
from vkengine.compiler.primitives.views import View
from vkengine.compiler.primitives.warps import GridSample, Warp
from vkengine.compiler.widening import Site, Watch
from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.kernels.common.half_range import fits_half

_log = logging.getLogger("vkengine")
_HALF, _SINGLE = dtypes.FLOAT16, dtypes.FLOAT32
_PRODUCT_OPERANDS: dict[type, int] = {MatMul: 2, Conv: 2, Attention: 3}
_KEEP_MAGNITUDES = View | Concat | Overwrite | JoinTaps | Pooled | Interp
_Use = tuple[Node | None, bool]  # a reader (None is the caller), and whether it multiplies by this


def choose_storage(graph: Graph) -> None:
    """Also notes in each node's origin what it narrows, which must be watched while it runs."""
    _, widening, survey = graph.magnitudes
    constants, users = constant_nodes(graph), graph.users()
    nodes = [node for node in users if node not in constants]
    operands = {node: count for node in nodes if (count := _operand_count(node))}
    uses, leads_to_product = _all_uses(users, operands)
    analysed = list(users) if any(node.origin.half for node in nodes) else []
    needs, exact_products = needs_of(analysed, operands, leads_to_product)
    too_wide = from_integers(analysed, operands, constants)
    stored = {node: node.dtype for node in users}
    seen: Counter[tuple[str, tuple[str, ...]]] = Counter()
    for node in nodes:
        primitive: Any = node.primitive
        seen[name := (type(primitive).__name__, node.origin.labels)] += 1
        result, inner = Site(*name, seen[name]), Site(*name, seen[name], in_operands=True)
        rounds = halves = False
        if node in operands and node.origin.half:
            factors = node.inputs[: operands[node]]
            if node in exact_products:
                _log.debug("%s stays in float32: a later function magnifies its errors.", inner)
            elif not all(_fits(x, node, graph) for x in factors if x in constants):
                _log.debug("%s stays in float32: its weights do not fit float16.", inner)
            elif not too_wide.isdisjoint(factors):
                _log.debug("%s stays in float32: it comes from integers, or is widened.", inner)
            else:
                rounds = inner not in widening.sites
            node.primitive = primitive._replace(half=rounds and not survey)
        inherits = isinstance(primitive, _KEEP_MAGNITUDES) and not too_wide.isdisjoint(node.inputs)
        if inherits or result in widening.sites:
            too_wide.add(node)
        if isinstance(primitive, View):
            stored[node], node.dtype = stored[node.inputs[0]], node.inputs[0].dtype
        elif (
            dtypes.computes_in_float32(node.dtype) and node.inputs and any(r for r, _ in uses[node])
        ):
            moves = isinstance(primitive, Concat | Overwrite)
            first = stored[node.inputs[0]]
            lossless = (
                moves and dtypes.is_half(first) and {stored[x] for x in node.inputs} == {first}
            )
            if node.origin.half and node in leads_to_product and not lossless:
                others = {stored[x] for x in _other_inputs(node, operands) if x not in constants}
                harmless = not needs[node] and node not in too_wide
                halves = harmless and _gains(node, uses[node], others, node in operands)
            wide = (
                _with_more_range(node, uses[node])
                if result in widening.sites and not needs[node]
                else _SINGLE
            )
            stored[node] = first if lossless else _HALF if halves else wide
            node.dtype = _SINGLE if survey else stored[node]
        if halves or rounds:
            checks = [
                widening.check(x) if on else None for x, on in ((result, halves), (inner, rounds))
            ]
            node.origin = node.origin._replace(watch=Watch(checks[0], checks[1], survey=survey))


def _operand_count(node: Node) -> int:
    """How many of its first inputs a product multiplies, or 0 for anything else."""
    return getattr(node.primitive, "operands", _PRODUCT_OPERANDS.get(type(node.primitive), 0))


def _fits(weights: Node, product: Node, graph: Graph) -> bool:
    """If the largest weight is a normal float16, the others' errors are small beside it."""
    if weights.dtype == _HALF or not dtypes.computes_in_float32(weights.dtype):
        return True
    peak = graph.magnitudes.peak_of(weights)
    if isinstance(product.primitive, BlockMatMul):  # These are scales, which codes multiply.
        return fits_half(peak) and fits_half(peak * 2**product.primitive.blocks.bits)
    return fits_half(peak)


def _all_uses(
    users: dict[Node, list[Node | None]], operands: dict[Node, int]
) -> tuple[dict[Node, list[_Use]], set[Node]]:
    """How each node is used, looking through views, and the nodes that a product depends on."""
    uses: dict[Node, list[_Use]] = {}
    leads_to_product: set[Node] = set()
    for node, readers in reversed(users.items()):
        # One use of each kind, or a chain of views would collect ever longer lists.
        kinds = {
            (user and type(user.primitive), user in leads_to_product, multiplies): user
            for reader in readers
            for user, multiplies in _uses(node, reader, uses, operands)
        }
        uses[node] = [(user, multiplies) for (_, _, multiplies), user in kinds.items()]
        if any(multiplies or reader in leads_to_product for reader, multiplies in uses[node]):
            leads_to_product.add(node)
    return uses, leads_to_product


def _uses(
    node: Node, reader: Node | None, uses: dict[Node, list[_Use]], operands: dict[Node, int]
) -> list[_Use]:
    if reader is None:
        return [(None, False)]
    if isinstance(reader.primitive, GridSample | Warp | PoolRegions) and node in reader.inputs[1:]:
        return [(None, False)]  # Coordinates need their precision as much as results do.
    if isinstance(reader.primitive, View):
        return uses[reader]
    return [(reader, node in reader.inputs[: operands.get(reader, 0)])]


def _other_inputs(node: Node, operands: dict[Node, int]) -> list[Node]:
    """Those that the result is as precise as: all but what is multiplied or normalised."""
    return node.inputs[1 if isinstance(node.primitive, Normalize) else operands.get(node, 0) :]


def _with_more_range(node: Node, uses: list[_Use]) -> DType:
    """For a result that float16 cannot hold. A factor in bfloat16 can still use matrix units."""
    is_factor = all(multiplies for _, multiplies in uses)
    return node.dtype if is_factor and dtypes.is_bfloat16(node.dtype) else _SINGLE


def _gains(node: Node, uses: list[_Use], others: set[DType], is_product: bool) -> bool:
    """Whether float16 suits the result, given how `_other_inputs` are stored."""
    if any(multiplies for _, multiplies in uses):
        return True
    primitive = node.primitive
    readers = [reader.primitive for reader, _ in uses if reader is not None]
    if isinstance(primitive, Reduce) or any(isinstance(r, Softmax | Attention) for r in readers):
        return False
    if isinstance(primitive, Elementwise) and any(isinstance(r, Reduce) for r in readers):
        return False
    if isinstance(primitive, Attention):
        return True
    return _SINGLE not in others and (
        is_product or isinstance(primitive, Normalize) or any(map(dtypes.is_half, others))
    )
