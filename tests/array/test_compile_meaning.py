"""A compiled function gives what the function gives: arguments, sizes, constants and aliasing."""

import collections
import copy
import dataclasses
import datetime
import json
import math
import numbers
import pickle
import types
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import vkengine as vke
from onnx_text import parse


def plain(value):
    """Nested values in a form that `==` compares by type and contents."""
    if isinstance(value, vke.Array | np.ndarray):
        return str(value.dtype), value.tolist()
    if isinstance(value, dict):
        return type(value), [(plain(key), plain(x)) for key, x in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [plain(x) for x in value]
    if dataclasses.is_dataclass(value):
        return type(value), [plain(getattr(value, x.name)) for x in dataclasses.fields(value)]
    return plain(vars(value)) if isinstance(value, types.SimpleNamespace) else repr(value)


@dataclasses.dataclass
class Record:
    a: object


@dataclasses.dataclass(slots=True)
class Slotted:
    a: object


@dataclasses.dataclass(frozen=True)
class Frozen:
    a: object


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(**items)
        self.__dict__ = self


def same_twice(x):
    return [inner := [x], inner]


CHANGES = [
    (lambda x: {"a": x}, "s['a'] = s['a'] + 1; return s['a']"),
    (lambda x: {"a": x, "n": 0}, "s['n'] += 1; s[s['n']] = s['a'] * s['n']"),
    (lambda x: {"a": x, "b": x + 5}, "s['a'], s['b'] = s['b'], s['a']; s['a'] += 1"),
    (lambda x: {"a": x, "b": 1}, "s['n'] = s['a'].shape[0]; return s.pop('b', None)"),
    (lambda x: {"a": [x]}, "s['a'].append(s['a'][-1] * 2); return s"),
    (lambda x: {"a": [x], "b": []}, "s['a'], s['b'] = s['b'], s['a']; s['a'].append(1)"),
    (lambda x: [x, x + 1, x + 2], "s.reverse(); return s.pop() * 2"),
    (lambda x: ([x],), "s[0][0] = s[0][0][1:]"),
    (same_twice, "s[0].append(s[0][0] + 1); return len(s[1])"),
    (lambda x: collections.defaultdict(list, a=x), "s['b'].append(s['a'] + 1)"),
    (lambda x: collections.OrderedDict(a=x, b=x + 1), "s.move_to_end(next(iter(s))); return s"),
    (lambda x: Attributes(a=x), "s.a = s.a + 1; return s['a']"),
    (Record, "s.a = s.a + 1; return type(s)(s.a * s.a.shape[0])"),
    (Slotted, "s.a = s.a + 1"),
    (Frozen, "s.a[0] += 1; return type(s)(s.a + 1)"),
    (lambda x: types.SimpleNamespace(a=x, b=1), "s.a = s.a + 1; vars(s).pop('b', None)"),
]


@pytest.mark.parametrize("nested", [False, True], ids=["alone", "nested"])
@pytest.mark.parametrize(("make", "body"), CHANGES, ids=[body for _, body in CHANGES])
def test_changes_to_containers_reach_the_caller(make, body, nested):
    exec(f"def step(s): {body}", scope := {})
    inner = vke.compile(scope["step"])
    compiled = vke.compile(lambda s: inner(s)) if nested else inner
    expected, actual = make(vke.arange(4.0)), make(vke.arange(4.0))
    for _ in range(3):
        assert plain(compiled(actual)) == plain(scope["step"](expected))
        assert plain(actual) == plain(expected)


def test_what_stays_in_a_container_stays_the_same_object():
    def step(state):
        state["n"] = state["n"] + 1
        return state

    kept, inner = np.ones(2, np.float32), []
    state = {"kept": kept, "inner": inner, "n": vke.zeros(())}
    assert vke.compile(step)(state) is state
    assert state["kept"] is kept
    assert state["inner"] is inner


def test_replacing_an_item_needs_no_new_trace():
    traces = []

    @vke.compile
    def step(state):
        traces.append(None)
        state["n"] = state["n"] + 1

    state = {"n": vke.zeros(())}
    for _ in range(3):
        step(state)
    assert (state["n"].item(), len(traces)) == (3, 1)


class Custom:
    def __init__(self, value):
        self.value = value


def test_a_result_of_any_class():
    with_array, with_size = (
        vke.compile(lambda x: Custom(x + 1)),
        vke.compile(lambda x: Custom(x.size)),
    )
    for size in (2, 2, 3):
        x = vke.asarray(np.random.default_rng(size).random(size, np.float32))
        assert with_array(x).value.tolist() == (x + 1).tolist()
        assert with_size(x).value == size


# These stay symbolic, so that one trace serves every size.
ARITHMETIC = [
    "round(n * 0.6)", "round(n / 3, 1)", "divmod(n, 2)", "divmod(20, n)", "n & 1", "6 & n", "n | 8",
    "n ^ 3", "n >> 1", "64 >> n", "~n", "+n", "isinstance(n, int)", "isinstance(n / 2, float)",
    "isinstance(n, numbers.Integral)", "copy.deepcopy(x.shape)", "x * n", "np.multiply(x, n)",
    "vke.asarray([n, 1])", "x * (n * np.int64(3))",
]  # fmt: skip
OTHER_USES = [
    "f'{n}'", "f'{n / 3:.2f}'", "str(n)", "repr(x.shape)", "'%s %d' % (n, n)", "{n: 1}",
    "float(np.sqrt(n))", "x / np.sqrt(n)", "np.arange(n)", "np.array(x.shape)", "np.full(2, n)",
    "int(np.prod(x.shape))", "np.linspace(0, 1, n, dtype='f')", "np.ones(2, 'f') * n",
    "n * np.ones(2, 'f')", "float(np.clip(n, 5, 7))", "np.isscalar(n)", "np.int32(n)",
    "int(n * np.float32(0.7))", "int(np.float32(0.7) * n)", "math.log2(n)", "math.gcd(n, 6)",
    "pow(n, 2, 7)", "n.bit_count()", "n.to_bytes(2, 'big')", "(n / 2).is_integer()", "bin(n)",
    "Fraction(n, 6)", "n * Fraction(1, 3)", "n == 4 + 0j", "n * 1j", "Decimal(n)", "[0] * n",
    "json.dumps(x.shape)", "pickle.loads(pickle.dumps(n))", "datetime.timedelta(n)", "slice(n)",
]  # fmt: skip
MODULES = {x.__name__: x for x in (copy, datetime, json, math, numbers, pickle)}


@pytest.mark.parametrize("expression", ARITHMETIC + OTHER_USES)
def test_sizes_act_as_python_numbers(expression):
    scope = {**MODULES, "np": np, "vke": vke, "Decimal": Decimal, "Fraction": Fraction, "log": []}
    exec(f"def use(x):\n log.append(None)\n n = x.shape[0]\n return {expression}", scope)
    arrays = [vke.ones(size) for size in (4, 10, 7, 4)]
    actual = list(map(vke.compile(scope["use"]), arrays))
    if expression in ARITHMETIC:
        assert len(scope["log"]) == 1
    assert plain(actual) == plain(list(map(scope["use"], arrays)))


def test_a_type_error_of_the_function_itself_comes_through():
    with pytest.raises(TypeError, match="has no len"):
        vke.compile(lambda x: len(3))(vke.ones(2))


UTC, CET = datetime.UTC, datetime.timezone(datetime.timedelta(hours=1))
EQUAL = [
    (0.0, -0.0),
    (np.float32(0), np.float32(-0.0)),
    (0j, -0j),
    (1, True, 1.0),
    ((0.0,), (-0.0,)),
    ({1: 2}, {True: 2}, {1.0: 2}),
    (frozenset({1}), frozenset({1.0})),
    (Frozen(0.0), Frozen(-0.0), Frozen(0)),
    (Decimal("1.0"), Decimal("1.00")),
    (range(0, 3, 2), range(0, 4, 2)),
    (datetime.time(11, tzinfo=UTC), datetime.time(12, tzinfo=CET)),
]


@pytest.mark.parametrize("values", EQUAL, ids=str)
def test_constants_that_are_equal_yet_differ(values):
    compiled = vke.compile(lambda x, constant: repr(constant))
    assert [compiled(vke.ones(1), value) for value in values] == list(map(repr, values))


def test_nan_is_one_constant():
    traces = []

    @vke.compile
    def add(x, constant):
        traces.append(None)
        return x + constant

    assert all(math.isnan(add(vke.ones(()), float("nan"))) for _ in range(2))
    assert len(traces) == 1


@pytest.mark.parametrize(
    "inner",
    [
        lambda a, b: a[1:],
        lambda a, b: a,
        lambda a, b: (a.__setitem__(0, 5), b + 0)[1],
        lambda a, b: a.__iadd__(1),
    ],
)
def test_a_nested_function_shares_what_it_shares_when_called_alone(inner):
    inner = vke.compile(inner)

    def outer(x):
        result = inner(x, x)
        before = result.copy()
        result[0] = 9
        x[1] = 7
        return before, result

    a, b = vke.zeros(2), vke.zeros(2)
    assert plain((vke.compile(outer)(a), a)) == plain((outer(b), b))


def test_a_nested_session_does_not_return_its_feed():
    session = vke.Session(parse("(float[2] x) => (float[2] y) { y = Identity(x) }"))
    x = vke.zeros(2)
    vke.compile(lambda x: session.run(None, {"x": x})[0].__iadd__(1))(x)
    assert x.tolist() == [0, 0]


def test_a_nested_write_to_a_numpy_array_is_refused():
    inner, state = vke.compile(lambda a: a.__iadd__(1)), np.zeros(2, np.float32)
    with pytest.raises(vke.InputError, match="cannot write to an array that it captured"):
        vke.compile(lambda x: inner(state))(vke.ones(2))
