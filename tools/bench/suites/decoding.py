"""Greedy text generation at batch 1, with the keys and values of earlier tokens on the device."""

import gc
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import DynamicCache

import vkengine as vke
from examples import gpt2
from tools.bench import artifacts, decoder, timing
from tools.bench.engines import OURS, PEER_SLACK
from tools.bench.isolation import run_isolated
from tools.bench.models import Model
from tools.bench.options import Options
from tools.bench.outcome import TOLERANCES, Failed, Measured, Results, check
from tools.bench.tables import Table, cell, error_cell, figure, rival_cell

PROMPT = [464, 266, 517, 546, 877, 416, 262, 318]
NEW_TOKENS = 64
# This loads each engine's kernels, and ends before the cache is as long as the real prompt.
WARM_UP_PROMPT, WARM_UP_TOKENS = PROMPT[:3], 4
FIRST, REPEATED = "ONNX, growing cache, first generation", "ONNX, growing cache, repeated"
FIXED = "vke.compile, fixed-length cache, repeated"


class Generator(NamedTuple):
    """`step` takes new tokens and a cache, and returns the next token's scores and a cache."""

    empty_cache: Callable[[], Any]
    step: Callable[[list[int], Any], tuple[Any, Any]]
    read: Callable[[Any], NDArray[Any]] = np.asarray

    def generate(self, prompt: list[int], count: int) -> tuple[list[int], list[Any]]:
        """The most likely tokens, and the scores that each was chosen from."""
        tokens: list[int] = []
        scores, cache = [], self.empty_cache()
        for _ in range(count):
            logits, cache = self.step(tokens[-1:] or prompt, cache)
            tokens.append(int(logits.argmax()))
            scores.append(logits)
        return tokens, scores


def _onnx_file(options: Options, model: Model) -> Path:
    return artifacts.cached(options, f"{model.name}.onnx", partial(decoder.export, model))


def _from_onnx(options: Options, model: Model) -> Generator:
    session = vke.Session(_onnx_file(options, model), precision="fp16")
    empty = {name: vke.zeros(shape) for name, shape in decoder.past_shapes(model, 0).items()}

    def step(tokens: list[int], past: dict[str, vke.Array]) -> tuple[vke.Array, Any]:
        feeds = {"input_ids": np.array([tokens]), **past}
        logits, *present = session.run(None, feeds, on_device=True)
        return logits, dict(zip(past, present, strict=True))

    return Generator(lambda: empty, step)


class _Example(gpt2.GPT2):
    """The example's network, with the weights of `model` in place of downloaded ones."""

    def __init__(self, model: Model) -> None:
        network = decoder.build(model).transformer
        config = network.config
        self.layers, self.heads, self.width = config.n_layer, config.n_head, config.n_embd
        self.epsilon = config.layer_norm_epsilon
        self.weights = {name: vke.asarray(x.numpy()) for name, x in network.state_dict().items()}


def _with_fixed_cache(options: Options, model: Model) -> Generator:
    network = _Example(model)
    compiled = vke.compile(network.logits, precision="fp16")

    def step(tokens: list[int], state: tuple[gpt2.Cache, int]) -> tuple[vke.Array, Any]:
        cache, start = state
        end = start + len(tokens)
        return compiled(np.array(tokens), np.arange(start, end), cache), (cache, end)

    return Generator(lambda: (network.empty_cache(len(PROMPT) + NEW_TOKENS), 0), step)


def _pytorch(options: Options, model: Model) -> Generator:
    network = decoder.build(model).to("cuda", torch.float16)

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def step(tokens: list[int], cache: DynamicCache) -> tuple[torch.Tensor, DynamicCache]:
        ids = torch.tensor([tokens], device=network.device)
        return network(ids, cache, use_cache=True, logits_to_keep=1).logits[0, 0], cache

    return Generator(DynamicCache, step, read=lambda logits: logits.cpu().numpy())


Start = Callable[[Options, Model], Generator]
# Each engine's way to generate, and the rows that show its first and its repeated time.
METHODS: dict[tuple[str, str], tuple[Start, dict[str, str]]] = {
    ("growing cache", OURS): (_from_onnx, {FIRST: "first", REPEATED: "repeated"}),
    ("fixed cache", OURS): (_with_fixed_cache, {FIXED: "repeated"}),
    ("growing cache", "torch"): (
        _pytorch,
        {FIRST: "first", REPEATED: "repeated", FIXED: "repeated"},
    ),
}


def _model(options: Options) -> Model:
    return decoder.DISTILGPT2.small() if options.small else decoder.DISTILGPT2


def measure(options: Options) -> Results:
    artifacts.prepare(options, [(_onnx_file, _model(options))])
    results: Results = defaultdict(dict)
    for (name, engine), (start, rows) in METHODS.items():
        if engine in {OURS, *options.peers}:
            job = {(name, engine): partial(_measure, options, start, engine)}
            (times,) = run_isolated(job, options.limit).values()
            for row, which in rows.items():
                results[row][engine] = times if isinstance(times, Failed) else times[which]
    return results


def _measure(options: Options, start: Start, engine: str) -> dict[str, Measured]:
    """Seconds per token, for the first generation and for later ones."""
    generator = start(options, _model(options))
    generate = partial(generator.generate, PROMPT, NEW_TOKENS)
    generator.generate(WARM_UP_PROMPT, WARM_UP_TOKENS)
    gc.collect()  # Otherwise one pass over all that was imported may fall into the timing.
    began = perf_counter()
    first = generate()
    first_seconds = perf_counter() - began
    repeated_seconds = timing.blocking(generate, options.seconds)

    network = decoder.build(_model(options))
    tolerance = TOLERANCES["fp16"] * (1 if engine == OURS else PEER_SLACK)

    def checked(seconds: float, tokens: list[int], scores: list[Any]) -> Measured:
        # Rounding may decide a near tie, so the reference follows the engine's own tokens.
        expected = decoder.reference_logits(network, PROMPT + tokens[:-1])[-NEW_TOKENS:]
        steps = zip(map(generator.read, scores), expected, strict=True)
        return Measured(seconds / NEW_TOKENS, max(check(*pair, tolerance) for pair in steps))

    return {
        "first": checked(first_seconds, *first),
        "repeated": checked(repeated_seconds, *generate()),
    }


def tables(options: Options, results: Results) -> list[Table]:
    def rate(seconds: float) -> str:
        return figure(1 / seconds)

    rows = [
        {
            "How vkengine runs it": name,
            OURS: cell(row[OURS], rate),
            "Error": error_cell(row[OURS]),
            "PyTorch eager": rival_cell(row[OURS], row.get("torch"), rate),
        }
        for name, row in results.items()
    ]
    note = (
        f"Tokens per second in fp16: {NEW_TOKENS} greedy tokens after a prompt of {len(PROMPT)}, "
        "whose time is included. The cache stays on the device and the host reads each token. A "
        f"warm-up of {WARM_UP_TOKENS} tokens comes first, so in the first generation the model is "
        "loaded but every step has a new shape. PyTorch's cache grows in all rows. The last row is "
        "the network of `examples/gpt2.py`. Error is that of the worst step."
    )
    return [Table(f"{_model(options).title} decoding, batch 1", note, rows)]
