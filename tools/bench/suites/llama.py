"""Decoders of Llama's architecture beside llama.cpp, at batch 1, with each step at a new length."""

import gc
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice, product
from math import prod
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import vkengine as vke
from tools.bench import artifacts, timing
from tools.bench.engines import OURS, llama_cpp
from tools.bench.isolation import run_isolated
from tools.bench.llama import gguf_file, onnx_files, sizes
from tools.bench.llama.sizes import DECODERS, Decoder
from tools.bench.options import Options
from tools.bench.outcome import (
    TOLERANCES,
    Failed,
    Measured,
    Outcome,
    Results,
    WrongOutputError,
    check,
)
from tools.bench.tables import Table, cell, error_cell, figure, speed_up

PEER = "llama.cpp"
STREAM, LOOP, EXPORTED = f"{OURS} LanguageModel", f"{OURS} Session", f"{OURS} Session, exported"
RESERVED, NEEDED = f"{OURS} memory", "weights and cache"
PROMPT, EMPTY, DEEP = "prompt", "empty context", "long context"
UNITS = {True: "matrix units", False: "no matrix units"}

_LIMIT_FACTOR = 3  # A cell loads gigabytes, and holds several timings.
_CHECKED_PROMPT, _CHECKED_STEPS = 40, 3
_Cells = dict[tuple[str, str], Measured]  # by task and column


class Lengths(NamedTuple):
    prompt: int = 512
    depth: int = 4096
    warm_up: int = 16
    timed: int = 64
    rehearsed: int = 256  # enough that no timed length is among the last, which are remembered


def _lengths(options: Options) -> Lengths:
    return (
        Lengths(prompt=24, depth=72, warm_up=4, timed=4, rehearsed=8)
        if options.small
        else Lengths()
    )


def _decoders(options: Options) -> list[Decoder]:
    return [
        DECODERS[name].small() if options.small else DECODERS[name] for name in options.decoders
    ]


def _folder(options: Options, decoder: Decoder) -> Path:
    return artifacts.cached(options, decoder.title, partial(onnx_files.write, decoder))


def _gguf(options: Options, decoder: Decoder) -> Path:
    return artifacts.cached(options, f"{decoder.title}.gguf", partial(gguf_file.write, decoder))


def _tokens(decoder: Decoder, count: int, seed: int) -> list[int]:
    return [int(x) for x in np.random.default_rng(seed).integers(decoder.vocabulary, size=count)]


class _Steps:
    """A decoder's session, of vkengine or of onnxruntime, with a cache of `dtype`."""

    def __init__(
        self, decoder: Decoder, run: Callable[..., Any], dtype: type, exported: bool = False
    ):
        self._decoder, self._run, self._dtype, self._exported = decoder, run, dtype, exported
        self._names = onnx_files.cache_names(decoder)

    def cache(self, length: int) -> list[Any]:
        rng, shape = np.random.default_rng(length), self._decoder.cache_shape(length)
        return [sizes.halves(rng, shape, 1).astype(self._dtype) for _ in self._names]

    def step(self, tokens: list[int], cache: list[Any]) -> tuple[Any, list[Any]]:
        cached, total = cache[0].shape[2], cache[0].shape[2] + len(tokens)
        feeds = {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, total), np.int64)}
        if self._exported:
            feeds["position_ids"] = np.arange(cached, total)[None]
        logits, *cache = self._run(None, feeds | dict(zip(self._names, cache, strict=True)))
        return logits, cache

    def greedy(self, tokens: list[int], cache: list[Any]) -> Iterator[int]:
        while True:
            logits, cache = self.step(tokens, cache)
            tokens = [int(logits.argmax())]
            yield tokens[0]

    def scores(self, depth: int, expected: NDArray[Any] | None = None) -> NDArray[Any]:
        """After a prompt, after steps that follow `expected`, and on a random cache of `depth`."""
        tokens, cache, rows = _tokens(self._decoder, _CHECKED_PROMPT, 0), self.cache(0), []
        for number in range(_CHECKED_STEPS):
            logits, cache = self.step(tokens, cache)
            rows.append(np.asarray(logits).ravel())
            tokens = [int((rows if expected is None else expected)[number].argmax())]
        return np.stack([*rows, np.asarray(self.step([1], self.cache(depth))[0]).ravel()])


def _expected(options: Options, decoder: Decoder) -> NDArray[Any]:
    def write(path: Path) -> None:
        import onnxruntime

        session = onnxruntime.InferenceSession(_folder(options, decoder) / onnx_files.REFERENCE)
        np.save(path, _Steps(decoder, session.run, np.float32).scores(_lengths(options).depth))

    scores: NDArray[Any] = np.load(artifacts.cached(options, f"{decoder.title}.npy", write))
    return scores


def measure(options: Options) -> Results:
    decoders = _decoders(options)
    files = [_expected, _gguf] if PEER in options.peers else [_expected]
    jobs = {(d.title, f.__name__): partial(f, options, d) for d in decoders[::-1] for f in files}
    artifacts.run_ahead(options, jobs)
    results: Results = defaultdict(dict)
    for (matrix_units, units), decoder in product(UNITS.items(), decoders):
        # `LanguageModel` comes first, while the process holds nothing else in the device's pool.
        methods = {STREAM: _stream, LOOP: _loop}
        methods |= {EXPORTED: partial(_loop, exported=True)} if matrix_units else {}
        methods |= {PEER: _peer} if PEER in options.peers else {}
        timings = {
            (decoder.title, units, column): partial(method, options, decoder, matrix_units)
            for column, method in methods.items()
        }
        for (*_, column), cells in run_isolated(timings, _LIMIT_FACTOR * options.limit).items():
            for (task, name), outcome in _or_failures(cells, column).items():
                results[f"{decoder.title}, {task}, {units}"][name] = outcome
    return results


def _or_failures(cells: _Cells | Failed, column: str) -> Mapping[tuple[str, str], Outcome]:
    return {(task, column): cells for task in (EMPTY, DEEP)} if isinstance(cells, Failed) else cells


def _device(matrix_units: bool) -> vke.Device:
    if not matrix_units:
        os.environ["VKENGINE_DISABLE"] = "coopmat"  # This process runs no other kind of job.
    return vke.default_device()


def _seconds_per_token(tokens: Iterator[int], lengths: Lengths) -> float:
    """The mean, once the first steps have read the prompt and made the pipelines."""
    list(islice(tokens, lengths.warm_up))
    start = perf_counter()
    count = len(list(islice(tokens, lengths.timed)))
    return (perf_counter() - start) / count


def _stream(options: Options, decoder: Decoder, matrix_units: bool) -> _Cells:
    device, lengths, folder = _device(matrix_units), _lengths(options), _folder(options, decoder)
    model = vke.LanguageModel(folder / onnx_files.BUILDER, precision="fp16")
    chosen = model.stream_ids(_tokens(decoder, _CHECKED_PROMPT, 0), _CHECKED_STEPS)
    for token, scores in zip(list(chosen), _expected(options, decoder), strict=False):
        if scores.max() - scores[token] > 4 * TOLERANCES["fp16"] * scores.std():
            raise WrongOutputError(f"token {token}, expected {scores.argmax()}")
        if token != scores.argmax():  # Rounding decided a near tie, and the texts part here.
            break
    seeds = iter(range(2, 2**31))  # A prompt that began like the last would reuse its cache.

    def first_token() -> None:
        list(model.stream_ids(_tokens(decoder, lengths.prompt, next(seeds)), 1))

    seconds = timing.blocking(first_token, options.seconds)
    cells = {(PROMPT, STREAM): Measured(seconds / lengths.prompt, 0)}
    list(model.stream_ids([1], lengths.rehearsed))
    count = lengths.warm_up + lengths.timed + 1
    for task, depth in ((EMPTY, 1), (DEEP, lengths.depth)):
        gc.collect()
        tokens = model.stream_ids(_tokens(decoder, depth, next(seeds)), count)
        cells[task, STREAM] = Measured(_seconds_per_token(tokens, lengths), 0)
    cache_bytes = 2 * decoder.layers * 2 * prod(decoder.cache_shape(lengths.depth + count))
    cells[DEEP, RESERVED] = Measured(device.stats().bytes_reserved, 0)
    cells[DEEP, NEEDED] = Measured(onnx_files.weight_bytes(folder) + cache_bytes, 0)
    return cells


def _loop(options: Options, decoder: Decoder, matrix_units: bool, exported: bool = False) -> _Cells:
    device, lengths = _device(matrix_units), _lengths(options)
    path = _folder(options, decoder) / (onnx_files.EXPORTED if exported else onnx_files.BUILDER)
    session = vke.Session(path, precision="fp16", device=device)
    steps = _Steps(decoder, partial(session.run, on_device=True), np.float16, exported)
    expected = _expected(options, decoder)
    pairs = zip(steps.scores(lengths.depth, expected), expected, strict=True)
    error = max(check(*pair, TOLERANCES["fp16"]) for pair in pairs)

    column, empty = EXPORTED if exported else LOOP, steps.cache(0)
    prompt = _tokens(decoder, lengths.prompt, 1)
    seconds = timing.blocking(lambda: next(steps.greedy(prompt, empty)), options.seconds)
    cells = {(PROMPT, column): Measured(seconds / lengths.prompt, error)}
    list(islice(steps.greedy([1], empty), lengths.rehearsed))
    for task, depth in ((EMPTY, 0), (DEEP, lengths.depth)):
        cache = empty
        while cache[0].shape[2] < depth:
            _, cache = steps.step(prompt, cache)
        gc.collect()
        tokens = steps.greedy([1], cache)
        seconds, report = _seconds_per_token(tokens, lengths), ""
        if options.profile:
            with vke.profile() as profile:
                next(tokens)
            report = str(profile)
        cells[task, column] = Measured(seconds, error, report)
    return cells


def _peer(options: Options, decoder: Decoder, matrix_units: bool) -> _Cells:
    prompt, depth, _, timed, _ = _lengths(options)
    times = llama_cpp.seconds_per_token(_gguf(options, decoder), prompt, timed, depth, matrix_units)
    return {
        (task, PEER): Measured(x, 0) for task, x in zip((PROMPT, EMPTY, DEEP), times, strict=True)
    }


def tables(options: Options, results: Results) -> list[Table]:
    lengths = _lengths(options)

    def rate(seconds: float) -> str:
        return figure(1 / seconds)

    def ours(row: dict[str, Any], column: str) -> str:
        ratio = speed_up(row.get(column), row.get(PEER))
        return cell(row.get(column), rate) + (f" ({ratio:.2f}x)" if ratio else "")

    def rows(tasks: dict[str, str], matrix_units: bool) -> list[dict[str, str]]:
        return [
            {
                "Model": decoder.title + suffix,
                PEER: cell(row.get(PEER), rate),
                "LanguageModel": ours(row, STREAM),
                "Session": ours(row, LOOP),
                "Session, exported": ours(row, EXPORTED),
                "Error": error_cell(row.get(LOOP)),
            }
            for task, suffix in tasks.items()
            for decoder in _decoders(options)
            if (row := results.get(f"{decoder.title}, {task}, {UNITS[matrix_units]}"))
        ]

    tasks = {EMPTY: "", DEEP: f", after {lengths.depth:,}", PROMPT: f", prompt of {lengths.prompt}"}
    note = (
        f"Tokens per second at batch 1: the mean of {lengths.timed} greedy steps, each at a new "
        f"length, after an untimed generation and {lengths.warm_up} untimed steps. "
        "`LanguageModel` is `stream_ids`; "
        "`Session` is a plain loop over `run(on_device=True)` that waits for each token. "
        '"Exported" has the same weights, with norms, rotary embedding, repeated key heads and the '
        "mask spelled out. Error is the distance from onnxruntime in float32, at worst, after a "
        f"prompt of {_CHECKED_PROMPT}, two more steps, and a step on a long random cache. "
        "`llama-bench` runs other random weights of the same sizes, chooses no tokens, and is not "
        "checked."
    )
    memory = [
        {
            "Model": decoder.title,
            "Weights and cache": cell(row.get(NEEDED), _mebibytes),
            OURS: cell(row.get(RESERVED), _mebibytes),
        }
        for decoder in _decoders(options)
        for row in [results[f"{decoder.title}, {DEEP}, {UNITS[True]}"]]
    ]
    held = "MiB in the device's pool while `LanguageModel` decodes at the long context."
    return [
        Table("Decoding beside llama.cpp", note, rows(tasks, True)),
        Table("Decoding without matrix units", "The same, in both engines.", rows(tasks, False)),
        Table("Memory while decoding", held, memory),
    ]


def _mebibytes(nbytes: float) -> str:
    return figure(nbytes / 2**20)
