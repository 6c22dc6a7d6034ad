import numpy as np

import vkengine as vke
from support import assert_same, random_array


def test_a_result_with_room_to_grow_reshapes_like_a_dense_array(rng):
    append = vke.compile(lambda past, new: vke.concat([past, new], axis=1))
    parts = [random_array(rng, (3, length, 64)) for length in (1400, 1, 1)]
    grown = append(append(vke.asarray(parts[0]), parts[1]), parts[2])
    flat = vke.reshape(grown, -1, copy=False)
    assert_same(flat, np.concatenate(parts, axis=1).ravel())
    flat[0] = 7
    assert grown[0, 0, 0].item() == 7
