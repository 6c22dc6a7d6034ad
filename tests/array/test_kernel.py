from unittest import mock

import numpy as np
import pytest

import vkengine as vke
from support import assert_same, device_without, random_array
from vkengine import toolchain

SCALE = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform Parameters { float alpha; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < y.length()) y[i] += alpha * x[i];
}
"""

PARAMETERS = """#version 450
layout(constant_id = 3) const int LEVEL = 7;
layout(constant_id = 4) const bool FLAG = false;
layout(constant_id = 5) const float GAIN = 0.5;
layout(binding = 2) writeonly buffer Out { float data[]; } result;
layout(binding = 0) uniform Block { int whole; vec3 colour; float taps[2]; };
layout(push_constant) uniform Push { float real; uint count; };
void main() {
    float all[] = {LEVEL, float(FLAG), GAIN, whole, colour.z, taps[1], real, count};
    for (int i = 0; i < all.length(); i++) result.data[i] = all[i];
}
"""
GOOD_PARAMETERS = {"whole": 1, "colour": (2, 3, 4), "taps": np.arange(2), "real": 1, "count": 9}

TWO_RESULTS = """#version 450
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Whole { int whole[]; };
layout(binding = 2) writeonly buffer Part { float part[]; };
layout(push_constant) uniform Parameters { int count; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    whole[i] = int(floor(x[i]));
    part[i] = x[i] - floor(x[i]);
}
"""


def shader(declarations, body="y[0] = 1;"):
    output = "layout(binding = 0) buffer Y { uint y[]; };"
    return f"#version 450\n{declarations}\n{output}\nvoid main() {{ {body} }}\n"


def test_text_files_and_spirv_agree(rng, tmp_path):
    (tmp_path / "scale.comp").write_text(SCALE)
    toolchain.compile_glsl(tmp_path / "scale.comp", tmp_path / "scale.spv")
    kernels = [vke.Kernel(SCALE), vke.Kernel(tmp_path / "scale.comp")]
    with mock.patch.object(toolchain, "find_glslang", side_effect=AssertionError):
        binary = tmp_path / "scale.spv"
        kernels += [vke.Kernel(binary), vke.Kernel(binary.read_bytes()), vke.Kernel(SCALE)]
    a, y = rng.integers(-9, 9, 1001).astype(np.float32), vke.zeros(1001)
    with vke.profile() as profile:
        for kernel in kernels:
            kernel(y.size, x=a, y=y, alpha=2)
    assert " ".join(kernel.name for kernel in profile.kernels) == "kernel scale scale kernel kernel"
    assert_same(y, 10 * a)


def test_an_included_file_is_read_again(tmp_path):
    include = '#extension GL_GOOGLE_include_directive : require\n#include "value.glsl"'
    (tmp_path / "main.comp").write_text(shader(include, "y[0] = VALUE;"))
    y = vke.zeros(1, vke.uint32)
    for value in (3, 4):
        (tmp_path / "value.glsl").write_text(f"#define VALUE {value}\n")
        vke.Kernel(tmp_path / "main.comp")(1, y=y)
        assert y.item() == value


def test_a_damaged_or_unwritable_cache_does_no_harm(tmp_path, monkeypatch):
    compiler = toolchain.find_glslang()
    monkeypatch.setattr(toolchain, "find_glslang", lambda: compiler)
    monkeypatch.setenv("VKENGINE_CACHE", str(tmp_path))
    vke.Kernel(SCALE)
    (cached,) = tmp_path.glob("kernels/*.spv")
    cached.write_bytes(cached.read_bytes()[:200])
    assert repr(vke.Kernel(SCALE)) == "Kernel(kernel: x, y, alpha)"
    cached.write_bytes(cached.read_bytes().replace(b"alpha", b"gamma"))  # still valid SPIR-V
    assert repr(vke.Kernel(SCALE)) == "Kernel(kernel: x, y, alpha)"
    monkeypatch.setenv("VKENGINE_CACHE", str(cached))
    assert repr(vke.Kernel(SCALE)) == "Kernel(kernel: x, y, alpha)"


def test_parameters_take_their_declared_types():
    kernel, result = vke.Kernel(PARAMETERS), vke.zeros(8)
    kernel(1, result=result, **GOOD_PARAMETERS)
    assert result.tolist() == [7, 0, 0.5, 1, 4, 1, 1, 9]
    kernel(1, result=result, **GOOD_PARAMETERS, LEVEL=np.int8(-2), FLAG=True, GAIN=3)
    assert result.tolist()[:3] == [-2, 1, 3]


@pytest.mark.parametrize("wrap", [lambda f: f, vke.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("part", [np.s_[:5], np.s_[3:70], np.s_[64:67], np.s_[::-3], np.s_[:0]])
def test_a_view_is_written_and_its_neighbours_are_not(rng, part, wrap):
    def update(x, y):
        vke.Kernel(SCALE)(y.size, x=x[part], y=y[part], alpha=-1.0)

    a, b = random_array(rng, (2, 100))
    y = vke.asarray(b)
    wrap(update)(vke.asarray(a), y)
    b[part] -= a[part]
    assert_same(y, b)


def test_three_axes_and_a_specialized_workgroup():
    declarations = """layout(local_size_x_id = 0, local_size_y = 2) in;
                      layout(constant_id = 0) const uint WIDTH = 4;"""
    kernel = vke.Kernel(shader(declarations, "atomicAdd(y[0], 1);"))
    for constants, invocations in [({}, 12 * 4 * 5), ({"WIDTH": 5}, 10 * 4 * 5)]:
        y = vke.zeros(1, vke.uint32)
        kernel((9, 3, 5), y=y, **constants)
        assert y.item() == invocations


def test_a_pool_buffer_carries_data_between_kernels(device):
    source = SCALE.replace("+=", "=")
    scale, scratch, y = vke.Kernel(source), device.pool.allocate(12), vke.zeros(3)
    scale(3, x=np.float32([1, 2, 3]), y=scratch, alpha=2)
    scale(3, x=scratch, y=y, alpha=5)
    device.pool.recycle(scratch)
    assert y.tolist() == [10, 20, 30]
    for unusable in (scratch, device_without("float64,narrow").pool.allocate(12)):
        with pytest.raises(vke.InputError, match="was recycled, or is not on"):
            scale(3, x=unusable, y=y, alpha=1)


def test_several_results_under_compile_at_any_size(rng):
    kernel, traces = vke.Kernel(TWO_RESULTS), []

    @vke.compile
    def parts(x):
        traces.append(x.shape)
        whole, part = vke.empty(x.shape, vke.int32), vke.empty_like(x)
        kernel(x.size, x=(x * 8).T, whole=whole.T, part=part.T, count=x.size)
        return whole + 1, part

    for shape in [(3, 5), (70, 9), (3, 5)]:
        a = random_array(rng, shape)
        whole, part = parts(a)
        assert_same(whole, np.floor(a * 8).astype(np.int32) + 1)
        assert_same(part, a * 8 - np.floor(a * 8))
    assert len(traces) == 1


def test_a_kernel_sees_float32_between_half_precision_products(rng):
    def layers(x, weight):
        y = vke.ones_like(x)
        vke.Kernel(SCALE)(x.size, x=x @ weight, y=y, alpha=2)
        return y @ weight

    a, b = rng.integers(-2, 3, (2, 16, 16)).astype(np.float32)
    assert_same(vke.compile(layers, precision="fp16")(a, b), (1 + 2 * (a @ b)) @ b)


def test_writing_a_weight_reaches_the_programs_that_captured_it():
    weight = vke.ones(3)
    scaled = vke.compile(lambda x: x * (weight + 1))
    assert scaled(vke.ones(3)).tolist() == [2, 2, 2]
    vke.Kernel(SCALE)(3, x=vke.ones(3), y=weight, alpha=4)
    assert scaled(vke.ones(3)).tolist() == [6, 6, 6]


@pytest.mark.parametrize(
    ("threads", "changes", "message"),
    [
        (1, {"real": None}, "missing the argument 'real'"),
        (1, {"result": None}, "missing the argument 'result'"),
        (1, {"color": 1}, "has no 'color'; it takes result, whole, colour"),
        (1, {"whole": 1.5}, "'whole' takes 1 int, not 1.5"),
        (1, {"real": "1"}, "'real' takes 1 float"),
        (1, {"colour": (1, 2)}, "'colour' takes 3 floats"),
        (1, {"count": -1}, "-1 is out of range for the type of 'count'"),
        (1, {"LEVEL": 2**31}, "out of range for the type of 'LEVEL'"),
        (1, {"result": 3}, "an Array or a Buffer, not int"),
        (1, {"result": np.zeros(8, np.float32)}, "not readonly, so it takes an Array"),
        (1, {"result": lambda: vke.zeros(8, vke.int32)}, "holds float32, not int32"),
        (1, {"result": lambda: vke.broadcast_to(0.0, 8)}, "broadcast view"),
        (-1, {}, "one to three counts"),
        ((1, 1, 1, 1), {}, "one to three counts"),
        (2.0, {}, "expected an integer"),
        ((1, 2**33), {}, "workgroups"),
    ],
)
def test_bad_arguments(threads, changes, message):
    merged = {"result": vke.zeros(8), **GOOD_PARAMETERS, **changes}
    arguments = {k: v() if callable(v) else v for k, v in merged.items() if v is not None}
    with pytest.raises(vke.InputError, match=message):
        vke.Kernel(PARAMETERS)(threads, **arguments)


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (shader("", "y[0] = oops;"), vke.InputError, r"kernel.comp:4: 'oops'.*\n.*y\[0\] = oops;"),
        ("scale.comp", vke.InputError, "give a file as a pathlib.Path"),
        (b"not SPIR-V", vke.InputError, "not SPIR-V"),
        (None, vke.InputError, "not NoneType"),
        ("#version 450\nvoid main() {}", vke.InputError, "no buffer that it may write"),
        (shader("layout(binding=0) uniform U { int n; };"), vke.InputError, "shares binding 0"),
        (shader("layout(binding=1) uniform sampler2D s;"), vke.UnsupportedError, "binding 1"),
        (shader("layout(set=1, binding=2) buffer Z { int z; };"), vke.UnsupportedError, "set 0"),
    ],
)
def test_bad_sources(source, error, message):
    with pytest.raises(error, match=message):
        vke.Kernel(source)


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (shader("", "y[0] = uint(double(y[0]) / 3);"), vke.UnsupportedError, "float64 arithmetic"),
        (shader("layout(local_size_x = 64, local_size_y = 64) in;"), vke.InputError, "workgroup"),
    ],
)
def test_what_the_device_cannot_run(source, error, message):
    y = vke.zeros(1, vke.uint32, device=device_without("float64,narrow"))
    with pytest.raises(error, match=message):
        vke.Kernel(source)(1, y=y)


def pair(qualifier, body):
    return vke.Kernel(
        f"""#version 450
        layout(binding = 0) {qualifier} buffer X {{ float x[]; }};
        layout(binding = 1) coherent buffer Y {{ float y[]; }};
        void main() {{ int i = int(gl_WorkGroupID.x); {body} }}"""
    )


WRAPS = pytest.mark.parametrize("wrap", [lambda f: f, vke.compile], ids=["eager", "compiled"])


@WRAPS
def test_an_empty_array_has_length_zero(wrap):
    kernel, y = pair("readonly", "y[0] = x.length() > 0 ? x[0] * x.length() : 0;"), vke.ones(1)
    measure = wrap(lambda x, y: kernel(1, x=x, y=y))
    for x in (vke.ones(3), vke.zeros(0), vke.ones(64)[64:], vke.ones((2, 0))):
        measure(x, y)
        assert y.item() == x.size


@WRAPS
def test_a_readonly_buffer_holds_the_values_from_before_the_call(wrap):
    reverse, a = pair("readonly", "y[i] = x[x.length() - 1 - i];"), vke.arange(1000.0)
    wrap(lambda a: reverse(a.size, x=a, y=a))(a)
    assert_same(a, np.arange(1000, dtype=np.float32)[::-1])


@WRAPS
@pytest.mark.parametrize(
    ("first", "second"),
    [np.s_[:, :], np.s_[::2, ::2], np.s_[::2, 1::2], np.s_[:64, 64:], np.s_[:8, :]],
)
def test_written_buffers_may_share_memory(wrap, first, second):
    kernel, a = pair("coherent", "x[i] += 1; memoryBarrier(); y[i] *= 2;"), vke.arange(128.0)
    expected = a.numpy()
    expected[first][:8] += 1
    expected[second][:8] *= 2
    wrap(lambda a: kernel(8, x=a[first], y=a[second]))(a)
    assert_same(a, expected)


@WRAPS
def test_an_overlap_that_copying_would_lose_is_refused(wrap):
    kernel = pair("", "x[i] = y[i];")
    with pytest.raises(vke.InputError, match="'x' and 'y', which share some elements"):
        wrap(lambda a: kernel(4, x=a[1:], y=a))(vke.zeros(8))
