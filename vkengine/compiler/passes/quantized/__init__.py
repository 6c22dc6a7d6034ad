"""Turns a quantized model into one that the other passes can make fast.

In half precision it becomes a float model with quantized weights (`unrounding`). Otherwise its
products become integer ones, and the conversions around them become their epilogues (`exact`).
"""

from vkengine.compiler.ir import Graph
from vkengine.compiler.passes.quantized.clamps import drop_clamps
from vkengine.compiler.passes.quantized.exact import multiply_integers, spell_out_conversions
from vkengine.compiler.passes.quantized.movement import move_codes
from vkengine.compiler.passes.quantized.parameters import inline_numbers
from vkengine.compiler.passes.quantized.unrounding import exempt_exact_results, skip_rounding
from vkengine.compiler.passes.quantized.weights import keep_weights_small
from vkengine.compiler.passes.simplify import simplify
from vkengine.compiler.primitives.codes import Dequantize, FromExtremes, Quantize, Requantize
from vkengine.compiler.primitives.quantized import IntegerConv, IntegerMatMul

_QUANTIZED = Quantize | Requantize | Dequantize | FromExtremes | IntegerMatMul | IntegerConv
_PASSES = (
    move_codes,
    exempt_exact_results,
    skip_rounding,
    simplify,
    inline_numbers,
    drop_clamps,
    multiply_integers,
    keep_weights_small,
    spell_out_conversions,
    simplify,
)


def fold_quantization(graph: Graph) -> None:
    if any(isinstance(node.primitive, _QUANTIZED) for node in graph.nodes()):
        for rewrite in _PASSES:
            rewrite(graph)
