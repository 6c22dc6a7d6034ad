"""Stable Diffusion's two networks, written from their published layer tables."""

import torch
from torch import Tensor, nn
from torch.nn import functional

GROUPS = 32


def _normed_convolution(before: int, after: int) -> nn.Module:
    convolution = nn.Conv2d(before, after, 3, padding=1)
    return nn.Sequential(nn.GroupNorm(GROUPS, before), nn.SiLU(), convolution)


def _enlarging(width: int) -> nn.Module:
    return nn.Sequential(nn.Upsample(scale_factor=2.0), nn.Conv2d(width, width, 3, padding=1))


class _Residual(nn.Module):
    def __init__(self, before: int, after: int, step_width: int = 0) -> None:
        super().__init__()
        self.opening = _normed_convolution(before, after)
        self.closing = _normed_convolution(after, after)
        self.step = nn.Linear(step_width, after) if step_width else nn.Identity()
        self.shortcut = nn.Conv2d(before, after, 1) if before != after else nn.Identity()

    def forward(self, x: Tensor, step: Tensor | None = None) -> Tensor:
        y = self.opening(x)
        if step is not None:
            y = y + self.step(functional.silu(step))[:, :, None, None]
        return self.shortcut(x) + self.closing(y)


class _Attention(nn.Module):
    def __init__(self, width: int, source_width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.closing = nn.Linear(width, width, bias=False), nn.Linear(width, width)
        self.key, self.value = (nn.Linear(source_width, width, bias=False) for _ in range(2))

    def forward(self, x: Tensor, source: Tensor) -> Tensor:
        q, k, v = (
            y.reshape(*y.shape[:2], self.heads, -1).transpose(1, 2)
            for y in (self.query(x), self.key(source), self.value(source))
        )
        mixed = functional.scaled_dot_product_attention(q, k, v)
        return self.closing(mixed.transpose(1, 2).flatten(2))


class _MapAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.attention = nn.GroupNorm(GROUPS, width), _Attention(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.norm(x).flatten(2).transpose(1, 2)
        return x + self.attention(tokens, tokens).transpose(1, 2).reshape(x.shape)


class _Transformer(nn.Module):
    """Attention among a map's pixels, attention to the text, and a gated layer."""

    def __init__(self, width: int, text_width: int, heads: int = 8) -> None:
        super().__init__()
        self.opening = nn.Sequential(nn.GroupNorm(GROUPS, width), nn.Conv2d(width, width, 1))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.to_pixels = _Attention(width, width, heads)
        self.to_text = _Attention(width, text_width, heads)
        self.widen, self.narrow = nn.Linear(width, 8 * width), nn.Linear(4 * width, width)
        self.closing = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor, text: Tensor) -> Tensor:
        y = self.opening(x).flatten(2).transpose(1, 2)
        normed = self.norms[0](y)
        y = y + self.to_pixels(normed, normed)
        y = y + self.to_text(self.norms[1](y), text)
        value, gate = self.widen(self.norms[2](y)).chunk(2, -1)
        y = y + self.narrow(value * functional.gelu(gate))
        return x + self.closing(y.transpose(1, 2).reshape(x.shape))


class Denoiser(nn.Module):
    """The U-Net with one block on each level and no middle, as its distilled versions have it."""

    def __init__(self, widths: tuple[int, ...], text_width: int) -> None:
        super().__init__()
        first, step_width = widths[0], 4 * widths[0]
        self.step = nn.Sequential(
            nn.Linear(first, step_width), nn.SiLU(), nn.Linear(step_width, step_width)
        )
        self.first, self.last = nn.Conv2d(4, first, 3, padding=1), _normed_convolution(first, 4)
        down = zip((first, *widths), widths, strict=False)
        up = zip((widths[-1], *widths[::-1]), widths[::-1], strict=False)
        self.down = nn.ModuleList(_Residual(before, n, step_width) for before, n in down)
        self.up = nn.ModuleList(_Residual(before + n, n, step_width) for before, n in up)
        self.down_attention = nn.ModuleList(_Transformer(n, text_width) for n in widths)
        self.up_attention = nn.ModuleList(_Transformer(n, text_width) for n in widths[::-1])
        self.halve = nn.ModuleList(nn.Conv2d(n, n, 3, 2, 1) for n in widths[:-1])
        self.enlarge = nn.ModuleList(_enlarging(n) for n in widths[:0:-1])

    def forward(self, x: Tensor, step: Tensor, text: Tensor) -> Tensor:
        x, step, skipped = self.first(x), self.step(step), []
        for level, block in enumerate(self.down):
            x = block(self.halve[level - 1](x) if level else x, step)
            x = self.down_attention[level](x, text)
            skipped.append(x)
        for level, block in enumerate(self.up):
            x = self.enlarge[level - 1](x) if level else x
            x = self.up_attention[level](block(torch.cat([x, skipped.pop()], 1), step), text)
        return self.last(x)


def latent_decoder(widths: tuple[int, ...], blocks: int) -> nn.Module:
    """The autoencoder's decoder, which doubles the sides between its levels."""
    before = widths[0]
    layers = [nn.Conv2d(4, before, 3, padding=1), _Residual(before, before), _MapAttention(before)]
    layers.append(_Residual(before, before))
    for level, width in enumerate(widths):
        if level:
            layers.append(_enlarging(before))
        layers += [_Residual(width if index else before, width) for index in range(blocks)]
        before = width
    return nn.Sequential(*layers, _normed_convolution(before, 3))
