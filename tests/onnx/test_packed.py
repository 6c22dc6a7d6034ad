import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import vkengine as vke
from onnx_text import parse, run

pytestmark = pytest.mark.skipif(not onnx.defs.has("DequantizePacked"), reason="needs onnx 1.24")

# Elements and bytes of a block, and the bytes that hold exponents.
FORMATS = {
    "q4_0": (32, 18, [1]),
    "q4_1": (32, 20, [1, 3]),
    "q5_0": (32, 22, [1]),
    "q5_1": (32, 24, [1, 3]),
    "q8_0": (32, 34, [1]),
    "q8_1": (32, 36, [1]),
    "q2_k": (256, 84, [81, 83]),
    "q3_k": (256, 110, [109]),
    "q4_k": (256, 144, [1, 3]),
    "q5_k": (256, 176, [1, 3]),
    "q6_k": (256, 210, [209]),
    "iq4_nl": (32, 18, [1]),
    "mxfp4": (32, 17, [0]),
}


def model_for(name, shape):
    node = f'y = DequantizePacked <format = "gguf:{name}", shape = {shape}> (x)'
    return parse(f"(uint8[n] x) => (float[] y) {{ {node} }}", opset=29)


@pytest.mark.parametrize("name", FORMATS)
def test_random_blocks_match_the_reference(rng, name):
    elements, nbytes, exponents = FORMATS[name]
    blocks = rng.integers(0, 256, (6, nbytes), np.uint8)
    blocks[:, exponents] = blocks[:, exponents] & 0xBF | 0x20  # finite, and not tiny
    model, feeds = model_for(name, [3, 2 * elements]), {"x": blocks.ravel()}
    (expected,) = ReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_allclose(run(model, **feeds)[0], expected, rtol=1e-6, strict=True)


def test_other_formats_and_lengths_are_refused():
    with pytest.raises(vke.UnsupportedError, match="cannot be 'gguf:iq2_s'"):
        vke.Session(model_for("iq2_s", [256]))
    with pytest.raises(vke.InputError, match="is not gguf:q4_0 data"):
        run(model_for("q4_0", [32]), x=np.zeros(19, np.uint8))
