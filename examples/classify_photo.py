"""Classify a photo with a ResNet-18 that is written with `vkengine.nn`, on timm's weights.

Usage: python examples/classify_photo.py PHOTO. The first run downloads the weights (47 MB).
"""

import json
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import vkengine as vke
from vkengine import nn

SIDE, CROP = 236, 224
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


class ResNet18:
    def __init__(self) -> None:
        self.weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def __call__(self, images: vke.Array) -> vke.Array:
        x = nn.relu(self.conv_norm(images, "conv1", "bn1", stride=2))
        x = nn.max_pool2d(x, 3, stride=2, padding=1)
        for layer in range(1, 5):
            x = self.block(x, f"layer{layer}.0", stride=1 if layer == 1 else 2)
            x = self.block(x, f"layer{layer}.1", stride=1)
        return nn.linear(x.mean(axis=(2, 3)), self.weights["fc.weight"], self.weights["fc.bias"])

    def block(self, x: vke.Array, name: str, stride: int) -> vke.Array:
        y = nn.relu(self.conv_norm(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self.conv_norm(y, f"{name}.conv2", f"{name}.bn2", stride=1)
        if stride > 1:
            x = self.conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return nn.relu(x + y)

    def conv_norm(self, x: vke.Array, conv: str, norm: str, stride: int) -> vke.Array:
        kernel = self.weights[f"{conv}.weight"]
        x = nn.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return nn.batch_norm(x, *[self.weights[f"{norm}.{part}"] for part in parts])


def prepare(photo: vke.Array) -> vke.Array:
    """The centre of an RGB photo of any size, as a normalised batch of one."""
    height, width, _ = photo.shape
    side = min(height, width)
    square = photo[(height - side) // 2 :, (width - side) // 2 :][:side, :side]
    pixels = square.astype(vke.float32).transpose(2, 0, 1)[None] / 255
    pixels = nn.interpolate(pixels, (SIDE, SIDE), mode="bicubic", antialias=True)
    crop = slice((SIDE - CROP) // 2, (SIDE + CROP) // 2)
    return (pixels[..., crop, crop] - MEAN[:, None, None]) / DEVIATION[:, None, None]


def main(path: str) -> None:
    model = ResNet18()
    classify = vke.compile(lambda photo: nn.softmax(model(prepare(photo)))[0])
    with Image.open(path) as picture:
        probabilities = classify(
            np.asarray(ImageOps.exif_transpose(picture).convert("RGB"))
        ).numpy()

    settings = Path(hf_hub_download("microsoft/resnet-50", "config.json"))  # for ImageNet's names
    labels = json.loads(settings.read_text())["id2label"]
    print(f"Classified on {vke.default_device().name}")
    for number in np.argsort(-probabilities)[:3]:
        print(f"{probabilities[number]:6.1%}  {labels[str(number)]}")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
