"""Turns protobuf into graphs, and finds what is damaged or unsupported before anything runs."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from vkengine.core.errors import Error, ModelError, UnsupportedError
from vkengine.onnx import limits
from vkengine.onnx.converters import registry
from vkengine.onnx.loading import functions
from vkengine.onnx.loading.weights import WeightReader
from vkengine.onnx.messages import protos
from vkengine.onnx.tracing.graphs import ConverterCall, OnnxGraph, OnnxNode, describe
from vkengine.onnx.tracing.signatures import Signature
from vkengine.onnx.tracing.values import HostTensor, OnnxValue
from vkengine.onnx.types import value_info

if TYPE_CHECKING:
    from onnx.defs import OpSchema


class _Context(NamedTuple):
    """What a node's meaning depends on, beyond the node."""

    opsets: Mapping[str, int]
    depth: int = 0
    # Inside a function: the attributes of the node that called it, and the inputs it left out.
    attributes: Mapping[str, protos.AttributeProto] = {}
    absent: frozenset[str] = frozenset()

    def nested(self, **changes: Any) -> "_Context":
        limits.NESTING.check(self.depth + 1)
        return self._replace(depth=self.depth + 1, **changes)


def import_model(model: protos.ModelProto, weights: WeightReader) -> OnnxGraph:
    importer = _Importer(model.functions, weights)
    graph = importer.graph(model.graph, _Context({"": 1, **_opsets(model.opset_import)}))
    importer.refuse_missing()
    if importer.has_strings:
        raise UnsupportedError("this model has tensors of strings, which a GPU cannot hold.")
    if graph.captures:
        raise ModelError(f"the model reads {graph.captures[0]!r:.200}, which nothing produces.")
    return graph


class _Importer:
    def __init__(self, local: Iterable[protos.FunctionProto], weights: WeightReader) -> None:
        self._functions = {(_domain(f.domain), f.name, f.overload): f for f in local}
        self._weights = weights
        self._missing: dict[str, str] = {}
        self._nodes_read = 0
        self.has_strings = False

    def graph(self, proto: protos.GraphProto, context: _Context) -> OnnxGraph:
        numeric = [x for x in proto.initializer if x.data_type != x.STRING]
        self.has_strings |= len(numeric) < len(proto.initializer)
        constants = {x.name: self._weights.dense(x) for x in numeric}
        constants |= {x.values.name: self._weights.sparse(x) for x in proto.sparse_initializer}
        inputs, outputs = [x.name for x in proto.input], [x.name for x in proto.output]
        graph = self._assemble(inputs, outputs, constants, proto.node, context)
        return replace(graph, declared=[value_info(x) for x in proto.output])

    def refuse_missing(self) -> None:
        if any(str(name).startswith("com.microsoft.nchwc.") for name in self._missing):
            raise UnsupportedError(
                "onnxruntime has optimised this file for one kind of CPU (com.microsoft.nchwc). "
                "Load the original model instead."
            )
        if count := len(self._missing):
            raise UnsupportedError(
                f"this model needs {count} operator{'s' * (count > 1)} that vkengine lacks: "
                f"{', '.join(self._missing.values())}."
            )

    def _assemble(
        self,
        inputs: Sequence[str],
        outputs: Sequence[str],
        constants: dict[str, HostTensor],
        listed: Sequence[protos.NodeProto],
        context: _Context,
    ) -> OnnxGraph:
        self._nodes_read += len(listed)
        limits.NODES.check(self._nodes_read)
        nodes = _in_running_order([self._node(proto, context) for proto in listed])
        defined = {"", *inputs, *constants, *(name for node in nodes for name in node.outputs)}
        read = dict.fromkeys([*(name for node in nodes for name in node.reads), *outputs])
        captures = tuple(name for name in read if name not in defined)
        return OnnxGraph(tuple(inputs), tuple(outputs), constants, nodes, captures)

    def _node(self, proto: protos.NodeProto, context: _Context) -> OnnxNode:
        domain, operator = _domain(proto.domain), proto.op_type
        inputs = _trimmed("" if name in context.absent else name for name in proto.input)
        outputs = _trimmed(proto.output)
        name = proto.name or next(filter(None, outputs), "")
        opset = context.opsets.get(domain, 1)
        attributes = functions.resolve_references(proto.attribute, context.attributes)
        node = OnnxNode(name, operator, inputs, outputs, _unavailable, None, ())
        try:
            if local := self._functions.get((domain, operator, proto.overload)):
                return node._replace(action=self._body(local, node, attributes, context))
            if converter := registry.find(domain, operator, opset):
                return self._converted(node, converter, attributes, domain, context)
            if schema := functions.schema_with_body(domain, operator, opset):
                return node._replace(action=self._standard(schema, node, attributes, context))
            is_known = (domain, operator) in registry.listed()
            detail = f": opset {opset} is too old" if is_known else ""
        except UnsupportedError as error:
            detail = f": {error}".removesuffix(".")
        except Error as error:
            error.args = (f"{node}: {error}",)
            raise
        full_name = f"{domain}.{operator}" if domain else operator
        self._missing.setdefault(full_name, describe(full_name, name, detail))
        return node

    def _converted(
        self,
        node: OnnxNode,
        converter: Signature,
        attributes: Mapping[str, protos.AttributeProto],
        domain: str,
        context: _Context,
    ) -> OnnxNode:
        values = {key: self._attribute(x, context) for key, x in attributes.items()}

        def bind(signature: Signature) -> ConverterCall:
            keywords = signature.keywords(values, len(node.outputs))
            return ConverterCall(signature, signature.forms(node.inputs), keywords)

        on_host = registry.find_on_host(domain, node.operator, context.opsets.get(domain, 1))
        action = bind(converter)
        return node._replace(
            action=action,
            on_host=bind(on_host) if on_host else None,
            captures=tuple(name for graph in action.subgraphs for name in graph.captures),
        )

    def _standard(
        self,
        schema: "OpSchema",
        node: OnnxNode,
        attributes: Mapping[str, protos.AttributeProto],
        context: _Context,
    ) -> Callable[[Sequence[OnnxValue]], OnnxGraph]:
        """ONNX's own definition of an operator, which may depend on the types of its inputs."""
        attributes = functions.with_defaults(schema, attributes)

        def body(inputs: Sequence[OnnxValue]) -> OnnxGraph:
            opset = context.opsets.get(schema.domain, 1)
            function = functions.standard_body(schema, opset, node, attributes, inputs)
            importer = _Importer((), self._weights)
            graph = importer._body(function, node, attributes, context)
            importer.refuse_missing()
            return graph

        return body

    def _body(
        self,
        function: protos.FunctionProto,
        caller: OnnxNode,
        attributes: Mapping[str, protos.AttributeProto],
        context: _Context,
    ) -> OnnxGraph:
        if len(caller.inputs) > len(function.input) or len(caller.outputs) > len(function.output):
            raise ModelError("it has more inputs or outputs than its function.")
        given = {formal for formal, x in zip(function.input, caller.inputs, strict=False) if x}
        inside = context.nested(
            opsets={**context.opsets, **_opsets(function.opset_import)},
            attributes={**{x.name: x for x in function.attribute_proto}, **attributes},
            absent=frozenset(function.input) - given,
        )
        wanted = zip(function.output, caller.outputs, strict=False)
        outputs = [formal if actual else "" for formal, actual in wanted]
        body = self._assemble(function.input, outputs, {}, function.node, inside)
        if body.captures:
            raise ModelError(f"its function reads {body.captures[0]!r:.200}, which it lacks.")
        return body

    def _attribute(self, proto: protos.AttributeProto, context: _Context) -> Any:
        match proto.type:
            case protos.AttributeProto.INT:
                return proto.i
            case protos.AttributeProto.FLOAT:
                return proto.f
            case protos.AttributeProto.STRING:
                return proto.s.decode(errors="replace")
            case protos.AttributeProto.INTS:
                return tuple(proto.ints)
            case protos.AttributeProto.FLOATS:
                return tuple(proto.floats)
            case protos.AttributeProto.STRINGS:
                return tuple(text.decode(errors="replace") for text in proto.strings)
            case protos.AttributeProto.TENSOR:
                return self._weights.dense(proto.t)
            case protos.AttributeProto.SPARSE_TENSOR:
                return self._weights.sparse(proto.sparse_tensor)
            case protos.AttributeProto.GRAPH:
                return self.graph(proto.g, context.nested())
            case protos.AttributeProto.TYPE_PROTO:
                return str(proto.tp)
        raise UnsupportedError(f"attribute {proto.name!r:.80} has an unsupported type.")


def _unavailable(_: Sequence[OnnxValue]) -> OnnxGraph:
    raise AssertionError("a model with a missing operator is refused at load")


def _in_running_order(nodes: Sequence[OnnxNode]) -> list[OnnxNode]:
    """Each node after those that it reads from, and otherwise in the order of the file."""
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            if producers.setdefault(name, position) != position:
                raise ModelError(f"{node}: another node also produces {name!r:.200}.")
    awaited = [{producers[x] for x in node.reads if x in producers} for node in nodes]
    readers = defaultdict(list)
    for position, sources in enumerate(awaited):
        for source in sources:
            readers[source].append(position)
    ready = [position for position, sources in enumerate(awaited) if not sources]
    order = []
    while ready:
        position = heapq.heappop(ready)
        order.append(nodes[position])
        for reader in readers[position]:
            awaited[reader].remove(position)
            if not awaited[reader]:
                heapq.heappush(ready, reader)
    for node, sources in zip(nodes, awaited, strict=True):
        if sources:
            raise ModelError(f"the graph has a cycle, which {node} depends on.")
    return order


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(imports: Iterable[protos.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def _trimmed(names: Iterable[str]) -> tuple[str, ...]:
    """Without the absent ones at the end."""
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return tuple(kept)
