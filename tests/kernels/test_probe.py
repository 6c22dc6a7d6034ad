"""Matrix units that fail their first check are left alone, and the answers stay right."""

import numpy as np
import pytest

import vkengine as vke
from support import device_posing_as, random_array, softmax
from vkengine.core.errors import CompilerError
from vkengine.kernels.common import fragment_layout
from vkengine.kernels.probe import MatrixUnits
from vkengine.runtime.device import quirks
from vkengine.runtime.pipelines.creation import Pipelines


@pytest.fixture(autouse=True)
def unproven(device, monkeypatch):
    if "coopmat" not in device.info.features:
        pytest.skip("needs cooperative matrices")
    monkeypatch.setattr(quirks, "is_proven", lambda chip: False)


def kernels_of_attention(rng, device):
    q, k, v = random_array(rng, (3, 1, 20, 16), np.float16)
    expected = softmax(q.astype(float) @ k.mT / 4) @ v
    for _ in range(2):
        with vke.profile(device) as report:
            result = vke.nn.scaled_dot_product_attention(vke.asarray(q, device=device), k, v)
        np.testing.assert_allclose(result, expected, atol=5e-3)
    return {kernel.name for kernel in report.kernels}


def test_sound_units_pass(caplog):
    device = device_posing_as()
    assert MatrixUnits(device).arrangement is not None
    assert not caplog.text


def test_attention_that_is_wrong_is_not_used(rng, monkeypatch, caplog):
    describe = fragment_layout.describe
    monkeypatch.setattr(  # as if each row lay in one invocation
        fragment_layout, "describe", lambda *facts: describe(*facts)._replace(lane_bit_columns=0)
    )
    assert "attention" not in kernels_of_attention(rng, device_posing_as())
    assert caplog.text.count("wrong results") == 1


def test_attention_needs_float16_sums(rng):
    assert "attention" not in kernels_of_attention(rng, device_posing_as(has_half_sums=False))


@pytest.mark.parametrize("shader", ["matmul_coopmat", "locate_elements", "attention"])
def test_a_shader_that_does_not_compile_is_not_used(rng, monkeypatch, caplog, shader):
    compile_ = Pipelines._compile

    def refuse(pipelines, module, *rest):
        if module.shader.name == shader:
            raise CompilerError(f"could not compile shader '{shader}'")
        return compile_(pipelines, module, *rest)

    monkeypatch.setattr(Pipelines, "_compile", refuse)
    assert not {shader, "attention"} & kernels_of_attention(rng, device_posing_as())
    assert caplog.text.count("could not compile") == 1
