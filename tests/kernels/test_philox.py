import numpy as np
import pytest

import vkengine as vke
from support import assert_same


def philox(counter, key):
    """Philox 4x32-10 on Python integers, from a 128-bit counter to a 128-bit number."""
    a, b, c, d = (counter >> shift & 0xFFFFFFFF for shift in (0, 32, 64, 96))
    key_high, key_low = divmod(key, 2**32)
    for _ in range(10):
        a_high, a_low = divmod(a * 0xD2511F53, 2**32)
        c_high, c_low = divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = c_high ^ b ^ key_low, c_low, a_high ^ d ^ key_high, a_low
        key_low, key_high = (key_low + 0x9E3779B9) % 2**32, (key_high + 0xBB67AE85) % 2**32
    return a | b << 32 | c << 64 | d << 96


def test_the_published_answer_for_zeros():
    drawn = vke.random.default_rng(0).uniform(size=4).numpy()
    words = np.array([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])
    assert_same(drawn, ((words >> 8) / 2**24).astype(np.float32))


@pytest.mark.parametrize(("low", "high"), [(-3, 4), (5, 3 * 2**61 + 1), (-(2**63), 2**63)])
def test_integers_are_exact(low, high):
    seed = 0xFEDCBA9876543210
    generator = vke.random.default_rng(seed)
    for draw in range(2):
        expected = [low + (philox(draw << 64 | i, seed) * (high - low) >> 128) for i in range(50)]
        assert generator.integers(low, high, 50).numpy().tolist() == expected
