import numpy as np
import pytest

import vkengine as vke
from support import Tolerance, assert_accurate, random_array
from vkengine.ops.nn.linear_attention import linear_attention


def step_by_step(q, k, v, past, decay, rate):
    batch, length, heads, depth = v.shape
    most = max(heads, q.shape[2])
    q, k = np.repeat(q, most // q.shape[2], 2), np.repeat(k, heads // k.shape[2], 2)
    state = np.zeros((batch, heads, k.shape[3], depth)) + (0 if past is None else past)
    y = np.zeros((batch, length, most, depth))
    history = np.zeros((batch, length, *state.shape[1:]))
    for t in range(length):
        state = state if decay is None else state * np.exp(1.0 * decay[:, t, ..., None])
        update = v[:, t]
        if rate is not None:
            update = rate[:, t] * (update - np.einsum("bhk,bhkv->bhv", k[:, t], state))
        history[:, t] = state = state + k[:, t, ..., None] * update[:, :, None]
        y[:, t] = np.einsum("bhk,bhkv->bhv", q[:, t], np.repeat(state, most // heads, 1))
    return 0.3 * y.reshape(batch, length, -1), state, history


@pytest.mark.parametrize(
    ("steps", "heads", "depths", "decays", "rates", "has_past"),
    [
        ((2, 7), (2, 2, 6), (128, 9), 1, 6, True),
        ((3, 5), (6, 1, 2), (37, 6), 37, 1, True),
        ((1, 1), (1, 1, 1), (3, 1), None, None, False),
        ((2, 2500), (2, 1, 1), (3, 2), 1, 1, False),  # several dispatches
    ],
)
def test_matches_the_recurrence(rng, steps, heads, depths, decays, rates, has_past):
    q, k, v = (random_array(rng, (*steps, h, depths[i // 2])) for i, h in enumerate(heads))
    k /= np.linalg.norm(k, axis=-1, keepdims=True)
    past = random_array(rng, (steps[0], heads[2], *depths)) if has_past else None
    decay = decays and -rng.random((*steps, heads[2], decays), np.float32)
    rate = rates and rng.random((*steps, rates, 1), np.float32)
    inputs = q, k, v, past, decay, rate
    arrays, history = [None if x is None else vke.asarray(x) for x in inputs], not has_past
    results = linear_attention(*arrays, 0.3, history)
    for result, expected in zip(results, step_by_step(*inputs)[: 2 + history], strict=True):
        assert_accurate(result.numpy(), expected, Tolerance(1e-6, 5e-6))
