"""vkengine as an `onnx.backend`, the interface that ONNX's own test suite drives."""

from collections.abc import Mapping
from typing import Any

import onnx
from onnx.backend import base

from vkengine.onnx.session import Session


class BackendRep(base.BackendRep):
    def __init__(self, session: Session) -> None:
        self.session = session

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """`inputs` is a dict by name, a list in the model's order, or the only array."""
        if not isinstance(inputs, Mapping):
            feeds = inputs if isinstance(inputs, list | tuple) else [inputs]
            inputs = {x.name: feed for x, feed in zip(self.session.inputs, feeds, strict=True)}
        outputs = base.namedtupledict("Outputs", [x.name for x in self.session.outputs])
        return outputs(*self.session.run(None, inputs))


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
        return BackendRep(Session(model, options.get("precision", "fp32")))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        untyped = onnx.helper.make_empty_tensor_value_info
        feeds = dict(zip(filter(None, node.input), inputs, strict=True))
        outputs = [untyped(name) for name in node.output if name]
        graph = onnx.helper.make_graph([node], "node", [untyped(name) for name in feeds], outputs)
        version = options.get("opset_version", onnx.defs.onnx_opset_version())
        opsets = [onnx.helper.make_opsetid(node.domain, version)]
        return cls.run_model(onnx.helper.make_model(graph, opset_imports=opsets), feeds, device)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """ONNX knows only "CPU" and "CUDA". The first says where inputs and outputs are."""
        return device == "CPU"


prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
