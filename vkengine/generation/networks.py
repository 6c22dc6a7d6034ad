"""One ONNX file of a model, to be traced as part of a larger compiled function."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from vkengine.array.array import Array
from vkengine.core.errors import ModelError, UnsupportedError
from vkengine.generation.last_position import keep_last_position
from vkengine.onnx.loading.files import open_model
from vkengine.onnx.loading.importer import import_model
from vkengine.onnx.tracing import interpreter
from vkengine.onnx.tracing.values import OnnxTensor, to_array
from vkengine.onnx.types import refuse_unsupported, value_info

LOGITS = "logits"


class Network:
    def __init__(self, path: Path) -> None:
        proto, weights = open_model(path)
        keep_last_position(proto, LOGITS)
        self.name = path.name
        self._graph = import_model(proto, weights)
        declared = map(value_info, proto.graph.input)
        self.inputs = {x.name: x for x in declared if x.name not in self._graph.constants}
        self.outputs = {x.name: x for x in self._graph.declared}
        for info in self.inputs.values():
            refuse_unsupported(info)

    def require_inputs_among(self, known: set[str]) -> None:
        if unknown := [name for name in self.inputs if name not in known]:
            raise UnsupportedError(
                f"{self.name} takes {unknown!r:.300}, for which vkengine has no value. "
                "vkengine.Session runs it with feeds of your own."
            )

    def __call__(self, offered: Mapping[str, OnnxTensor], outputs: Sequence[str]) -> list[Array]:
        """Trace it on those of the offered values that it takes, in the dtypes it declares."""
        given: dict[str, OnnxTensor] = {}
        for name, info in self.inputs.items():
            x = given[name] = offered[name]
            if info.dtype is not None and x.dtype != info.dtype:
                given[name] = to_array(x).astype(info.dtype)
        tensors = []
        for name, result in zip(outputs, interpreter.run(self._graph, given, outputs), strict=True):
            if result is None or isinstance(result, list):
                raise ModelError(f"output {name!r:.200} of {self.name} is not a tensor.")
            tensors.append(to_array(result))
        return tensors
