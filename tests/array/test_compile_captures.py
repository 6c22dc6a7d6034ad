"""A compiled function follows what it captures, and keeps none of it alive."""

import dataclasses
import functools
import logging
import types
import weakref

import numpy as np
import pytest

import vkengine as vke
from support import assert_same

X = np.float32([1, 2])
GLOBAL = None


def times_global(x):
    return x * GLOBAL


class Layer:
    shared = None

    def __init__(self, w):
        self.w = w

    def __call__(self, x):
        return self.forward(x)

    def forward(self, x):
        return x * self.w

    @property
    def weight(self):
        return self.w


@dataclasses.dataclass(slots=True, eq=False)
class Slotted:
    w: object


# Each takes a weight, and returns a function that multiplies by it and one that replaces it.
def closure(w):
    def replace(new):
        nonlocal w
        w = new

    return lambda x: x * w, replace


def helper_with_global(w):
    replace = functools.partial(globals().__setitem__, "GLOBAL")
    replace(w)
    return lambda x: times_global(x), replace


def attribute_of(make, use):
    def case(w):
        holder = make(w)
        return use(holder), functools.partial(setattr, holder, "w")

    return case


def item_of(make, key, use):
    def case(w):
        holder = make(w)
        return use(holder), functools.partial(holder.__setitem__, key)

    return case


def class_attribute(w):
    Layer.shared, layer = w, Layer(None)
    return lambda x: x * layer.shared, functools.partial(setattr, Layer, "shared")


def module(w):
    made = types.ModuleType("settings")
    made.w = w
    return made


def nested_layers(w):
    model = Layer([Layer(1), Layer(w)])
    return lambda x: model.w[1](model.w[0](x)), functools.partial(setattr, model.w[1], "w")


def inner_compiled(w):
    function, replace = closure(w)
    inner = vke.compile(function)
    return lambda x: inner(x), replace


def in_dict(w):
    return {"w": w}


NAME = "w"
PLACES = {
    "closure": closure,
    "global of a helper": helper_with_global,
    "callable object": attribute_of(Layer, lambda layer: layer),
    "bound method": attribute_of(Layer, lambda layer: layer.forward),
    "property": attribute_of(Layer, lambda layer: lambda x: x * layer.weight),
    "getattr": attribute_of(Layer, lambda layer: lambda x: x * getattr(layer, NAME)),
    "partial": attribute_of(Layer, lambda layer: functools.partial(Layer.forward, layer)),
    "default": attribute_of(Layer, lambda layer: lambda x, by=layer: by(x)),
    "slot": attribute_of(Slotted, lambda holder: lambda x: x * holder.w),
    "namespace": attribute_of(lambda w: types.SimpleNamespace(w=w), lambda n: lambda x: x * n.w),
    "module": attribute_of(module, lambda settings: lambda x: x * settings.w),
    "constant key": item_of(in_dict, "w", lambda d: lambda x: x * d["w"]),
    "get": item_of(in_dict, "w", lambda d: lambda x: x * d.get("w", 0)),
    "variable key": item_of(in_dict, "w", lambda d: lambda x: x * d[NAME]),
    "last item": item_of(lambda w: [0, w], 1, lambda items: lambda x: x * items[-1]),
    "iteration": item_of(lambda w: [w], 0, lambda items: lambda x: sum(x * w for w in items)),
    "class attribute": class_attribute,
    "nested layers": nested_layers,
    "inner compiled": inner_compiled,
}
places = pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)


def counted(function):
    traces = []

    def traced(*args):
        traces.append(None)
        return function(*args)

    return vke.compile(traced), traces


@places
@pytest.mark.parametrize("make", [vke.asarray, np.float32, float], ids=["Array", "NumPy", "number"])
def test_rebinding_shows(place, make):
    function, replace = place(make(2.0))
    compiled, traces = counted(function)
    for value in (2.0, 3.0):
        for _ in range(2):
            assert_same(compiled(X), X * value)
        replace(make(3.0))
    assert len(traces) == 2


@places
def test_writing_to_a_numpy_array_shows(place):
    w = np.float32([2, 3])
    compiled = vke.compile(place(w)[0])
    compiled(X)
    w[1] = 5
    assert_same(compiled(X), X * w)


@places
def test_dropped_weights_are_freed_and_the_function_goes_on(place):
    w = vke.asarray(X)
    function, replace = place(w)
    compiled, reference = vke.compile(function), weakref.ref(w)
    compiled(X)
    del w
    replace(None)
    assert reference() is None
    for _ in range(2):
        assert_same(compiled(X), X * X)
    replace(vke.asarray(2 * X))
    assert_same(compiled(X), 2 * X * X)


def test_a_deleted_name_needs_no_trace():
    weights = {"w": vke.asarray(X)}
    reference = weakref.ref(weights["w"])
    compiled, traces = counted(lambda x: x * weights["w"])  # noqa: F821
    compiled(X)
    del weights
    assert reference() is None
    assert_same(compiled(X), X * X)
    assert len(traces) == 1


def test_a_removal_that_the_function_allows_shows():
    layer, extras = Layer(vke.asarray(X)), [vke.asarray(X)]
    compiled = vke.compile(lambda x: sum(extras, x if layer.w is None else x + layer.w))
    assert_same(compiled(X), 3 * X)
    layer.w = None
    assert_same(compiled(X), 2 * X)
    extras.clear()
    assert_same(compiled(X), X)
    extras.append(X)
    assert_same(compiled(X), 2 * X)


@pytest.mark.parametrize("order", [np.asarray, np.transpose, lambda w: w[::-2, 1:]])
@pytest.mark.parametrize("use", [lambda w: w, lambda w: w.T * 2, lambda w: float(w.max())])
def test_one_element_of_a_large_numpy_array(order, use):
    w = order(np.zeros((300, 301), np.float32))
    compiled, traces = counted(lambda x: x + use(w))
    x = np.zeros(1, np.float32)
    for value in (0, 0, 7):
        w[123, 45] = value
        assert_same(compiled(x), x + use(w))
    assert len(traces) == 2


def test_a_view_that_repeats_its_elements():
    row = np.float32([2, 3])
    huge = np.broadcast_to(row, (2**40, 2))
    compiled = vke.compile(lambda x: x * huge[5])
    compiled(X)
    row[0] = 9
    assert_same(compiled(X), X * row)


def test_an_array_from_a_place_that_cannot_be_searched():
    table = functools.cache(lambda: np.float32([2, 3]))
    compiled = vke.compile(lambda x: x * table())
    compiled(X)
    table()[0] = 9
    assert_same(compiled(X), X * table())


def test_a_captured_array_that_python_read():
    scale = vke.asarray(2.0)
    compiled = vke.compile(lambda x: x * float(scale))
    compiled(X)
    scale += 1
    assert_same(compiled(X), 3 * X)


def test_an_object_that_is_an_argument():
    layers, compiled = [Layer(2), Layer(3)], vke.compile(Layer.forward)
    for layer in layers * 2:
        layer.w += 1
        assert_same(compiled(layer, X), X * layer.w)


def test_a_setting_may_go_back_and_forth():
    function, replace = closure(0.0)
    compiled, traces = counted(lambda x: 1 / function(x))
    for zero in (0.0, -0.0, 0.0, -0.0):
        replace(zero)
        assert compiled(X).tolist() == [np.copysign(np.inf, zero)] * 2
    assert len(traces) == 2


def test_what_is_not_read_causes_no_trace():
    state, layer, log, counts, calls = {"w": 2, "step": 0}, Layer(3), [], {2: 0}, 0
    layer.calls = layer.steps = 0

    @vke.compile
    def function(x):
        nonlocal calls
        calls += 1
        layer.calls = layer.calls + 1
        counts[2] += 1
        log.append(len(log))
        return layer(x) * state["w"] * getattr(layer, "gain", 1)

    for step in range(3):
        state["step"] = layer.steps = step
        assert_same(function(X), 6 * X)
    assert calls == 1
    layer.gain = 2
    assert_same(function(X), 12 * X)


def test_state_that_the_function_changes_and_reads(caplog):
    layer = Layer(0)

    @vke.compile
    def function(x):
        layer.w += 1
        return x * layer.w

    with caplog.at_level(logging.WARNING, "vkengine"):
        assert [function(X).tolist()[0] for _ in range(8)] == list(range(1, 9))
    assert caplog.text.count("it changes `w`") == 1
    layer.w = 0
    assert [function(X).tolist()[0] for _ in range(2)] == [1, 2]


def test_a_wrong_call_does_not_hide_a_removal():
    layer = Layer(vke.asarray(X))
    compiled = vke.compile(lambda x: x + X if layer.w is None else x + X + layer.w)
    compiled(X)
    layer.w = None
    with pytest.raises(vke.InputError, match="broadcast"):
        compiled(np.ones(3, np.float32))
    assert_same(compiled(X), 2 * X)


def test_arrays_that_the_function_stores():
    layer, history = Layer(vke.zeros(2)), []

    @vke.compile
    def accumulate(x):
        layer.w = layer.w + x
        history.append(x * 2)

    for step in (1, 2, 3):
        accumulate(X * step)
    assert_same(layer.w, 6 * X)
    assert [x.tolist() for x in history] == [[2, 4], [4, 8], [6, 12]]


def test_what_is_made_on_first_use():
    cache = {}

    def function(x):
        if not cache:
            cache["n"], cache["ramp"] = x.shape[0], vke.arange(2)
        return x[: cache["n"]] * cache["ramp"].astype(x.dtype) + (x.shape[0] - cache["n"])

    compiled, traces = counted(function)
    for size in (2, 2, 3, 4, 5):
        assert compiled(np.ones(size, np.float32)).tolist() == [size - 2, size - 1]
    assert len(traces) <= 3
    assert_same(vke.arange(cache["n"]) * cache["n"] + vke.asarray(cache["n"]), np.int64([2, 4]))


def test_a_costly_check_is_reported_and_can_be_avoided(caplog):
    table = np.ones(5 << 18, np.float32)
    for writeable in (True, False):
        table.flags.writeable = writeable
        caplog.clear()
        compiled = vke.compile(lambda x: x * table[:2])
        assert_same(compiled(X), X)
        assert ("5 MiB of NumPy arrays" in caplog.text) == writeable
    table.flags.writeable = True
    table *= 2
    assert_same(compiled(X), 2 * X)
