"""`vkengine inspect`."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.filesize import decimal

import vkengine as vke
from vkengine.cli import options
from vkengine.cli.decoders import by_layer
from vkengine.cli.output import JsonOption, print_fields, print_json, print_table
from vkengine.cli.shapes import shape_text

if TYPE_CHECKING:
    import onnx


def inspect(
    model: options.ModelArgument, device: options.DeviceOption = None, as_json: JsonOption = False
) -> None:
    """Show a model's inputs, outputs, size and operators, and whether it will run here."""
    path = Path(str(options.fetched(model)))
    report = _describe(path)
    try:
        session = options.open_session(path, options.Precision.FP32, options.open_device(device))
        report |= {"runs": True, "device": session.device.name, "problem": None}
    except (vke.UnsupportedError, vke.DeviceError) as error:
        report |= {"runs": False, "device": None, "problem": str(error)}
    if as_json:
        print_json(report)
    else:
        _print(report)


def _describe(path: Path) -> dict[str, Any]:
    from vkengine.onnx.loading.external import data_files
    from vkengine.onnx.loading.files import open_model

    model, _ = open_model(path)
    graphs = list(_graphs(model.graph))
    nodes = [node for graph in graphs for node in graph.node]
    tensors = [x for graph in graphs for x in graph.initializer]
    tensors += [x.t for node in nodes for x in node.attribute if x.HasField("t")]
    files = [path, *(path.parent / name for name in data_files(model))]
    stored = {x.name for x in model.graph.initializer}
    operators = Counter(f"{node.domain}.{node.op_type}".removeprefix(".") for node in nodes)
    return {
        "producer": f"{model.producer_name} {model.producer_version}".strip(),
        "opsets": {x.domain or "ai.onnx": x.version for x in model.opset_import},
        "bytes": sum(file.stat().st_size for file in files if file.is_file()),
        "parameters": sum(math.prod(x.dims) for x in tensors),
        "inputs": [_value(x) for x in model.graph.input if x.name not in stored],
        "outputs": [_value(x) for x in model.graph.output],
        "operators": dict(operators.most_common()),
    }


def _graphs(graph: "onnx.GraphProto") -> Iterator["onnx.GraphProto"]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _value(proto: "onnx.ValueInfoProto") -> dict[str, Any]:
    from vkengine.onnx.types import value_info

    info = value_info(proto)
    return info._asdict() | {"dtype": None if info.dtype is None else str(info.dtype)}


def _print(report: dict[str, Any]) -> None:
    rows = []
    for role in ("input", "output"):
        values = {x["name"]: (_type_text(x), shape_text(x["shape"])) for x in report[f"{role}s"]}
        rows += [(role, title, *values[names[0]]) for title, names in by_layer(values).items()]
    print_table(["", "Name", "Type", "Shape"], rows)
    verdict = f"yes, on {report['device']}" if report["runs"] else f"no: {report['problem']}"
    print_fields(
        {
            "Size": f"{decimal(report['bytes'])}, {report['parameters']:,} parameters",
            "Producer": report["producer"] or "unknown",
            "Opsets": ", ".join(f"{name} {number}" for name, number in report["opsets"].items()),
            "Operators": ", ".join(f"{name} ({n})" for name, n in report["operators"].items()),
            "Runs here": verdict,
        }
    )


def _type_text(value: dict[str, Any]) -> str:
    prefix = "optional " * value["optional"] + "sequence of " * (value["kind"] == "sequence")
    return f"{prefix}{value['dtype'] or 'any'}"
