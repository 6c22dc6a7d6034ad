"""A decoder as three ONNX graphs over one file of weights. Each scores only its last position."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from tools.bench.llama import sizes
from tools.bench.llama.sizes import Decoder

BUILDER = "builder.onnx"  # with the operators that onnxruntime's model builder uses
EXPORTED = "exported.onnx"  # with everything spelled out, as optimum and PyTorch export it
REFERENCE = "reference.onnx"  # the builder's form in float32

_DATA = "weights.data"
_PAGE = 4096
_MICROSOFT = "com.microsoft"
_END = 2**62


def cache_names(decoder: Decoder, prefix: str = "past_key_values") -> list[str]:
    return [f"{prefix}.{n}.{part}" for n in range(decoder.layers) for part in ("key", "value")]


def write(decoder: Decoder, folder: Path) -> None:
    folder.mkdir()
    with (folder / _DATA).open("wb") as data:
        weights = _write_weights(decoder, data)
    onnx.save(_BuilderGraph(decoder, weights, np.float16).model(), folder / BUILDER)
    onnx.save(_BuilderGraph(decoder, weights, np.float32).model(), folder / REFERENCE)
    onnx.save(_ExportedGraph(decoder, weights, np.float16).model(), folder / EXPORTED)


def weight_bytes(folder: Path) -> int:
    return (folder / _DATA).stat().st_size


def _write_weights(decoder: Decoder, data: BinaryIO) -> dict[str, TensorProto]:
    rng, weights = np.random.default_rng(0), {}

    def add(name: str, array: NDArray[Any]) -> None:
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=name, dims=array.shape, data_type=kind, data_location="EXTERNAL")
        for key, value in {
            "location": _DATA,
            "offset": data.tell(),
            "length": array.nbytes,
        }.items():
            tensor.external_data.add(key=key, value=str(value))
        data.write(array.data)
        data.write(bytes(-array.nbytes % _PAGE))
        weights[name] = tensor

    def add_matrix(name: str, inputs: int, outputs: int) -> None:
        if not decoder.quantized:
            add(name, sizes.halves(rng, (inputs, outputs), inputs**-0.5))
            return
        blocks = inputs // sizes.BLOCK
        add(name, sizes.code_pairs(rng, (outputs, blocks, sizes.BLOCK // 2)))
        scales = sizes.block_scale(inputs) * rng.uniform(0.8, 1.2, blocks + 1)
        add(f"{name}.scales", np.resize(scales.astype(np.float16), outputs * blocks))

    def add_gain(name: str) -> None:
        add(name, rng.uniform(0.8, 1.2, decoder.width).astype(np.float16))

    add("embedding", sizes.halves(rng, (decoder.vocabulary, decoder.width), 1))
    add_matrix("output", decoder.width, decoder.vocabulary)
    for number in range(2 * decoder.layers + 1):
        add_gain(f"gain.{number}")
    for layer in range(decoder.layers):
        for name, shape in decoder.matrices().items():
            add_matrix(f"{layer}.{name}", *shape)
    return weights


class _Graph:
    """Methods take and return the names of values."""

    def __init__(self, decoder: Decoder, weights: dict[str, TensorProto], dtype: type) -> None:
        self.decoder, self._weights, self.dtype = decoder, weights, dtype
        self.kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.frequencies = sizes.ROTARY_BASE ** -(np.arange(0, decoder.head, 2) / decoder.head)
        self._nodes: list[onnx.NodeProto] = []
        self.inputs = {"input_ids": ["batch", "new"], "attention_mask": ["batch", "total"]}

    def add_and_normalise(self, x: str, skip: str | None, gain: str) -> tuple[str, str]:
        """The normalised sum, and the sum."""
        raise NotImplementedError

    def attend(self, layer: int, query: str, key: str, value: str) -> str:
        raise NotImplementedError

    def model(self) -> onnx.ModelProto:
        decoder = self.decoder
        x, skip = self.op("Gather", self.weight("embedding"), "input_ids"), None
        for layer in range(decoder.layers):
            x, skip = self.add_and_normalise(x, skip, self.weight(f"gain.{2 * layer}"))
            heads = [self.linear(x, layer, f"attn_{part}") for part in "qkv"]
            x = self.linear(self.attend(layer, *heads), layer, "attn_output")
            x, skip = self.add_and_normalise(x, skip, self.weight(f"gain.{2 * layer + 1}"))
            gate, up = self.linear(x, layer, "ffn_gate"), self.linear(x, layer, "ffn_up")
            opened = self.op("Mul", gate, self.op("Sigmoid", gate))
            x = self.linear(self.op("Mul", opened, up), layer, "ffn_down")
        x, _ = self.add_and_normalise(x, skip, self.weight(f"gain.{2 * decoder.layers}"))
        last = self.op("Slice", x, [-1], [_END], [1])
        self.product(last, "output", decoder.width, decoder.vocabulary, outputs=["logits"])

        describe = helper.make_tensor_value_info
        inputs = [describe(name, TensorProto.INT64, shape) for name, shape in self.inputs.items()]
        outputs = [describe("logits", self.kind, ["batch", 1, decoder.vocabulary])]
        for past, present in zip(
            cache_names(decoder), cache_names(decoder, "present"), strict=True
        ):
            inputs += [
                describe(past, self.kind, ["batch", decoder.key_heads, "past", decoder.head])
            ]
            outputs += [
                describe(present, self.kind, ["batch", decoder.key_heads, "total", decoder.head])
            ]
        graph = helper.make_graph(self._nodes, "llama", inputs, outputs, [*self._weights.values()])
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def op(
        self, kind: str, *inputs: Any, outputs: list[str] | None = None, **attributes: Any
    ) -> str:
        """A node's first output. Inputs that are not names become constants."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        outputs = outputs or [self.new_name()]
        self._nodes.append(helper.make_node(kind, names, outputs, outputs[0], **attributes))
        return outputs[0]

    def new_name(self) -> str:
        return f"value{len(self._nodes)}"

    def weight(self, name: str) -> str:
        return name if self.dtype is np.float16 else self.op("Cast", name, to=self.kind)

    def linear(self, x: str, layer: int, name: str) -> str:
        return self.product(x, f"{layer}.{name}", *self.decoder.matrices()[name])

    def product(self, x: str, name: str, depth: int, columns: int, **options: Any) -> str:
        if not self.decoder.quantized:
            return self.op("MatMul", x, self.weight(name), **options)
        options |= {"K": depth, "N": columns, "bits": 4, "block_size": sizes.BLOCK}
        scales = self.weight(f"{name}.scales")
        return self.op("MatMulNBits", x, name, scales, domain=_MICROSOFT, **options)

    def size(self, x: str, axis: int) -> str:
        return self.op("Gather", self.op("Shape", x), axis)

    def _constant(self, value: Any) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(value)))


class _BuilderGraph(_Graph):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        lengths = self.op("ReduceSum", "attention_mask", [1], keepdims=0)
        counts = self.op("Sub", lengths, [1]), self.size("attention_mask", 1)
        angles = np.outer(np.arange(sizes.CONTEXT), self.frequencies)
        self._shared = [self.op("Cast", count, to=TensorProto.INT32) for count in counts]
        self._shared += [self._constant(f(angles).astype(self.dtype)) for f in (np.cos, np.sin)]

    def add_and_normalise(self, x: str, skip: str | None, gain: str) -> tuple[str, str]:
        if skip is None:
            return self.op("SimplifiedLayerNormalization", x, gain, epsilon=sizes.EPSILON), x
        outputs = [self.new_name(), "", "", total := f"{self.new_name()}.sum"]
        options: dict[str, Any] = {"domain": _MICROSOFT, "epsilon": sizes.EPSILON}
        return self.op(
            "SkipSimplifiedLayerNormalization", x, skip, gain, outputs=outputs, **options
        ), total

    def attend(self, layer: int, query: str, key: str, value: str) -> str:
        return self.op(
            "GroupQueryAttention",
            *(query, key, value, f"past_key_values.{layer}.key", f"past_key_values.{layer}.value"),
            *self._shared,
            outputs=[self.new_name(), f"present.{layer}.key", f"present.{layer}.value"],
            domain=_MICROSOFT,
            num_heads=self.decoder.heads,
            kv_num_heads=self.decoder.key_heads,
            do_rotary=1,
        )


class _ExportedGraph(_Graph):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        op = self.op
        self.inputs["position_ids"] = ["batch", "new"]
        places = op("Cast", op("Unsqueeze", "position_ids", [1]), to=TensorProto.FLOAT)
        angles = op("MatMul", self.frequencies.astype(np.float32)[None, :, None], places)
        angles = op("Transpose", angles, perm=[0, 2, 1])
        angles = op("Concat", angles, angles, axis=-1)
        self._cos, self._sin = (
            op("Unsqueeze", op("Cast", op(f, angles), to=self.kind), [1]) for f in ("Cos", "Sin")
        )
        total, cached = self.size("attention_mask", 1), self.size("past_key_values.0.key", 2)
        queries = op("Unsqueeze", op("Range", cached, total, 1), [1])
        unpadded = op("Cast", op("Unsqueeze", "attention_mask", [1, 2]), to=TensorProto.BOOL)
        visible = op("And", op("LessOrEqual", op("Range", 0, total, 1), queries), unpadded)
        self._mask = op("Where", visible, self.dtype(0), np.finfo(self.dtype).min)

    def add_and_normalise(self, x: str, skip: str | None, gain: str) -> tuple[str, str]:
        op = self.op
        total = x if skip is None else op("Add", skip, x)
        wide = op("Cast", total, to=TensorProto.FLOAT)
        variance = op("ReduceMean", op("Pow", wide, np.float32(2)), [-1])
        factor = op(
            "Div", np.float32(1), op("Sqrt", op("Add", variance, np.float32(sizes.EPSILON)))
        )
        return op("Mul", gain, op("Cast", op("Mul", wide, factor), to=self.kind)), total

    def attend(self, layer: int, query: str, key: str, value: str) -> str:
        op, decoder = self.op, self.decoder
        query, key, value = (
            op("Transpose", op("Reshape", x, [0, 0, -1, decoder.head]), perm=[0, 2, 1, 3])
            for x in (query, key, value)
        )
        key, value = (
            op(
                "Concat",
                f"past_key_values.{layer}.{part}",
                x,
                axis=-2,
                outputs=[f"present.{layer}.{part}"],
            )
            for part, x in (("key", self._rotated(key)), ("value", value))
        )
        mask = op("Slice", self._mask, [0], op("Unsqueeze", self.size(key, 2), [0]), [3])
        factor = self.dtype(decoder.head**-0.25)
        transposed = op("Transpose", self._repeated(key), perm=[0, 1, 3, 2])
        scores = op(
            "MatMul", op("Mul", self._rotated(query), factor), op("Mul", transposed, factor)
        )
        y = op("MatMul", op("Softmax", op("Add", scores, mask)), self._repeated(value))
        return op("Reshape", op("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, -1])

    def _rotated(self, x: str) -> str:
        op, half = self.op, self.decoder.head // 2
        first, second = op("Slice", x, [0], [half], [3]), op("Slice", x, [half], [_END], [3])
        swapped = op("Concat", op("Neg", second), first, axis=-1)
        return op("Add", op("Mul", x, self._cos), op("Mul", swapped, self._sin))

    def _repeated(self, x: str) -> str:
        op, decoder = self.op, self.decoder
        repeats = decoder.heads // decoder.key_heads
        wide = op("Expand", op("Unsqueeze", x, [2]), [1, 1, repeats, 1, 1])
        return op("Reshape", wide, [0, decoder.heads, -1, decoder.head])
