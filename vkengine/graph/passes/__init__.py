"""Rewrites that make a traced graph fast. Each keeps its meaning."""

from vkengine.graph.ir import Graph
from vkengine.graph.passes.constants import Constant, Constants, fold_constants
from vkengine.graph.passes.fusion import fuse_chains, fuse_epilogues
from vkengine.graph.passes.patterns import recognise
from vkengine.graph.passes.precision import choose_storage
from vkengine.graph.passes.simplify import extend_concatenations, simplify
from vkengine.graph.passes.weights import join_first_taps, merge_projections, pack_weights
from vkengine.graph.planner import planner_of
from vkengine.runtime.device import Device

_PASSES = (
    simplify,
    recognise,
    simplify,
    merge_projections,
    join_first_taps,
    fuse_chains,
    fuse_epilogues,
    choose_storage,
    extend_concatenations,
)


def optimise(graph: Graph, device: Device, constants: Constants) -> list[Constant]:
    """Rewrite `graph` in place. The program keeps the returned constants alive."""
    for rewrite in _PASSES:
        rewrite(graph)
    pack_weights(graph, planner_of(device).plan(device.pool.allocate))
    return fold_constants(graph, device, constants)
