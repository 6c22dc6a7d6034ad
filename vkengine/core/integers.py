"""Integer arithmetic for sizes."""


def ceil_div(value: int, divisor: int) -> int:
    return (value + divisor - 1) // divisor


def round_up(value: int, multiple: int) -> int:
    return value + -value % multiple


def next_power_of_two(value: int) -> int:
    """The smallest power of two that is at least `value`."""
    return 1 << max(value - 1, 0).bit_length()


def bucket(size: int, unit: int | None) -> int:
    """`size` rounded up to a power of two times `unit`, or without a unit as it is."""
    return size if unit is None else unit * next_power_of_two(ceil_div(size, unit))
