import numpy as np
import pytest

import vkengine as vke
from support import assert_same, random_array


def assert_matches_numpy(call, arrays):
    expected = call(np, *arrays)
    for actual in (call(vke, *arrays), vke.compile(lambda *xs: call(vke, *xs))(*arrays)):
        np.testing.assert_allclose(actual.numpy(), expected, 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk", [(3, 5), (5, 7)]),
        ("bA", [(3, 5)]),
        ("ii", [(5, 5)]),
        ("iji->ji", [(3, 2, 3)]),
        ("iii->i", [(3, 3, 3)]),
        ("i,j->ji", [(3,), (5,)]),
        ("ij,ij->i", [(3, 5), (3, 5)]),
        ("ij,kl->", [(3, 5), (2, 7)]),
        ("bhqd, bhkd -> bqhk", [(2, 3, 5, 7), (2, 3, 4, 7)]),
        ("...ij,...jk->...ik", [(2, 1, 3, 5), (4, 5, 2)]),
        ("i...,i...", [(3, 2), (3, 4, 1)]),
        ("ij,jk->ik", [(3, 1), (5, 2)]),
        ("ab,bc,ca,a->a", [(2, 3), (3, 5), (5, 2), (2,)]),
        (",i", [(), (3,)]),
        ("ij,jk", [(3, 0), (0, 2)]),
    ],
)
def test_einsum(rng, subscripts, shapes):
    arrays = [random_array(rng, shape) for shape in shapes]
    assert_matches_numpy(lambda xp, *operands: xp.einsum(subscripts, *operands), arrays)


@pytest.mark.parametrize("dtype", ["bool", "int32"])
@pytest.mark.parametrize("subscripts", ["ij,kj->ik", "ij,ij->i"])
def test_einsum_keeps_integer_dtypes(rng, subscripts, dtype):
    a, b = random_array(rng, (2, 7, 3), dtype)
    assert_same(vke.einsum(subscripts, a, b), np.einsum(subscripts, a, b))


@pytest.mark.parametrize("axes", [0, 1, ((0, 1), (2, 1)), ((-1,), (0,))])
def test_tensordot(rng, axes):
    arrays = [random_array(rng, (2, 3, 5)), random_array(rng, (5, 3, 2))]
    assert_matches_numpy(lambda xp, a, b: xp.tensordot(a, b, axes=axes), arrays)


@pytest.mark.parametrize(("other", "axis"), [((5,), -1), ((4, 3, 1), -2)])
def test_vecdot(rng, other, axis):
    arrays = [random_array(rng, (3, 5)), random_array(rng, other)]
    assert_matches_numpy(lambda xp, a, b: xp.vecdot(a, b, axis=axis), arrays)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda x: vke.einsum("ij,jk", x), "2 operands, not 1"),
        (lambda x: vke.einsum("i", x), "does not describe"),
        (lambda x: vke.einsum("i1", x), "only letters"),
        (lambda x: vke.einsum("ii", x), "differ in size"),
        (lambda x: vke.einsum("ij->k", x), "distinct labels"),
        (lambda x: vke.einsum("ij->ii", x), "distinct labels"),
        (lambda x: vke.einsum("i...->i", x), "stands for any axes"),
        (lambda x: vke.einsum("ij,jk", x, x), "do not broadcast"),
        (lambda x: vke.tensordot(x, x, 1), "differ along"),
        (lambda x: vke.vecdot(x, x.T), "lengths 3 and 2"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(vke.InputError, match=message):
        attempt(vke.ones((2, 3)))
