"""Rewrites that make a traced graph fast. Each keeps its meaning."""

from vkengine.compiler.ir import Graph
from vkengine.compiler.passes.attention import measure_masks, recognise_attention
from vkengine.compiler.passes.decoders import fuse_cache_writes, recognise_decoders
from vkengine.compiler.passes.fusion import fuse_chains, fuse_epilogues
from vkengine.compiler.passes.padding import absorb_padding
from vkengine.compiler.passes.patterns import recognise_norms
from vkengine.compiler.passes.precision import choose_storage
from vkengine.compiler.passes.projections import fuse_projections
from vkengine.compiler.passes.quantized import fold_quantization
from vkengine.compiler.passes.quantized.exact import attach_epilogues
from vkengine.compiler.passes.simplify import extend_concatenations, simplify
from vkengine.compiler.passes.squeeze_excite import fuse_squeeze_excite
from vkengine.compiler.passes.views import (
    activate_before_views,
    gather_rows,
    rearrange_before_products,
    spread_convolutions,
)
from vkengine.compiler.passes.weights import (
    join_first_taps,
    merge_projections,
    pack_weights,
    split_gated_projections,
)
from vkengine.kernels.common.builder import KernelBuilder

_PASSES = (
    simplify,
    fold_quantization,
    recognise_norms,
    recognise_attention,
    simplify,
    recognise_decoders,
    simplify,
    absorb_padding,
    merge_projections,
    split_gated_projections,
    join_first_taps,
    attach_epilogues,
    rearrange_before_products,
    fuse_chains,
    activate_before_views,
    fuse_epilogues,
    fuse_cache_writes,
    choose_storage,
    fuse_squeeze_excite,
    extend_concatenations,
)


def optimise(graph: Graph, builder: KernelBuilder) -> None:
    """Rewrite `graph` in place. `builder` only tells what the device can do."""
    for rewrite in _PASSES:
        rewrite(graph)
    measure_masks(graph, builder)
    pack_weights(graph, builder)
    spread_convolutions(graph)
    gather_rows(graph)
    fuse_projections(graph)
