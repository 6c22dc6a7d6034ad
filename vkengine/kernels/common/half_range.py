"""The Python side of `narrowing.glsl`: values that leave float16's range."""

_SMALLEST_NORMAL, _LARGEST = 2.0**-14, 65504.0


def fits_half(value: float) -> bool:
    """Whether float16 holds this finite number with its full precision."""
    return value == 0 or _SMALLEST_NORMAL <= abs(value) <= _LARGEST
