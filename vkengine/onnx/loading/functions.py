"""The function bodies by which ONNX defines many of its operators in terms of others."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from vkengine.core.errors import ModelError, UnsupportedError
from vkengine.core.symbolic import Symbolic
from vkengine.onnx.messages import protos
from vkengine.onnx.tracing.graphs import OnnxNode
from vkengine.onnx.tracing.values import OnnxValue

if TYPE_CHECKING:
    from onnx.defs import OpSchema


def resolve_references(
    attributes: Iterable[protos.AttributeProto], outer: Mapping[str, protos.AttributeProto]
) -> dict[str, protos.AttributeProto]:
    """A node's attributes by name, with those of its function's caller where it refers to them."""
    return {
        attribute.name: outer[attribute.ref_attr_name] if attribute.ref_attr_name else attribute
        for attribute in attributes
        if not attribute.ref_attr_name or attribute.ref_attr_name in outer
    }


def schema_with_body(domain: str, operator: str, opset: int) -> "OpSchema | None":
    from onnx import defs

    try:
        schema: Any = defs.get_schema(operator, opset, domain)
    except (defs.SchemaError, TypeError):
        return None
    return schema if schema.has_function or schema.has_context_dependent_function else None


def with_defaults(
    schema: Any, attributes: Mapping[str, protos.AttributeProto]
) -> dict[str, protos.AttributeProto]:
    """The attributes, checked against the schema, and the defaults of those left out."""
    declared = schema.attributes
    for name, attribute in attributes.items():
        if name not in declared or attribute.type != declared[name].type.value:
            raise UnsupportedError(f"attribute {name!r:.80} is not supported.")
    for name, formal in declared.items():
        if formal.required and name not in attributes:
            raise ModelError(f"attribute {name!r} is missing.")
    defaults = {name: x.default_value for name, x in declared.items() if x.default_value.type}
    return {**defaults, **attributes}


def standard_body(
    schema: Any,
    opset: int,
    node: OnnxNode,
    attributes: Mapping[str, protos.AttributeProto],
    inputs: Sequence[OnnxValue],
) -> protos.FunctionProto:
    """The body of `node` for these inputs."""
    from onnx import helper

    if schema.has_function:
        version = _closest(schema.function_opset_versions, opset)
        encoded = schema.get_function_with_opset_version(version)
    else:
        proto = helper.make_node(node.operator, node.inputs, node.outputs, domain=schema.domain)
        for name, attribute in attributes.items():
            proto.attribute.append(attribute)
            proto.attribute[-1].name = name
        encoded = schema.get_context_dependent_function_with_opset_version(
            _closest(schema.context_dependent_function_opset_versions, opset),
            proto.SerializeToString(),
            [_type_of(value).SerializeToString() for value in inputs],
        )
    function: protos.FunctionProto = protos.FunctionProto.FromString(encoded)
    if not function.node:
        raise UnsupportedError("ONNX does not define it for these inputs and attributes.")
    return function


def _closest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _type_of(value: OnnxValue) -> protos.TypeProto:
    from onnx import helper

    if value is None:
        return protos.TypeProto()
    if isinstance(value, list):
        return helper.make_sequence_type_proto(_type_of(value[0] if value else None))
    shape = [None if isinstance(size, Symbolic) else size for size in value.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), shape)
