"""ONNX files from either of PyTorch's exporters, with dynamic batch and sequence axes."""

import warnings
from pathlib import Path
from typing import Any, Literal

import torch

from tools.bench.models import Model, tensors

Exporter = Literal["torchscript", "dynamo"]
EXPORTERS: tuple[Exporter, ...] = ("torchscript", "dynamo")


def export(model: Model, exporter: Exporter, path: Path) -> None:
    """Write `model` to one self-contained file, with the exporter's default opset."""
    # Exporters take an axis of size 1, or two axes of equal size, to be so always.
    feeds = model.feeds(batch=2, length=24)
    axes = {0: "batch", 1: "sequence"} if model.reads_text else {0: "batch"}
    options: dict[str, Any]
    if exporter == "dynamo":
        options = {"dynamo": True, "dynamic_shapes": {"inputs": (axes,) * len(feeds)}}
    else:
        options = {"dynamo": False, "dynamic_axes": dict.fromkeys([*feeds, "output"], axes)}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model.build(),
            tensors(feeds),
            str(path),
            input_names=list(feeds),
            output_names=["output"],
            external_data=False,
            verbose=False,
            **options,
        )
