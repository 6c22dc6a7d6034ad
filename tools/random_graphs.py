"""Random array programs, which must give NumPy's results both eagerly and compiled.

A program is lines of Python, so that a failure can be pasted into a test. A random line is kept if
NumPy runs it at each of several input shapes, and if noise well above rounding error, added to
every result, changes nothing by much. How far the noise moves a result is also its tolerance.

Data is of three kinds. "plain" is normally distributed. "scaled" multiplies each input and weight
by its own factor from 1e-6 to 1e6, and always runs in fp16. "special" has NaN, infinities, signed
zeros, rows that are fully masked, and more empty axes.
"""

import contextlib
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

import vkengine as vke
from vkengine.core.errors import HalfRangeError
from vkengine.core.layout import Shape

# {a}, {b} and {c} are earlier values, {i} is an axis, {k} a number, and {s} a slice. The weights
# {matrix} and {kernel} fit {a}; {bias} fits their results, and {row} the last axis of {a}.
ELEMENTWISE = [
    "{a} + {b}", "{a} - {b}", "{a} * {b}", "{a} * {k}", "{k} - {a}", "{a} + {row}", "{a} * {a}",
    "{a} / (xp.abs({b}) + 1)", "xp.maximum({a}, {b})", "xp.tanh({a})", "xp.exp(-xp.abs({a}))",
    "nn.relu({a})", "nn.silu({a})", "xp.clip({a}, -1, 0.5)", "xp.sqrt({a} * {a} + 1)",
    "{a} / ({b}.shape[{i}] + 1)", "xp.zeros_like({a}) + {k}", "{a} + xp.ones({b}.shape, dtype=f32)",
    "{a} + xp.arange({a}.shape[-1], dtype=f32) / 8",
]  # fmt: skip
JUMPS = [
    "xp.where({a} > {b}, {a}, {c})", "xp.where({a} < {k}, 0, {b})", "xp.floor({a})",
    "(({a} > 0) & ({b} < 1)).astype(f32)", "(({a} * 4).astype(xp.int32) % 3).astype(f32)",
    "xp.argmax({a}, axis={i}).astype(f32)", "{a}.astype(xp.float16).astype(f32)", "{a}[{a} > 0]",
]  # fmt: skip
VIEWS = [
    "xp.swapaxes({a}, {i}, -1)", "xp.moveaxis({a}, 0, {i})", "{a}[{s}]", "{a}[..., {s}]",
    "{a}[:, {s}]", "{a}[-1, ...]", "{a}[..., 0]", "xp.expand_dims({a}, axis={i})",
    "xp.broadcast_to({a}, {b}.shape)", "xp.broadcast_to({a}, (2, *{a}.shape))",
    "xp.flip({a}, axis={i})", "x0.reshape(-1)", "x1.reshape(x1.shape[0], -1)",
]  # fmt: skip
MOVES = [
    "{a}.copy()", "xp.reshape({a}, (-1, {a}.shape[-1]), copy=True)",
    "xp.reshape({a}, (*{a}.shape[:-1], 2, -1), copy=True)", "xp.reshape({a}, {b}.shape, copy=True)",
    "xp.concat([{a}, {b}], axis={i})", "xp.stack([{a}, {b}], axis={i})", "xp.pad({a}, 1)",
    "xp.roll({a}, 2, axis={i})", "xp.take({a}, xp.asarray([0, -1, 0]), axis={i})",
    "xp.tril({a}.mT)",
]  # fmt: skip
REDUCTIONS = [
    "xp.sum({a}, axis={i})", "xp.mean({a}, axis={i}, keepdims=True)", "xp.max({a}, axis={i})",
    "xp.min({a}, axis=(0, -1), keepdims=True)", "xp.mean({a})", "xp.var({a}, axis={i})",
    "xp.cumulative_sum({a}, axis={i})", "xp.sort({a}, axis={i})", "nn.softmax({a}, {i})",
    "nn.layer_norm({a}, {a}.shape[-1:], {row}, {row})", "nn.softmax({a}, -1) * {b}",
    "(d := {a} - {a}.mean({i}, keepdims=True)) / xp.sqrt((d * d).mean({i}, keepdims=True) + 0.1)",
    "{a} / xp.sqrt(({a} * {a}).mean({i}, keepdims=True) + 0.1)",
]  # fmt: skip
PRODUCTS = [
    "{a} @ {matrix}", "nn.relu({a} @ {matrix} + {bias})", "({a} @ {matrix} + {bias})[..., None, :]",
    "{a} @ {b}", "{a} @ {b}.mT * {k}", "{a}.mT @ {b} + {c}", "{a} @ {matrix} * {b}",
    "xp.stack([({a} @ {matrix})[None], ({a} @ ({matrix} * 2))[None]])",
    "nn.softmax({a} @ {b}.mT * {k}, -1) @ {b}", "nn.softmax({a} @ {b}.mT / 4 + {c}, -1) @ {b}",
    "nn.conv2d({a}[None], {kernel}, {bias}, padding=1)[0]",
    "nn.silu(nn.conv2d({a}, {kernel}, None, padding=1))",
]  # fmt: skip
WRITES = [
    "{a}[...] = {b}", "{a}[{s}] = {k}", "{a}[..., {s}] = {b}[..., {s}]", "{a} += {b}",
    "{a}[..., {s}] *= {k}", "{a}[1:] = {a}[:-1]", "{a}[0, ...] = {b}", "{a}[:, {s}] -= {b}",
]  # fmt: skip
_HIDDEN = "xp.arange({a}.shape[-2])[:, None] <= xp.arange({b}.shape[-2])"  # all of the first row
MASKED = [
    f"nn.softmax(xp.where({_HIDDEN}, -xp.inf, {{a}} @ {{b}}.mT / 4), -1) @ {{c}}",
    f"nn.softmax(xp.where({_HIDDEN}, -3e38, ({{a}} * 0.5) @ {{b}}.mT), -1) @ {{b}}",
    f"nn.softmax({{a}} @ {{b}}.mT + xp.where({_HIDDEN}, -xp.inf, 0).astype(f32), -1) @ {{c}}",
    f"xp.where(xp.isnan(w := nn.softmax(xp.where({_HIDDEN}, -xp.inf, {{a}} @ {{b}}.mT), -1)), 0, w)"
    " @ {c}",
    "xp.where(xp.isfinite({a}), {a}, {k})", "(p := {a} @ {matrix}) - p", "-{a} * 0",
]  # fmt: skip
MAGNIFIERS = [
    "xp.log((p := {a} @ {matrix}) * p + 1e-30)", "xp.sqrt(xp.abs({a}))", "xp.cos({a} @ {matrix})",
    "{a} / xp.max(xp.abs({a}))", "{a} * 1e-5", "{a} * 1e5", "({a} @ {matrix}) * ({a} @ {matrix})",
]  # fmt: skip
SPECIAL_VALUES = [np.nan, np.inf, -np.inf, 0.0, -0.0, -0.0]
SLICES = ["1:", ":-1", "::2", "::-1", "1:3", ":1", "-1::-2", "4:"]
FIXED_SIZES = [1, 2, 3, 4, 8, 16, 24, 33]
CHANGING_SIZES = [0, 1, 1, 2, 3, 4, 5, 7, 8, 12, 17, 32]
NOISE = {"fp32": 3e-6, "fp16": 1e-3}
_MOST_AMPLIFICATION = {"fp32": 300, "fp16": 20}
_SHAPES_PER_PROGRAM = 3
_MOST_ELEMENTS, _LARGEST_VALUE = 100_000, 300
_SCALED_RANGE = 1e-15, 1e15  # The squares of these still fit float32.
_ATTEMPTS_PER_LINE = 12

Values = dict[str, Any]
Data = Literal["plain", "scaled", "special"]


class Program(NamedTuple):
    lines: list[str]
    weights: Values
    inputs: list[Values]  # one set for each shape
    outputs: list[str]
    precision: str
    data: Data = "plain"

    def scale(self, value: NDArray[Any]) -> float:
        """What the errors in a value are measured against."""
        finite = np.abs(value[np.isfinite(value)])
        return float(finite.max(initial=0 if self.data == "scaled" else 1))

    def __str__(self) -> str:
        shapes = [{n: x.shape for n, x in given.items()} for given in (*self.inputs, self.weights)]
        return "\n".join([*map(str, shapes), *self.lines, f"return {', '.join(self.outputs)}"])


def check(seed: int, data: Data = "plain", count: int = _SHAPES_PER_PROGRAM) -> None:
    """Raises an AssertionError, or whatever vkengine raised, with the program in a note."""
    program = generate(seed, data, count)
    weights = {name: vke.asarray(weight) for name, weight in program.weights.items()}

    def eager(inputs: Values) -> list[Any]:
        values = {"xp": vke, "nn": vke.nn, "f32": np.float32, **weights, **inputs}
        exec("\n".join(program.lines), values)
        return [values[name] for name in program.outputs]

    ways: dict[str, Callable[[Values], list[Any]]]
    ways = {"eager": eager, program.precision: vke.compile(eager, program.precision)}
    names = [*program.outputs, *program.inputs[0]]
    for number, given in enumerate(program.inputs):
        expected, *noisy = _references(program, given)
        unfused: Values = {}
        for way, function in ways.items():
            try:
                for name, result in zip(names, _results(program, function, given), strict=True):
                    _compare(program, result, name, expected, noisy)
                    if data == "special" and way == "fp32":
                        _compare_zeros(name, result, unfused[name], expected[name])
                    unfused.setdefault(name, result)
            except Exception as error:
                error.add_note(f"{way}, with inputs number {number}, in\n{program}")
                raise


def _results(
    program: Program, function: Callable[[Values], list[Any]], given: Values
) -> list[NDArray[Any]]:
    """The outputs, and then the inputs as the function leaves them."""

    def attempt() -> list[NDArray[Any]]:
        inputs = {name: vke.asarray(x) for name, x in given.items()}
        return [np.asarray(x) for x in (*function(inputs), *inputs.values())]

    if any(not line.partition(" = ")[0].isidentifier() for line in program.lines):
        with contextlib.suppress(HalfRangeError):  # A call that has written cannot be repeated.
            return attempt()
    return attempt()


def _compare(
    program: Program, result: NDArray[Any], name: str, exact: Values, noisy: Sequence[Values]
) -> None:
    expected = exact[name]
    rounding = 2 * NOISE[program.precision] * program.scale(expected)
    tolerance = 4 * _deviation(name, exact, noisy) + rounding
    if program.precision == "fp16":  # A factor of infinity may have been rounded to zero.
        result, expected = (np.where(np.isinf(x), np.nan, x) for x in (result, expected))
    np.testing.assert_allclose(result, expected, 0, tolerance, err_msg=name, strict=True)


def _compare_zeros(name: str, compiled: Any, eager: Any, expected: Any) -> None:
    """A zero's sign is open where NumPy and eager code differ, as in sums and maxima."""
    settled = (compiled == 0) & (eager == 0) & (expected == 0)
    settled &= np.signbit(eager) == np.signbit(expected)
    signs = np.signbit(compiled)[settled], np.signbit(expected)[settled]
    np.testing.assert_array_equal(*signs, err_msg=f"the signs of the zeros in {name}")


def generate(seed: int, data: Data = "plain", count: int = _SHAPES_PER_PROGRAM) -> Program:
    """A program with `count` sets of inputs. In a long sequence, changing axes start equal."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    sizes = [
        rng.choices(CHANGING_SIZES + [0, 0] * (data == "special"), k=count)
        if rng.random() < chance
        else [rng.choice(FIXED_SIZES)] * count
        for chance in (0.8, 0.4, 0.7, 0.2)
    ]
    changing = [axis for axis in sizes if len(set(axis)) > 1]
    for axis in changing if count > _SHAPES_PER_PROGRAM else ():
        axis[:_SHAPES_PER_PROGRAM] = changing[0][:_SHAPES_PER_PROGRAM]
    axes = sorted(rng.sample(range(4), rng.randint(2, 4)))
    layouts: list[Sequence[int | None]] = [axes, axes[rng.randint(0, 1) :]]
    layouts.append([rng.choice([axis, None]) for axis in axes])
    inputs = [
        {
            f"x{number}": numbers.standard_normal(
                [1 if axis is None else sizes[axis][case] for axis in layout], np.float32
            )
            for number, layout in enumerate(layouts)
        }
        for case in range(count)
    ]
    for x in (x for given in inputs for x in given.values()):
        _make_extreme(x, data, numbers)
    half = rng.random() < 0.25 or data == "scaled"
    program = Program([], {}, inputs, [], "fp16" if half else "fp32", data)
    families = [ELEMENTWISE] * 3 + [VIEWS, PRODUCTS] * 2 + [MOVES, REDUCTIONS, WRITES]
    # Which integer NaN or an infinity becomes is not defined.
    jumps = [line for line in JUMPS if data != "special" or "int32" not in line]
    families += [jumps] * (program.precision == "fp32")
    families += {"plain": [], "scaled": [PRODUCTS, MAGNIFIERS] * 2, "special": [MASKED] * 3}[data]
    shapes = {name: x.shape for name, x in inputs[0].items()}
    for _ in range(rng.randint(4, 14)):
        family = rng.choice(families)
        for _ in range(_ATTEMPTS_PER_LINE):
            longer = _extended(program, family, shapes, rng)
            if found := _shapes_if_sound(longer):
                program, shapes = longer, found
                break
    read = " ".join(line.split("= ", 1)[1] for line in program.lines)
    unread = [name for name in shapes if name not in read]
    return program._replace(outputs=[*unread, *rng.choices(list(shapes), k=rng.randint(1, 2))])


def _make_extreme(x: NDArray[Any], data: Data, numbers: np.random.Generator) -> None:
    if data == "scaled":
        x *= 10 ** numbers.uniform(-6, 6)
    elif data == "special" and x.size:
        x.flat[numbers.integers(x.size, size=3)] = numbers.choice(SPECIAL_VALUES, 3)


def _extended(
    program: Program, family: list[str], shapes: dict[str, Shape], rng: random.Random
) -> Program:
    names, number = list(shapes), len(program.lines)
    a = names[-1] if rng.random() < 0.6 else rng.choice(names)  # Chains are what gets fused.
    channels, _, depth = [1, 1, 1, *shapes[a]][-3:]
    width = rng.choice([depth, 3, 8, 16, 40])
    offered = {
        "matrix": (depth, width),
        "kernel": (width, channels, 3, 3),
        "bias": (width,),
        "row": (depth,),
    }
    line = rng.choice(family).format(
        a=a,
        b=rng.choice(names),
        c=rng.choice(names),
        i=rng.randint(-2, 2) + 9 * (not shapes[a]),  # NumPy lets 0-d arrays have an axis 0.
        k=rng.choice([-1.5, -1, 0, 0.25, 1, 2]),
        s=rng.choice(SLICES),
        **{kind: f"{kind}{number}" for kind in offered},
    )
    weights, numbers = dict(program.weights), np.random.default_rng(rng.getrandbits(32))
    for kind, shape in offered.items():
        if (name := f"{kind}{number}") in line and np.prod(shape) <= _MOST_ELEMENTS:
            weights[name] = numbers.standard_normal(shape, np.float32) / 3
            if program.data == "scaled":
                _make_extreme(weights[name], program.data, numbers)
    line = line if family is WRITES else f"v{number:02} = {line}"
    return program._replace(lines=[*program.lines, line], weights=weights)


def _shapes_if_sound(program: Program) -> Values | None:
    most = NOISE[program.precision] * _MOST_AMPLIFICATION[program.precision]
    for given in program.inputs[::-1]:
        try:
            exact, *noisy = _references(program, given)
            if any(_deviation(n, exact, noisy) > most * program.scale(exact[n]) for n in exact):
                return None
        except (ValueError, IndexError, NameError, ArithmeticError, RuntimeWarning):
            return None
    return {name: value.shape for name, value in exact.items()}


def _references(program: Program, given: Values) -> Iterator[Values]:
    """Every value as NumPy computes it: without noise, and with opposite noises."""
    for sign in (0, 1, -1):
        noise = np.random.default_rng(0)
        values = {name: x.copy() for name, x in given.items()}
        others = {"xp": np, "nn": _NN, "f32": np.float32, **program.weights}
        if program.data == "scaled":  # Sums of large terms magnify the rounding of their factors.
            for x in (*values.values(), *(weights := deepcopy(program.weights)).values()):
                x *= 1 + sign * NOISE[program.precision] * noise.uniform(-1, 1, x.shape)
            others |= weights
        for line in program.lines:
            scope = others | values
            with warnings.catch_warnings(action="ignore" if program.data == "special" else "error"):
                exec(line, scope)
            name, _, _ = line.partition(" = ")
            if name.isidentifier():
                value = np.asarray(scope[name])
                if value.size > _MOST_ELEMENTS or not _in_range(program, value):
                    raise ValueError("too large")
                if value.ndim > 5 or value.dtype != np.float32:
                    raise ValueError("another kind of array")
                is_view = any(np.may_share_memory(value, x) for x in values.values())
                if sign and value.size and not is_view:
                    size = sign * NOISE[program.precision] * program.scale(value)
                    value += size * noise.uniform(-1, 1, value.shape)
                values[name] = value
        yield values


def _in_range(program: Program, value: NDArray[Any]) -> bool:
    scale = program.scale(value)
    if program.data == "scaled":
        return scale == 0 or _SCALED_RANGE[0] < scale < _SCALED_RANGE[1]
    return scale < _LARGEST_VALUE


def _deviation(name: str, exact: Values, noisy: Sequence[Values]) -> float:
    if any(values[name].shape != exact[name].shape for values in noisy):
        raise ValueError("noise changes the shape")
    finite = np.isfinite(exact[name])
    for values in noisy:
        if not np.array_equal(values[name][~finite], exact[name][~finite], equal_nan=True):
            raise ValueError("noise changes what is not finite")
    moved = [np.abs(values[name][finite] - exact[name][finite]) for values in noisy]
    return max(float(np.nan_to_num(x, nan=np.inf).max(initial=0)) for x in moved)


def _softmax(x: Any, axis: int) -> Any:
    if x.size > 10 * _MOST_ELEMENTS:
        raise ValueError("too large")
    exponentials = np.exp(x - x.max((axis,), keepdims=True, initial=-np.inf))
    return exponentials / exponentials.sum(axis, keepdims=True)


def _layer_norm(x: Any, _: object, weight: Any, bias: Any) -> Any:
    if x.shape[-1:] != weight.shape or not weight.size:
        raise ValueError("weights do not broadcast here")
    deviation = x - x.mean(-1, keepdims=True)
    return deviation / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * weight + bias


def _conv2d(x: Any, kernel: Any, bias: Any, padding: int) -> Any:
    if x.ndim != 4 or x.shape[1] != kernel.shape[1] or not kernel.size:
        raise ValueError("no image for this kernel")
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[2:], (2, 3))
    result = np.moveaxis(np.tensordot(windows, kernel, ((1, 4, 5), (1, 2, 3))), -1, 1)
    return result if bias is None else result + bias[:, None, None]


_NN = SimpleNamespace(
    relu=lambda x: np.maximum(x, 0),
    silu=lambda x: x * np.exp(-np.logaddexp(0, -x, dtype=float)).astype(x.dtype),
    softmax=_softmax,
    layer_norm=_layer_norm,
    conv2d=_conv2d,
)
