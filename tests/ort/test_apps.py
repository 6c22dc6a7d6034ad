"""Published applications, unmodified, on onnxruntime and then under `vkengine exec`.

Each test is skipped unless its application is installed, as the `apps` extra does.
"""

import importlib.util
import json
import shutil
import subprocess
import sys
import textwrap
import wave

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from support import relative_error
from tools.model_files import from_hub

pytestmark = pytest.mark.large


@pytest.fixture
def both(tmp_path, device):
    """Run Python with some arguments in both ways, and return what `read` makes of each."""

    def both(*arguments, read=lambda printed: json.loads(printed.splitlines()[-1])):
        results = []
        for launcher in ([], ["-m", "vkengine", "exec"]):
            command = [sys.executable, *launcher, *arguments]
            result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
            assert (f"ONNX models on {device.name}" in result.stderr) == bool(launcher)
            results.append(read(result.stdout))
        return results

    return both


def needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason="needs the `apps` extra")


@needs("rapidocr")
def test_rapidocr_reads_the_same_text(both, tmp_path):
    page = Image.new("RGB", (320, 128), "white")
    ImageDraw.Draw(page).text(
        (12, 12), "Vulkan reads\n2048 pages", "black", ImageFont.load_default(40)
    )
    page.save(tmp_path / "page.png")
    expected, actual = both(
        "-c",
        "import json; from rapidocr import RapidOCR\n"
        "print(json.dumps(RapidOCR(params={'Det.limit_side_len': 128})('page.png').txts))",
    )
    assert actual == expected
    assert "2048" in actual[1]


@needs("magika")
def test_magika_gives_the_same_labels(both, tmp_path):
    shutil.copy(textwrap.__file__, tmp_path / "a")
    (tmp_path / "b").write_text(
        json.dumps([{"id": i, "name": f"n{i}"} for i in range(50)], indent=2)
    )
    expected, actual = both(
        "-c",
        "import json; from magika import Magika\n"
        "print(json.dumps([x.output.label for x in Magika().identify_paths(['a', 'b'])]))",
    )
    assert actual == expected == ["python", "json"]


@needs("piper")
def test_piper_speaks_the_same_sound(both, tmp_path):
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice, _ = (from_hub("rhasspy/piper-voices", name + suffix) for suffix in ("", ".json"))

    def samples(_):
        with wave.open(str(tmp_path / "speech.wav")) as sound:
            return np.frombuffer(sound.readframes(sound.getnframes()), np.int16)

    without_noise = ["--noise-scale", "0", "--noise-w-scale", "0"]
    expected, actual = both(
        "-m", "piper", "-m", voice, "-f", "speech.wav", *without_noise, "--", "Hello.", read=samples
    )
    assert expected.std() > 1000
    assert relative_error(actual, expected) < 1e-3


@needs("fastembed")
def test_fastembed_gives_the_same_vectors(both, tmp_path):
    settings = ["config", "special_tokens_map", "tokenizer", "tokenizer_config"]
    for name in ["onnx/model.onnx", *(f"{name}.json" for name in settings)]:
        path = from_hub("Xenova/all-MiniLM-L6-v2", name)
        (tmp_path / path.name).symlink_to(path)
    expected, actual = both(
        "-c",
        "import json; from fastembed import TextEmbedding\n"
        "model = TextEmbedding('sentence-transformers/all-MiniLM-L6-v2', 'cache',\n"
        "                      specific_model_path='.', local_files_only=True)\n"
        "print(json.dumps([x.tolist() for x in model.embed(['Yes.', 'Is the train late?'])]))",
    )
    assert relative_error(actual, expected) < 1e-5
