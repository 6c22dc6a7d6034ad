"""An error that a shader finds belongs to the results of its run, and to nothing else."""

import numpy as np
import pytest

import vkengine as vke
from onnx_text import parse
from runtime_support import open_device
from support import assert_same

X = np.float32([1, 2])


@pytest.fixture
def session():
    model = "(float[n] x, int64[k] i) => (float[k] y, float[m] all) {"
    model += "y = Gather(x, i)  all = Concat<axis=0>(x, y) }"
    return vke.Session(parse(model), device=open_device())


def look_up(session, index, x=X, on_device=True):
    return session.run(None, {"x": x, "i": np.array([index])}, on_device)


def test_the_bad_result_raises_each_time_and_other_requests_do_not(session):
    (bad, _), (good, _) = look_up(session, 9), look_up(session, 1)
    assert_same(look_up(session, 0, on_device=False)[0], X[:1])
    assert_same(good, X[1:])
    for _ in range(2):
        with pytest.raises(vke.InputError, match="index 9"):
            bad.numpy()
    session.device.synchronize()


def stored(bad):
    target = vke.zeros(3, device=bad.device)
    target[1:2] = bad
    return target


@pytest.mark.parametrize("use", [lambda x: x[:1] * 2, vke.compile(lambda x: x + 1), stored])
def test_the_error_follows_what_is_computed_from_the_result(session, use):
    derived = use(look_up(session, 9)[0])
    with pytest.raises(vke.InputError, match="index 9"):
        derived.numpy()


def test_a_failed_append_spoils_only_later_results(session):
    _, earlier = look_up(session, 0)
    _, bad = look_up(session, 9, earlier)
    assert earlier.tolist() == [1, 2, 1]
    with pytest.raises(vke.InputError, match="index 9"):
        look_up(session, 0, bad, on_device=False)


def test_synchronize_reports_an_error_that_nobody_has_read_once(session):
    for index in (9, *[0] * 40):
        look_up(session, index)
    with pytest.raises(vke.InputError, match="index 9"):
        session.device.synchronize()
    session.device.synchronize()
