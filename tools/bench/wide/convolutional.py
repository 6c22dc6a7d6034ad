"""Networks that `transformers` lacks, written from their published layer tables."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def _unit(before: int, after: int, size: int = 1, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.SiLU())


def _same(before: int, after: int) -> nn.Conv2d:
    return nn.Conv2d(before, after, 3, padding=1)


def _doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0)


class _CrossStage(nn.Module):
    """Half the channels pass through a chain of blocks, and every stage's output is joined."""

    def __init__(self, before: int, after: int, blocks: int, residual: bool = False) -> None:
        super().__init__()
        half = after // 2
        self.residual = residual
        self.widen = _unit(before, after)
        self.blocks = nn.ModuleList(
            nn.Sequential(_unit(half, half, 3), _unit(half, half, 3)) for _ in range(blocks)
        )
        self.join = _unit((2 + blocks) * half, after)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.widen(x).chunk(2, 1))
        for block in self.blocks:
            change = block(parts[-1])
            parts.append(parts[-1] + change if self.residual else change)
        return self.join(torch.cat(parts, 1))


class _PoolingPyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.narrow, self.join = _unit(width, width // 2), _unit(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.narrow(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.join(torch.cat(parts, 1))


class Detector(nn.Module):
    """YOLOv8's backbone, neck and heads; `width` 32 is its size "s"."""

    def __init__(self, width: int, classes: int = 80, bins: int = 16) -> None:
        super().__init__()
        a, b, c, d, e = (width << level for level in range(5))

        def stage(before: int, after: int, blocks: int) -> nn.Module:
            return nn.Sequential(
                _unit(before, after, 3, 2), _CrossStage(after, after, blocks, True)
            )

        def head(before: int, inner: int, after: int) -> nn.Module:
            layers = _unit(before, inner, 3), _unit(inner, inner, 3), nn.Conv2d(inner, after, 1)
            return nn.Sequential(*layers)

        self.to_fine = nn.Sequential(_unit(3, a, 3, 2), stage(a, b, 1), stage(b, c, 2))
        self.to_middle = stage(c, d, 2)
        self.to_coarse = nn.Sequential(stage(d, e, 1), _PoolingPyramid(e))
        self.up = nn.ModuleList([_CrossStage(e + d, d, 1), _CrossStage(d + c, c, 1)])
        self.halve = nn.ModuleList([_unit(c, c, 3, 2), _unit(d, d, 3, 2)])
        self.down = nn.ModuleList([_CrossStage(c + d, d, 1), _CrossStage(d + e, e, 1)])
        self.boxes = nn.ModuleList(head(n, 4 * bins, 4 * bins) for n in (c, d, e))
        self.scores = nn.ModuleList(head(n, c, classes) for n in (c, d, e))
        self.bins = bins

    def forward(self, x: Tensor) -> Tensor:
        fine = self.to_fine(x)
        middle = self.to_middle(fine)
        coarse = self.to_coarse(middle)
        middle = self.up[0](torch.cat([_doubled(coarse), middle], 1))
        fine = self.up[1](torch.cat([_doubled(middle), fine], 1))
        middle = self.down[0](torch.cat([self.halve[0](fine), middle], 1))
        coarse = self.down[1](torch.cat([self.halve[1](middle), coarse], 1))
        levels = zip((fine, middle, coarse), self.boxes, self.scores, strict=True)
        found = [torch.cat([boxes(y), scores(y)], 1).flatten(2) for y, boxes, scores in levels]
        joined = torch.cat(found, 2)
        shares = joined[:, : 4 * self.bins].reshape(len(x), 4, self.bins, -1).softmax(2)
        steps = torch.arange(self.bins, device=x.device).to(x.dtype)[:, None]
        return torch.cat([(shares * steps).sum(2), joined[:, 4 * self.bins :].sigmoid()], 1)


class Segmenter(nn.Module):
    """U-Net, with padded convolutions and batch norms."""

    def __init__(self, width: int, levels: int = 4, classes: int = 2) -> None:
        super().__init__()

        def pair(before: int, after: int) -> nn.Module:
            first = _same(before, after), nn.BatchNorm2d(after), nn.ReLU()
            return nn.Sequential(*first, _same(after, after), nn.BatchNorm2d(after), nn.ReLU())

        widths = [width << level for level in range(levels)]
        self.first = pair(3, width)
        self.down = nn.ModuleList(pair(n, 2 * n) for n in widths)
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in widths[::-1])
        self.up = nn.ModuleList(pair(2 * n, n) for n in widths[::-1])
        self.last = nn.Conv2d(width, classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skipped = [self.first(x)]
        for block in self.down:
            skipped.append(block(functional.max_pool2d(skipped[-1], 2)))
        x = skipped.pop()
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat([skipped.pop(), enlarge(x)], 1))
        return self.last(x)


class _DenseBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        growth = width // 2
        self.grow = nn.ModuleList(_same(width + step * growth, growth) for step in range(4))
        self.join = _same(width + 4 * growth, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = [x]
        for layer in self.grow:
            parts.append(functional.leaky_relu(layer(torch.cat(parts, 1)), 0.2))
        return x + 0.2 * self.join(torch.cat(parts, 1))


class DenseUpscaler(nn.Module):
    """Real-ESRGAN's generator, which enlarges four times."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.first, self.middle = _same(3, width), _same(width, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(*(_DenseBlock(width) for _ in range(3))) for _ in range(blocks)
        )
        self.up = nn.ModuleList(_same(width, width) for _ in range(2))
        self.last = nn.Sequential(_same(width, width), nn.LeakyReLU(0.2), _same(width, 3))

    def forward(self, x: Tensor) -> Tensor:
        y = x = self.first(x)
        for block in self.blocks:
            y = y + 0.2 * block(y)
        x = x + self.middle(y)
        for layer in self.up:
            x = functional.leaky_relu(layer(_doubled(x)), 0.2)
        return self.last(x)


class ResidualUpscaler(nn.Module):
    """EDSR's baseline, which enlarges four times by shuffling pixels."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.first, self.middle = _same(3, width), _same(width, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(_same(width, width), nn.ReLU(), _same(width, width))
            for _ in range(blocks)
        )
        self.up = nn.Sequential(
            *(nn.Sequential(_same(width, 4 * width), nn.PixelShuffle(2)) for _ in range(2)),
            _same(width, 3),
        )

    def forward(self, x: Tensor) -> Tensor:
        y = x = self.first(x)
        for block in self.blocks:
            y = y + block(y)
        return self.up(x + self.middle(y))


class LineReader(nn.Module):
    """CRNN: convolutions over a line of text 32 pixels high, then two bidirectional LSTMs."""

    def __init__(self, width: int, characters: int = 97) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        before = 1
        for factor, pool in (1, (2, 2)), (2, (2, 2)), (4, (2, 1)), (8, (2, 1)), (8, (2, 1)):
            after = factor * width
            layers += _same(before, after), nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(pool)
            before = after
        self.features = nn.Sequential(*layers)
        self.context = nn.LSTM(before, before // 2, num_layers=2, bidirectional=True)
        self.last = nn.Linear(before, characters)

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.context(self.features(x)[:, :, 0].permute(2, 0, 1))[0])
