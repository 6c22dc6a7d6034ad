"""Finds the tensors that a model keeps elsewhere, and brings them in."""

import copy
from collections.abc import Iterator

from google.protobuf.message import Message

from vkengine.onnx.loading import embedded
from vkengine.onnx.loading.files import Source, open_model
from vkengine.onnx.messages import protos

_MAY_HOLD_TENSORS = {
    "AttributeProto", "FunctionProto", "GraphProto", "NodeProto", "SparseTensorProto", "TensorProto"
}  # fmt: skip


def self_contained(source: Source) -> protos.ModelProto:
    """A copy of the model that holds all its weights."""
    from onnx import numpy_helper

    model, weights = open_model(source)
    model = copy.deepcopy(model)
    for tensor in _external_tensors(model):
        tensor.CopyFrom(numpy_helper.from_array(weights.dense(tensor).data, tensor.name))
    return model


def data_files(model: protos.ModelProto) -> list[str]:
    """The files that hold its weights, as the model names them: relative to its folder."""
    entries = [entry for tensor in _external_tensors(model) for entry in tensor.external_data]
    return sorted({x.value for x in entries if x.key == "location"} - {embedded.LOCATION})


def _external_tensors(message: Message) -> Iterator[protos.TensorProto]:
    """The tensors whose data lies outside a parsed model, at any depth."""
    if isinstance(message, protos.TensorProto):
        if message.external_data:
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type and field.message_type.name in _MAY_HOLD_TENSORS:
            for part in [value] if isinstance(value, Message) else value:
                yield from _external_tensors(part)
