import numpy as np
import pytest

import vkengine as vke
from runtime_support import open_device
from support import assert_same
from tools import soak
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.core.layout import Layout

X = np.arange(64, dtype=np.float32)
both_ways = pytest.mark.parametrize("prepare", [lambda f: f, vke.compile], ids=["eager", "fast"])


@pytest.fixture
def debugged():
    return open_device(debug="1")


def spoil(monkeypatch, change):
    """Pass each elementwise dispatch through `change`, to imitate a faulty kernel."""
    lower = Elementwise.lower

    def faulty(primitive, plan, *arguments):
        result = lower(primitive, plan, *arguments)
        change(plan, result)
        return result

    monkeypatch.setattr(Elementwise, "lower", faulty)


def test_sound_work_is_unaffected(rng, debugged):
    session = vke.Session(soak.model(), device=debugged)
    for _ in range(4):
        soak.check_run(session, soak.random_ids(rng, 9))
    with pytest.raises(vke.InputError, match="index 99"):
        session.run(None, {"ids": np.array([[99]])})


def test_fresh_and_recycled_memory_is_poisoned(debugged):
    for _ in range(2):
        assert np.isnan(vke.empty(64, dtype=np.float32, device=debugged).numpy()).all()
        assert_same(vke.asarray(X, device=debugged), X)
        debugged.synchronize()


@both_ways
def test_a_result_that_was_never_written_shows(monkeypatch, debugged, prepare):
    def compute_nothing(plan, _):
        plan.dispatches[-1].groups = 0

    spoil(monkeypatch, compute_nothing)
    assert np.isnan(prepare(lambda x: x + 1)(vke.asarray(X, device=debugged)).numpy()).all()


@both_ways
@pytest.mark.parametrize("size", [3, 64])
def test_a_write_past_the_end_is_an_error(monkeypatch, debugged, prepare, size):
    def shift_the_result(plan, result):
        tensors = plan.dispatches[-1].tensors
        (name,) = [name for name in tensors if tensors[name].memory is result.memory]
        tensors[name] = result.view(Layout(result.shape, result.strides, offset=4))

    spoil(monkeypatch, shift_the_result)
    with pytest.raises(vke.Error, match=rf"elementwise wrote past the end of .*\({size},\)"):
        prepare(lambda x: x + 1)(vke.asarray(X[:size], device=debugged)).numpy()
