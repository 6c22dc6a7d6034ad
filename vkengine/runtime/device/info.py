"""What a device is and what it can do, as plain data."""

from dataclasses import dataclass, replace

# What `DeviceInfo.features` may hold, and `VKENGINE_DISABLE` may name.
FEATURES = {
    "narrow": "8- and 16-bit buffer access",
    "fp16": "float16 arithmetic",
    "int64": "int64 arithmetic in custom kernels",
    "float64": "float64 arithmetic",
    "subgroups": "subgroup arithmetic and shuffles, at a known subgroup size",
    "coopmat": "float16 cooperative matrices that accumulate in float32",
    "coopmat_bf16": "bfloat16 cooperative matrices of the same shape",
    "coopmat_int8": "int8 cooperative matrices that accumulate in int32",
    "int8_dot": "dot products of four packed 8-bit integers",
}

KINDS = ("discrete", "integrated", "virtual", "other", "software")  # in order of preference


@dataclass(frozen=True, slots=True)
class Limits:
    allocation_bytes: int
    binding_bytes: int
    binding_alignment: int
    bindings: int
    push_constant_bytes: int
    groups: tuple[int, int, int]
    invocations: int
    shared_bytes: int
    subgroup_size: int
    compute_units: int
    """As the driver reports it, or an estimate."""
    matrix_shape: tuple[int, int, int] | None
    """Rows, columns and depth of one cooperative-matrix product."""
    int8_matrix_shape: tuple[int, int, int] | None = None
    """The same for 8-bit integers."""
    has_half_sums: bool = True
    """Whether the sums of a product of `matrix_shape` may also be float16."""
    registers: int = 255
    """About how many 32-bit registers an invocation can use before it spills."""
    fast_int8_dot: bool = False
    """Whether the hardware has the dot products of "int8_dot", which a driver may emulate."""
    fast_half_pairs: bool = False
    """Whether products are best computed on pairs of float16, where their precision allows."""


@dataclass(frozen=True, slots=True)
class DeviceInfo:
    """What a device is and what it can do.

    `index` chooses it in `Device`. `kind` is "discrete", "integrated", "virtual", "other" or
    "software". `features` has names such as "fp16", "float64" and "coopmat", and `limits` has sizes
    such as `binding_bytes`.

    >>> info = vke.default_device().info
    >>> info.limits.binding_bytes >= 128 * 2**20
    True
    """

    index: int
    name: str
    kind: str
    driver: str
    features: frozenset[str]
    limits: Limits


def without_subgroups(info: DeviceInfo) -> DeviceInfo:
    """Matrix units go with them."""
    lost = {name for name in info.features if name.startswith(("subgroups", "coopmat"))}
    limits = replace(info.limits, matrix_shape=None, int8_matrix_shape=None)
    return replace(info, features=info.features - lost, limits=limits)
