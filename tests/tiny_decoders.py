"""One tiny random transformer, saved in each layout that exporters use, and written in NumPy."""

import itertools
import json

import numpy as np
import onnx
from onnx import helper, numpy_helper
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from support import softmax

HEADS, DEPTH, LAYERS, CONTEXT = 2, 8, 2, 48
WIDTH = HEADS * DEPTH
BEGIN, END, VOCABULARY = 256, 257, 259
TEMPLATE = (
    "{% for m in messages %}{{ bos_token + m.role[0] + m.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}{{ bos_token }}a{% endif %}"
)
_FLOAT, _INT64, _BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL
_PARTS = [(layer, part) for layer in range(LAYERS) for part in ("key", "value")]
_names = (f"v{number}" for number in itertools.count())


def random_weights(seed=0):
    rng = np.random.default_rng(seed)
    shapes = {"tokens": (VOCABULARY, WIDTH), "places": (CONTEXT, WIDTH), "bias": (VOCABULARY,)}
    weights = {name: rng.standard_normal(shape) for name, shape in shapes.items()}
    weights["head"] = rng.standard_normal((WIDTH, VOCABULARY))
    for name in itertools.product(range(LAYERS), ("self", "cross"), ("query", "key", "value")):
        weights[name] = rng.standard_normal((WIDTH, WIDTH)) / WIDTH**0.5
    weights["bias"][BEGIN:] = -100  # Tests that want a stop token name one in the configuration.
    return {name: x.astype(np.float32) for name, x in weights.items()}


def scores(weights, ids, source=None):
    """The logits after `ids`, from one pass without a cache."""

    def attention(layer, kind, x, memory, mask):
        query, key, value = (
            (y @ weights[layer, kind, part]).reshape(-1, HEADS, DEPTH).swapaxes(0, 1)
            for y, part in [(x, "query"), (memory, "key"), (memory, "value")]
        )
        mixed = softmax(query @ key.mT / DEPTH**0.5 + mask) @ value
        return mixed.swapaxes(0, 1).reshape(x.shape)

    x = weights["tokens"][ids] + weights["places"][: len(ids)]
    for layer in range(LAYERS):
        x = x + attention(layer, "self", x, x, np.triu(np.full((len(ids),) * 2, -np.inf), 1))
        if source is not None:
            x = x + attention(layer, "cross", x, np.tanh(weights["tokens"][source]), 0)
    return x[-1] @ weights["head"] + weights["bias"]


def greedy(weights, prompt, count, has_encoder=False):
    ids, source = ([BEGIN], prompt) if has_encoder else (list(prompt), None)
    for _ in range(count):
        ids.append(int(scores(weights, ids, source).argmax()))
    return ids[-count:]


class Graph:
    """`graph.Add(a, b)` adds a node and returns its output's name. Arrays become constants."""

    def __init__(self, constants=None):
        self.nodes, self.inputs, self.outputs = [], {}, []
        self.constants = [] if constants is None else constants

    def __getattr__(self, operator):
        def add(*sources, results=1, **attributes):
            names = [next(_names) for _ in range(results)]
            sources = [x if isinstance(x, str) else self.constant(x) for x in sources]
            self.nodes.append(helper.make_node(operator, sources, names, **attributes))
            return names[0] if results == 1 else names

        return add

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), next(_names)))
        return self.constants[-1].name

    def input(self, name, shape, dtype=_FLOAT):
        self.inputs[name] = helper.make_tensor_value_info(name, dtype, shape)
        return name

    def output(self, name, value, shape=None):
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, _FLOAT, shape))

    def as_branch(self):
        return helper.make_graph(self.nodes, "branch", [], self.outputs)

    def save(self, path):
        inputs = self.inputs.values()
        graph = helper.make_graph(self.nodes, "model", inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


def _heads(g, x):
    return g.Transpose(g.Reshape(x, [0, 0, HEADS, DEPTH]), perm=[0, 2, 1, 3])


def _attention(g, query, key, value, mask):
    logits = g.MatMul(_heads(g, query), g.Transpose(key, perm=[0, 1, 3, 2]))
    logits = g.Mul(logits, np.float32(DEPTH**-0.5))
    mixed = g.MatMul(g.Softmax(g.Add(logits, mask) if mask else logits), value)
    return g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])


def _step(g, weights, past=True, causal=True, cross=None, fused=False, embedded=False):
    """Adds a decoder, and returns its outputs by name. `cross` is "computed" or "cached"."""
    if embedded:
        x = g.input("inputs_embeds", ["batch", "sequence", WIDTH])
    else:
        x = g.Gather(weights["tokens"], g.input("input_ids", ["batch", "sequence"], _INT64))
    places = g.input("position_ids", ["batch", "sequence"], _INT64)
    mask = g.input("attention_mask", ["batch", "total"], _INT64)
    x, total = g.Add(x, g.Gather(weights["places"], places)), g.Gather(g.Shape(mask), 1)
    visible = g.Unsqueeze(g.Cast(mask, to=_BOOL), [1, 2])
    if causal:
        visible = g.And(visible, g.LessOrEqual(g.Range(0, total, 1), g.Unsqueeze(places, [1, 3])))
    bias, outputs = g.Where(visible, np.float32(0), np.float32(-1e9)), {}
    for layer in range(LAYERS):
        query, *new = (g.MatMul(x, weights[layer, "self", p]) for p in ("query", "key", "value"))
        names = [f"{layer}{'.decoder' * bool(cross)}.{part}" for part in ("key", "value")]
        shape = ["batch", HEADS, "past_sequence_length", "kv_cache_dim" if fused else DEPTH]
        old = [g.input(f"past_key_values.{name}", shape) for name in names if past]
        if fused:
            last = g.Cast(g.Sub(g.ReduceSum(mask, [1], keepdims=0), 1), to=onnx.TensorProto.INT32)
            mixed, *kept = g.GroupQueryAttention(
                query, *new, *old, last, g.Cast(total, to=onnx.TensorProto.INT32),
                results=3, domain="com.microsoft", num_heads=HEADS, kv_num_heads=HEADS,
            )  # fmt: skip
        else:
            kept = [_heads(g, part) for part in new]
            kept = [g.Concat(*pair, axis=2) for pair in zip(old, kept, strict=False)] or kept
            mixed = _attention(g, query, *kept, bias)
        outputs |= {f"present.{name}": value for name, value in zip(names, kept, strict=True)}
        x = g.Add(x, mixed)
        if cross:
            x = g.Add(x, _cross_attention(g, weights, layer, x, cross, outputs))
    return {"logits": g.Add(g.MatMul(x, weights["head"]), weights["bias"]), **outputs}


def _cross_attention(g, weights, layer, x, cross, outputs):
    memory = []
    for part in ("key", "value"):
        name = f"{layer}.encoder.{part}"
        if cross == "cached":
            memory.append(g.input(f"past_key_values.{name}", ["batch", HEADS, "source", DEPTH]))
        else:
            states = g.input("encoder_hidden_states", ["batch", "source", WIDTH])
            memory.append(_heads(g, g.MatMul(states, weights[layer, "cross", part])))
            outputs[f"present.{name}"] = memory[-1]
    mask = g.Cast(g.input("encoder_attention_mask", ["batch", "source"], _INT64), to=_FLOAT)
    query = g.MatMul(x, weights[layer, "cross", "query"])
    return _attention(g, query, *memory, g.Unsqueeze(g.Log(mask), [1, 2]))


def _save_step(path, weights, **options):
    g = Graph()
    for name, value in _step(g, weights, **options).items():
        g.output(name, value, ["batch", "sequence", VOCABULARY] if name == "logits" else None)
    g.save(path)


def _forms(has_encoder):
    """As from optimum, the second form has no causal mask: it is right for one token only."""
    first = {"past": False, "cross": "computed" if has_encoder else None}
    return first, {"causal": False, "cross": "cached" if has_encoder else None}


def _save_merged(path, weights, has_encoder):
    g, names, branches = Graph(), [], []
    for options in _forms(has_encoder):
        branch = Graph(g.constants)
        values = _step(branch, weights, **options)
        names = names or list(values)
        for name in names:
            empty = np.zeros((0, HEADS, 1, DEPTH), np.float32)
            branch.output(next(_names), values.get(name) or branch.Identity(empty))
        g.inputs |= branch.inputs
        branches.append(branch.as_branch())
    condition = g.input("use_cache_branch", [1], _BOOL)
    results = g.If(condition, results=len(names), else_branch=branches[0], then_branch=branches[1])
    for name, value in zip(names, results, strict=True):
        g.output(name, value)
    g.save(path)


def _save_encoder(path, weights, with_cross=False):
    g = Graph()
    x = g.Tanh(g.Gather(weights["tokens"], g.input("input_ids", ["batch", "source"], _INT64)))
    g.input("attention_mask", ["batch", "source"], _INT64)
    g.output("last_hidden_state", x)
    for layer, part in _PARTS if with_cross else ():
        projected = g.MatMul(x, weights[layer, "cross", part])
        g.output(f"present.{layer}.encoder.{part}", _heads(g, projected))
    g.save(path)


LAYOUTS = (
    "optimum", "separate", "merged", "embedded", "genai",
    "encoder, separate", "encoder, merged", "encoder, genai",
)  # fmt: skip


def save(folder, weights, layout="optimum", suffix="", **config):
    """Write a model with its configuration and tokenizer, and return the folder."""
    has_encoder, kind = layout.startswith("encoder"), layout.rpartition(" ")[2]
    graphs = folder / "onnx" if kind in ("merged", "embedded") else folder
    config = {"max_position_embeddings": CONTEXT, "decoder_start_token_id": BEGIN, **config}
    if has_encoder:
        _save_encoder(graphs / f"encoder_model{suffix}.onnx", weights, with_cross=kind == "genai")
    if kind == "optimum":
        _save_step(graphs / f"model{suffix}.onnx", weights)
    elif kind == "separate":
        first, later = _forms(has_encoder)
        _save_step(graphs / f"decoder_model{suffix}.onnx", weights, **first)
        _save_step(graphs / f"decoder_with_past_model{suffix}.onnx", weights, **later)
    elif kind == "merged":
        _save_merged(graphs / f"decoder_model_merged{suffix}.onnx", weights, has_encoder)
    elif kind == "embedded":
        _save_step(graphs / f"decoder_model_merged{suffix}.onnx", weights, embedded=True)
        g = Graph()
        ids = g.input("input_ids", ["batch", "sequence"], _INT64)
        g.output("inputs_embeds", g.Gather(weights["tokens"], ids))
        g.save(graphs / f"embed_tokens{suffix}.onnx")
    else:
        _save_step(graphs / "net.onnx", weights, fused=True, cross=has_encoder and "cached")
        parts = {"decoder": {"filename": "net.onnx", "head_size": DEPTH}}
        parts |= {"encoder": {"filename": "encoder_model.onnx"}} if has_encoder else {}
        write_json(folder / "genai_config.json", model=config | parts)
    if kind != "genai":
        write_json(folder / "config.json", **config)
    save_tokenizer(folder, ["<begin>", "<end>", "<pad>"])
    named = {"bos_token": "<begin>", "eos_token": {"content": "<end>"}}
    write_json(folder / "tokenizer_config.json", chat_template=TEMPLATE, **named)
    return folder


def write_json(path, **contents):
    path.write_text(json.dumps(contents))


def save_tokenizer(folder, special):
    """Each byte is the token of its own number, and the special tokens follow."""
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    stand_ins = iter(sorted(x for x in alphabet if ord(x) > 255))
    symbols = [chr(byte) if chr(byte) in alphabet else next(stand_ins) for byte in range(256)]
    tokenizer = Tokenizer(models.BPE({symbol: byte for byte, symbol in enumerate(symbols)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(special)
    tokenizer.save(str(folder / "tokenizer.json"))


def scripted(text, start):
    """Weights with which a prompt of `start` tokens is followed by `text`, and then by END."""
    tokens = [*text.encode(), END]
    assert len(tokens) <= WIDTH
    weights = {name: np.zeros_like(x) for name, x in random_weights().items()}
    for step, token in enumerate(tokens):
        weights["places"][start - 1 + step, step] = weights["head"][step, token] = 1
    return weights
