"""Integer operations and conversions, which must equal NumPy's bit for bit."""

import operator
from itertools import permutations

import numpy as np
import pytest

import vkengine as vke
from array_support import all_pairs, awkward_integers
from support import assert_same
from vkengine.ops.arithmetic import truncate_divide

SIGN_DEPENDENT = "floor_divide remainder fmod bitwise_right_shift maximum less_equal sign abs"
OTHERS = "add subtract multiply negative minimum bitwise_left_shift bitwise_invert bitwise_xor"
CASES = [
    (name, t) for name in SIGN_DEPENDENT.split() for t in ("int8", "uint32", "int64", "uint64")
]
CASES += [(name, t) for name in OTHERS.split() for t in ("uint16", "int64")]


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_operations(rng, name, dtype):
    operands = all_pairs(awkward_integers(rng, dtype))[: getattr(np, name).nin]
    with np.errstate(all="ignore"):
        assert_same(getattr(vke, name)(*operands), getattr(np, name)(*operands))


@pytest.mark.parametrize("dtype", ["int32", "uint64"])
def test_powers_wrap(rng, dtype):
    a, b = all_pairs(awkward_integers(rng, dtype))
    assert_same(vke.pow(a[b >= 0], b[b >= 0]), a[b >= 0] ** b[b >= 0])


def test_negative_powers():
    assert vke.pow(np.int32([1, -1, -1, 2]), np.int32([-3, -3, -2, -1])).tolist() == [1, -1, 1, 0]
    with pytest.raises(vke.InputError, match="no power -1"):
        vke.asarray([2]) ** -1


def test_truncating_division():
    assert truncate_divide([7, -7, 7, -7, 1], [2, 2, -2, -2, 0]).tolist() == [3, -3, -3, 3, 0]


@pytest.mark.parametrize(
    "name", ["add", "multiply", "bitwise_invert", "logical_xor", "floor_divide", "square", "less"]
)
def test_booleans(name):
    operands = all_pairs(np.array([False, True]))[: getattr(np, name).nin]
    with np.errstate(all="ignore"):
        assert_same(getattr(vke, name)(*operands), getattr(np, name)(*operands))


@pytest.mark.parametrize("compare", [operator.lt, operator.ge, operator.eq])
def test_comparisons_across_signedness_are_exact(rng, compare):
    signed = awkward_integers(rng, np.int64)
    a, b = signed[:, None], np.append(signed, signed + 1).astype(np.uint64)
    assert_same(compare(vke.asarray(a), b), compare(a, b))
    small = np.uint8([0, 44, 255])
    for number in (300, -1):
        assert_same(compare(vke.asarray(small), number), compare(small, number))


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda x: x + 256, ValueError, "256 is out of range for uint8"),
        (lambda x: x * -1, ValueError, "-1 is out of range for uint8"),
        (lambda x: x.astype(int) + 2**63, ValueError, "out of range for int64"),
        (lambda x: vke.where(x, x, 999), ValueError, "out of range for uint8"),
        (lambda x: vke.clip(x, 300, None), ValueError, "out of range for uint8"),
        (lambda x: vke.full_like(x, 300), ValueError, "300"),
        (lambda x: x & 1.5, TypeError, "bitwise_and does not take uint8 and float"),
        (lambda x: -(x > 1), TypeError, "negative does not take bool"),
        (lambda x: x + np.ones(3), ValueError, r"shapes \(2,\) and \(3,\) do not broadcast"),
        (lambda x: vke.maximum(x, 1j), TypeError, "complex"),
    ],
)
def test_refusals(attempt, error, message):
    with pytest.raises(vke.InputError, match=message) as caught:
        attempt(vke.asarray([1, 2], np.uint8))
    assert isinstance(caught.value, error)


def sources(rng, source, target):
    """Values whose conversion C defines, including those nearest a tie."""
    if source.kind == "b":
        return np.array([True, False])
    if source.kind != "f":
        ties = np.array([2**60 + 2**36 + 1, 2**60 + 2**36, 2**24 + 1, 2**31 + 2**30 + 129])
        return np.append(awkward_integers(rng, source), ties.astype(source))
    values = rng.standard_normal(300) * 2 ** rng.uniform(-10, 64, 300)
    values = np.append(values, [0, -0.0, -0.9, 1 + 2**-11 + 2**-40, np.inf, np.nan]).astype(source)
    if target.kind in "iu":
        wide, limits = values.astype(np.float64), np.iinfo(target)
        return values[(wide > limits.min - 1.0) & (wide < limits.max)]
    return values


CAST_DTYPES = ["bool", "int8", "uint32", "int64", "uint64", "float16", "float32", "float64"]


@pytest.mark.parametrize(
    ("source", "target"),
    [*permutations(CAST_DTYPES, 2), ("int16", "uint8"), ("uint16", "int32"), ("int32", "float32")],
)
def test_casts(rng, source, target):
    with np.errstate(over="ignore"):
        a = sources(rng, np.dtype(source), np.dtype(target))
        assert_same(vke.asarray(a).astype(target), a.astype(target))


@pytest.mark.parametrize(("wide", "narrow"), [("float64", "float32"), ("float32", "float16")])
def test_a_fused_round_trip_still_rounds(rng, wide, narrow):
    a = rng.standard_normal(9).astype(wide)
    round_trip = vke.compile(lambda x: x.astype(narrow).astype(wide))
    assert_same(round_trip(a), a.astype(narrow).astype(wide))
