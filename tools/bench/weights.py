"""Seeded random weights that behave like trained ones.

A library's default initialisation makes a poor test: biases are zero and norms are the identity,
so a kernel that ignores them passes, and the signal fades with depth until every input gives the
same output. Here every parameter matters and activations stay near 1, so float16 neither
overflows nor underflows.
"""

from collections.abc import Sequence

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

# A random network with zero-mean biases is chaotic: each rectified layer multiplies a rounding
# error by about 1.2. Shifting the mean keeps most units linear, and the growth small.
BATCH_NORM_SHIFT = 1.0
# Trained residual branches add small corrections. At full strength, random ones would make all
# tokens alike within a few layers, and then the output would not depend on the input.
BRANCH_GAIN = 0.4
BIAS_SPREAD = 0.1


def randomise(network: nn.Module, branch_ends: Sequence[str]) -> None:
    """Draw every parameter; modules named by a suffix in `branch_ends` close a residual branch."""
    network.requires_grad_(False)
    generator = torch.Generator().manual_seed(0)
    for name, module in network.named_modules():
        gain = BRANCH_GAIN if name.endswith(tuple(branch_ends)) else 1.0
        for role, parameter in module.named_parameters(recurse=False):
            mean, spread = _distribution(module, role, parameter)
            parameter.normal_(gain * mean, gain * spread, generator=generator)


def _distribution(module: nn.Module, role: str, parameter: torch.Tensor) -> tuple[float, float]:
    """The mean and standard deviation that preserve the scale of the module's input."""
    if role.startswith("bias"):
        return BATCH_NORM_SHIFT if isinstance(module, nn.BatchNorm2d) else 0.0, BIAS_SPREAD
    if parameter.ndim == 1:  # the scale of a norm or of a branch
        return 1.0, 0.15
    if isinstance(module, nn.Conv1d | nn.Conv2d | nn.Linear | nn.LSTM):
        return 0.0, parameter[0].numel() ** -0.5
    if isinstance(module, nn.ConvTranspose2d):
        return 0.0, len(parameter) ** -0.5
    if isinstance(module, Conv1D):  # GPT-2's linear layer, whose weight is transposed
        return 0.0, len(parameter) ** -0.5
    return 0.0, 0.5  # embeddings, of which a few are summed


def calibrate(network: nn.Module, inputs: Sequence[torch.Tensor]) -> None:
    """Give each BatchNorm the statistics that it sees on `inputs`, as training would have."""
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        network(*inputs)
    network.eval()
