"""A decoder's attention as exporters spell it out, against the same code in NumPy."""

import numpy as np
import pytest

import vkengine as vke
from support import random_array, relative_error, softmax


def rotated(xp, x, cos, sin, sign=-1):
    turned = cos.shape[-1]
    part = x if turned == x.shape[-1] else x[..., :turned]
    second = part[..., turned // 2 :]
    swapped = xp.concat([-second if sign < 0 else second, part[..., : turned // 2]], axis=-1)
    result = part * cos + swapped * sin
    return result if part is x else xp.concat([result, x[..., turned:]], axis=-1)


def repeated(xp, x, times, interleaved=False):
    batch, heads, *rest = x.shape
    if interleaved:
        wide = xp.broadcast_to(x[:, None], (batch, times, heads, *rest))
    else:
        wide = xp.broadcast_to(x[:, :, None], (batch, heads, times, *rest))
    return xp.reshape(wide, (batch, heads * times, *rest))


def layer(xp, q, k, past, v, cos, sin, mask, sign=-1, interleaved=False):
    k = xp.concat([past, rotated(xp, k, cos, sin, sign)], axis=2)
    keys, values = (repeated(xp, x, q.shape[1] // k.shape[1], interleaved) for x in (k, v))
    scores = rotated(xp, q, cos, sin, sign) @ keys.mT * 0.25 + mask[..., : k.shape[2]]
    return (softmax(scores) if xp is np else vke.nn.softmax(scores, -1)) @ values, k


def arguments(rng, count, cached, turned=16, mask_heads=1, spare=0):
    shapes = [(2, 6, count, 16), (2, 2, count, 16), (2, 2, cached, 16), (2, 2, cached + count, 16)]
    shapes += [(2, 1, count, turned)] * 2 + [(2, mask_heads, count, cached + count + spare)]
    return [random_array(rng, shape) for shape in shapes]


def check(compiled, inputs, **options):
    """Returns the names of the kernels."""
    with vke.profile() as profile:
        results = compiled(*inputs)
    for result, expected in zip(results, layer(np, *inputs, **options), strict=True):
        assert relative_error(result, expected) < 2e-6
    return [kernel.name for kernel in profile.kernels]


@pytest.mark.parametrize(("turned", "mask_heads"), [(16, 1), (6, 6)])
def test_rotation_and_repeated_heads_are_recognised(rng, turned, mask_heads):
    compiled = vke.compile(lambda *inputs: layer(vke, *inputs))
    kernels = check(compiled, arguments(rng, 1, 5, turned, mask_heads))
    assert kernels.count("rotary") == 2
    assert kernels.count("attention_rows") == 1
    assert len(kernels) <= 4  # The past may be copied.
    check(compiled, arguments(rng, 1, 7, turned, mask_heads, spare=2))
    check(compiled, arguments(rng, 3, 0, turned, mask_heads))


def test_what_only_looks_like_them_keeps_its_meaning(rng):
    options = {"sign": 1, "interleaved": True}
    compiled = vke.compile(lambda *inputs: layer(vke, *inputs, **options))
    assert "rotary" not in check(compiled, arguments(rng, 2, 5), **options)
