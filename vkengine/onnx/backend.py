"""vkengine as an `onnx.backend`, the interface that ONNX's own test suite drives."""

from collections.abc import Mapping
from typing import Any

import onnx
from onnx.backend import base

from vkengine.onnx.session import Session


class BackendRep(base.BackendRep):
    """A model that `prepare` has opened. `session` is its `Session`."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """The outputs, by position and by name.

        `inputs` is a dict by name, a list in the model's order, or the only array.

        >>> import onnx, vkengine.onnx.backend as backend
        >>> backend.prepare(onnx.load("double.onnx")).run(np.float32([1, 2])).y
        array([2., 4.], dtype=float32)
        """
        if not isinstance(inputs, Mapping):
            feeds = inputs if isinstance(inputs, list | tuple) else [inputs]
            inputs = {x.name: feed for x, feed in zip(self.session.inputs, feeds, strict=True)}
        outputs = base.namedtupledict("Outputs", [x.name for x in self.session.outputs])
        return outputs(*self.session.run(None, inputs))


class Backend(base.Backend):
    """The backend as a class. The module offers its methods as functions too."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
        """Open a model on the default device, to `run` it many times. `precision` is an option.

        >>> import onnx, vkengine.onnx.backend as backend
        >>> model = backend.prepare(onnx.load("double.onnx"))  # y = 2 * x
        >>> model.run({"x": np.float32([1, 2])})[0]
        array([2., 4.], dtype=float32)
        """
        return BackendRep(Session(model, options.get("precision", "fp32")))

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any
    ) -> tuple[Any, ...]:
        """`prepare` a model and run it once.

        >>> import onnx, vkengine.onnx.backend as backend
        >>> backend.run_model(onnx.load("double.onnx"), [np.float32([1, 2])])[0]  # y = 2 * x
        array([2., 4.], dtype=float32)
        """
        return cls.prepare(model, device, **options).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """The outputs of one node, for a list of its inputs. The one option is `opset_version`.

        >>> import onnx, vkengine.onnx.backend as backend
        >>> node = onnx.helper.make_node("Neg", ["x"], ["y"])
        >>> backend.run_node(node, [np.float32([1, 2])])[0]
        array([-1., -2.], dtype=float32)
        """
        untyped = onnx.helper.make_empty_tensor_value_info
        feeds = dict(zip(filter(None, node.input), inputs, strict=True))
        outputs = [untyped(name) for name in node.output if name]
        graph = onnx.helper.make_graph([node], "node", [untyped(name) for name in feeds], outputs)
        version = options.get("opset_version", onnx.defs.onnx_opset_version())
        opsets = [onnx.helper.make_opsetid(node.domain, version)]
        return cls.run_model(onnx.helper.make_model(graph, opset_imports=opsets), feeds, device)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """ONNX knows only "CPU" and "CUDA". The first says where inputs and outputs are.

        >>> import vkengine.onnx.backend as backend
        >>> backend.supports_device("CPU"), backend.supports_device("CUDA")
        (True, False)
        """
        return device == "CPU"


prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
