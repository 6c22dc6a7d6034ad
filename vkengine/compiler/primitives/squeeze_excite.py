"""A squeeze-and-excite block as one primitive."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.chunks import widest_chunk
from vkengine.kernels.reduction.squeeze_excite import Formulas, squeeze_excite
from vkengine.runtime.memory.tensor import Tensor


class SqueezeExcite(NamedTuple):
    """A formula of an NCHW image and a gate, which two layers compute from its channels' means.

    The inputs are the image, both layers' weights as matrices, their biases, and any extras.
    """

    formulas: Formulas
    biases: tuple[str, ...]  # the shader's names for those that are present

    def infer(self, x: Operand, *_: Operand) -> Spec:
        return Spec(x.shape, x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor, *others: Tensor) -> Tensor:
        # Padded channels let the next convolution read this result as it is.
        pad_to = chunk if out.shape[1] > (chunk := widest_chunk(out.dtype)) else 1
        result = builder.empty(*out, (0, *range(2, x.ndim), 1), pad_to)
        biases = dict(zip(self.biases, others[2:], strict=False))
        extras = others[2 + len(biases) :]
        squeeze_excite(builder, self.formulas, x, result, others[:2], biases, extras)
        return result
