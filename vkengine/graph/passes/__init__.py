"""Rewrites that make a traced graph fast. Each keeps its meaning."""

from vkengine.graph.ir import Graph
from vkengine.graph.passes.constants import Constant, Constants, fold_constants
from vkengine.runtime.device import Device


def optimise(graph: Graph, device: Device, constants: Constants) -> list[Constant]:
    """Rewrite `graph` in place. The program keeps the returned constants alive."""
    return fold_constants(graph, device, constants)
