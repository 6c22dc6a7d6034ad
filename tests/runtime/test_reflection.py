import contextlib
import struct

import pytest

import vkengine as vke
from vkengine.array import kernel_source
from vkengine.runtime.pipelines import shaders
from vkengine.runtime.pipelines.reflection import reflect

SOURCE = """#version 450
layout(local_size_x = 8, local_size_y = 2) in;
layout(constant_id = 4) const int LEVEL = -7;
layout(constant_id = 9) const bool FLAG = true;
layout(binding = 3) readonly buffer X { vec4 x[]; };
layout(binding = 1) buffer Y { uint y[]; };
layout(std140, binding = 0) uniform Block { float gain; ivec3 size; float taps[2]; };
layout(push_constant) uniform Push { uint count; };
void main() { y[count] = FLAG ? uint(x[LEVEL + size.x].x * gain * taps[1]) : 0; }
"""


@pytest.fixture(scope="module")
def shader():
    return kernel_source.load(SOURCE, None)


def test_the_interface_is_read_from_the_code(shader):
    interface = shader.interface
    assert interface.buffers == {"x": (3, False), "y": (1, True)}
    assert interface.elements == {"x": "f", "y": "I"}
    assert interface.constants == {"LEVEL": (4, "i", -7), "FLAG": (9, "I", True)}
    assert interface.local_size == (8, 2, 1)
    pushed = interface.push_constants
    assert pushed.struct.pack(*pushed.flatten({"count": 5})) == struct.pack("<I", 5)


def test_blocks_are_packed_at_the_declared_offsets(shader):
    block = shader.interface.uniforms[0]
    packed = block.struct.pack(*block.flatten({"gain": 2, "size": [3, -4], "taps": [5, 6]}))
    assert packed == struct.pack("<f12x3i4xf12xf", 2, 3, -4, 0, 5, 6)


def test_code_that_is_cut_short_is_refused(shader):
    for length in range(0, len(shader.code), 3):
        with pytest.raises(vke.InputError):
            reflect(shader.code[:length])


def test_damaged_code_raises_only_our_errors(rng, shader):
    for _ in range(300):
        code = bytearray(shader.code)
        code[rng.integers(len(code))] ^= 1 << rng.integers(8)
        with contextlib.suppress(vke.Error):
            reflect(bytes(code))


def test_the_variant_with_the_most_usable_features_is_chosen():
    assert shaders.builtin("elementwise").features == set()
    assert shaders.builtin("elementwise", frozenset({"narrow", "coopmat"})).features == {"narrow"}
