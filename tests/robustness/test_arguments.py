"""A compiled function refuses to write where an eager one could not."""

import numpy as np
import pytest

import vkengine as vke


@vke.compile
def increment(x):
    x += 1


def test_a_broadcast_view():
    with pytest.raises(vke.InputError, match="broadcast view"):
        increment(vke.broadcast_to(vke.asarray([1.0]), (4,)))


def test_a_read_only_numpy_array():
    with pytest.raises(vke.InputError, match="read-only"):
        increment(np.frombuffer(bytes(16), np.float32))
