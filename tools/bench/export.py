"""ONNX files from either of PyTorch's exporters."""

import warnings
from pathlib import Path
from typing import Any, Literal

import torch

from tools.bench.models import Model, tensors

Exporter = Literal["torchscript", "dynamo"]
EXPORTERS: tuple[Exporter, ...] = ("torchscript", "dynamo")


def export(model: Model, exporter: Exporter, path: Path) -> None:
    """Write `model` to one self-contained file, with dynamic batch and sequence axes."""
    # Exporters take an axis of size 1, or two axes of equal size, to be so always.
    feeds = model.feeds(batch=2, length=24)
    axes = {0: "batch", 1: "sequence"} if model.reads_text else {0: "batch"}
    write(model.build(), tensors(feeds), list(feeds), exporter, path, axes)


def write(
    network: torch.nn.Module,
    inputs: tuple[torch.Tensor, ...],
    names: list[str],
    exporter: Exporter,
    path: Path,
    axes: dict[int, str] | None = None,
) -> None:
    """The named `axes` of every input and of the output may vary."""
    options: dict[str, Any] = {"dynamo": exporter == "dynamo"}
    if axes and exporter == "dynamo":
        options["dynamic_shapes"] = {"inputs": (axes,) * len(inputs)}
    elif axes:
        options["dynamic_axes"] = dict.fromkeys([*names, "output"], axes)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            inputs,
            str(path),
            input_names=names,
            output_names=["output"],
            external_data=False,
            verbose=False,
            **options,
        )
