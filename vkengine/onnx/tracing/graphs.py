"""A model as the importer leaves it: checked, in running order, and free of protobuf."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from vkengine.onnx.tracing.values import HostTensor, OnnxValue
from vkengine.onnx.types import ValueInfo

if TYPE_CHECKING:
    from vkengine.onnx.tracing.signatures import InputForm, Signature


class ConverterCall(NamedTuple):
    """A converter, ready for one node."""

    signature: "Signature"
    forms: list["InputForm"]
    keywords: dict[str, Any]

    @property
    def subgraphs(self) -> list["OnnxGraph"]:
        return [value for value in self.keywords.values() if isinstance(value, OnnxGraph)]


class OnnxNode(NamedTuple):
    name: str
    operator: str
    inputs: tuple[str, ...]  # an absent one is ""
    outputs: tuple[str, ...]
    # A converter, a function's body, or what gives that body once the inputs are known.
    action: "ConverterCall | OnnxGraph | Callable[[Sequence[OnnxValue]], OnnxGraph]"
    on_host: ConverterCall | None
    captures: tuple[str, ...]  # what its subgraphs read from around them

    @property
    def reads(self) -> list[str]:
        return [name for name in (*self.inputs, *self.captures) if name]

    def __str__(self) -> str:
        return describe(self.operator, self.name)


def describe(operator: str, name: str, detail: str = "") -> str:
    """A node for messages, with any control characters from the file made harmless."""
    return f"{repr(operator)[1:-1]:.80} (node {name!r:.200}{detail})"


@dataclass(frozen=True, eq=False, repr=False)
class OnnxGraph:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    constants: dict[str, HostTensor]
    nodes: list[OnnxNode]
    captures: tuple[str, ...]  # what it reads from the graphs around it
    declared: Sequence[ValueInfo] = ()  # what the file says of its outputs

    @cached_property
    def size(self) -> int:
        """Its nodes, with those of its subgraphs and local functions."""
        actions = [node.action for node in self.nodes]
        inner = [
            x for action in actions if isinstance(action, ConverterCall) for x in action.subgraphs
        ]
        return len(actions) + sum(x.size for x in [*actions, *inner] if isinstance(x, OnnxGraph))


class Subgraph(NamedTuple):
    """A graph attribute as its converter sees it: with the outer values that it reads."""

    graph: OnnxGraph
    captured: dict[str, OnnxValue]
