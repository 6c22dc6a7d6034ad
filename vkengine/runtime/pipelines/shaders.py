"""Compiled shaders, and the choice among the variants that the build made of each."""

from functools import cache
from pathlib import Path

from vkengine.core.errors import DeviceError
from vkengine.runtime.pipelines.reflection import reflect

_FOLDER = Path(__file__).parents[2] / "spirv"


class Shader:
    """SPIR-V with its interface. `features` are those that its variant was compiled for."""

    def __init__(self, name: str, code: bytes, features: frozenset[str] = frozenset()) -> None:
        self.name = name
        self.code = code
        self.features = features
        self.interface = reflect(code)


@cache
def builtin(name: str, features: frozenset[str] = frozenset()) -> Shader:
    """The variant of a built-in shader that uses the most of a device's `features`.

    A name such as "pack_strips.bfloat16" asks for a variant with that option.
    """
    features |= set(name.split(".")[1:])
    variants = {
        frozenset(path.name.split(".")[1:-1]): path
        for pattern in (f"{name}.spv", f"{name}.*.spv")
        for path in sorted(_FOLDER.glob(pattern))
    }
    usable = [needed for needed in variants if needed <= features]
    if not usable:
        raise DeviceError(f"shader '{name}' has not been built; run tools/build_shaders.py.")
    best = max(usable, key=len)
    return Shader(name, variants[best].read_bytes(), best)


def resolve(shader: str | Shader, features: frozenset[str]) -> Shader:
    return builtin(shader, features) if isinstance(shader, str) else shader
