"""The memory that a model needs, worked out from its graph alone."""

import math
from pathlib import Path


def needed_elements(path: Path, batch: int) -> int:
    """The weights plus the peak of live activations, if the nodes run in order and unfused.

    Every shape must follow from the batch size, as it does in a convolutional network.
    """
    import onnx

    model = onnx.load(path)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
    del model.graph.value_info[:]
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    sizes = {
        value.name: math.prod(axis.dim_value for axis in value.type.tensor_type.shape.dim)
        for value in (*graph.input, *graph.value_info, *graph.output)
    }
    last_reader = {name: index for index, node in enumerate(graph.node) for name in node.input}
    live = {value.name for value in graph.input}
    peak = 0
    for index, node in enumerate(graph.node):
        live.update(node.output)
        peak = max(peak, sum(sizes[name] for name in live))
        live -= {name for name in node.input if last_reader[name] == index}
    return peak + sum(math.prod(weight.dims) for weight in graph.initializer)
