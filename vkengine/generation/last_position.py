"""Makes a decoder score only the last position of a prompt.

Exporters apply the output layer at every position. With a large vocabulary that is a good part of
a prompt's arithmetic, and by far its largest tensor.
"""

from math import prod

from vkengine.onnx.messages import protos

_PRODUCTS = {"MatMul", "MatMulNBits", "MatMulBnb4"}
_ELEMENTWISE = {"Add", "Cast", "Div", "Identity", "Mul", "Sub", "Tanh"}
_SLICE_TAKES_INPUTS = 11  # the first opset in which it also takes negative axes
_BOUNDS = {"starts": -1, "ends": 2**63 - 1, "axes": -2}


def keep_last_position(model: protos.ModelProto, logits: str) -> None:
    """Slice the input of the product that gives `logits`. Any other ending is left as it is."""
    opsets = {entry.domain or "ai.onnx": entry.version for entry in model.opset_import}
    if opsets.get("ai.onnx", 0) >= _SLICE_TAKES_INPUTS:
        _slice_before(model.graph, logits, set())


def _slice_before(graph: protos.GraphProto, name: str, outer_rows: set[str]) -> None:
    producers = {output: node for node in graph.node for output in node.output}
    # Constants that are the same for every position, such as a bias or a scale.
    rows = outer_rows | {x.name for x in graph.initializer if prod(x.dims[:-1]) == 1}
    rows |= {
        node.output[0]
        for node in graph.node
        if node.op_type == "Constant" and all(prod(x.t.dims[:-1]) == 1 for x in node.attribute)
    }
    reads = [source for node in graph.node for source in node.input]
    reads += [output.name for output in graph.output]
    while (node := producers.get(name)) is not None and reads.count(name) == 1:
        varying = [source for source in node.input if source not in rows]
        if node.op_type in _ELEMENTWISE and len(varying) == 1:
            name = varying[0]
            continue
        if node.op_type == "If":
            position = list(node.output).index(name)
            for branch in node.attribute:
                _slice_before(branch.g, branch.g.output[position].name, rows)
        elif node.op_type in _PRODUCTS:
            node.input[0] = _last_row(graph, node.input[0], f"{name}/last_position")
        return


def _last_row(graph: protos.GraphProto, source: str, name: str) -> str:
    for role, value in _BOUNDS.items():
        bound = graph.initializer.add(name=f"{name}/{role}", dims=[1], int64_data=[value])
        bound.data_type = protos.TensorProto.INT64
    bounds = [f"{name}/{role}" for role in _BOUNDS]
    graph.node.add(op_type="Slice", input=[source, *bounds], output=[name])
    return name
