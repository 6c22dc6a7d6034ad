"""What a model says about itself, in onnxruntime's terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from vkengine.core.dtypes import DType
from vkengine.onnx.messages import protos
from vkengine.onnx.types import dtype_of, element_type_of, value_info


@dataclass(frozen=True)
class NodeArg:
    """An input or output. In its shape, an open size is a name or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says about its origin and purpose."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass
class Description:
    inputs: list[NodeArg]
    overridable: list[NodeArg]
    outputs: list[NodeArg]
    metadata: ModelMetadata

    @classmethod
    def of(cls, model: protos.ModelProto, axis_sizes: Mapping[str, int]) -> Self:
        graph = model.graph
        stored = {x.name for x in graph.initializer}
        stored |= {x.values.name for x in graph.sparse_initializer}
        declared = [_node_arg(x, axis_sizes) for x in graph.input]
        metadata = ModelMetadata(
            producer_name=model.producer_name,
            graph_name=graph.name,
            graph_description=graph.doc_string,
            domain=model.domain,
            description=model.doc_string,
            version=model.model_version,
            custom_metadata_map={entry.key: entry.value for entry in model.metadata_props},
        )
        return cls(
            inputs=[x for x in declared if x.name not in stored],
            overridable=[x for x in declared if x.name in stored],
            outputs=[_node_arg(x, axis_sizes) for x in graph.output],
            metadata=metadata,
        )


def tensor_type(dtype: DType | None) -> str:
    """Such as "tensor(float)"."""
    number = 0 if dtype is None else element_type_of(dtype)
    return f"tensor({protos.TensorProto.DataType.Name(number).lower()})"


def _node_arg(proto: protos.ValueInfoProto, axis_sizes: Mapping[str, int]) -> NodeArg:
    info = value_info(proto)
    name, shape = tensor_type(info.dtype), info.shape or ()
    if (item := proto.type.sequence_type.elem_type).HasField("map_type"):
        key = protos.TensorProto.DataType.Name(item.map_type.key_type).lower()
        name = f"map({key},{tensor_type(dtype_of(item.map_type.value_type.tensor_type.elem_type))})"
    if info.kind == "sequence":
        name, shape = f"seq({name})", ()
    sizes = [axis_sizes.get(size, size) if isinstance(size, str) else size for size in shape]
    return NodeArg(info.name, f"optional({name})" if info.optional else name, sizes)
