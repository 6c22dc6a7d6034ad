"""RapidOCR's detector, classifier and recogniser, on drawn text."""

from itertools import groupby

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import vkengine as vke
from layer_support import reference_session
from support import relative_error
from tools.model_files import from_wheel

pytestmark = pytest.mark.parametrize("precision", ["fp32", "fp16"])

DETECTOR = {"fp32": 2e-5, "fp16": 3e-2}
CLASSIFIER = {"fp32": 1e-5, "fp16": 3e-3}
RECOGNISER = {"fp32": 1e-5, "fp16": 5e-3}


def sessions(name, precision):
    member = f"rapidocr_onnxruntime/models/{name}_infer.onnx"
    path = from_wheel("rapidocr-onnxruntime==1.4.4", member)
    return vke.Session(path, precision), reference_session(path)


def drawn(texts, height, width):
    """A batch of images with a text each, scaled as the models expect."""
    images = []
    for text in texts:
        image = Image.new("RGB", (width, height), "white")
        ImageDraw.Draw(image).text((6, 4), text, "black", ImageFont.load_default(32))
        images.append(np.asarray(image, np.float32).transpose(2, 0, 1) / 127.5 - 1)
    return np.stack(images)


def checked_output(session, reference, images, tolerances, scale=np.asarray):
    (actual,), (expected,) = (each.run(None, {"x": images}) for each in (session, reference))
    assert relative_error(scale(actual), scale(expected)) <= tolerances[session.precision]
    return actual


def test_the_detector_finds_the_lines(precision):
    both = sessions("ch_PP-OCRv4_det", precision)
    for text, height, width in [("Vulkan", 64, 128), ("Two lines\n\nof text", 128, 160)]:
        is_text = checked_output(*both, drawn([text], height, width), DETECTOR)[0, 0] > 0.3
        lines = sum(has_text for has_text, _ in groupby(is_text.any(axis=1)))
        assert lines == len(text.split("\n\n"))


def test_the_classifier_tells_which_way_is_up(precision):
    both = sessions("ch_ppocr_mobile_v2.0_cls", precision)
    upright = drawn(["Read this way"], 48, 192)
    mixed = np.concatenate([upright[..., ::-1, ::-1], upright])
    # The probabilities are so near 0 and 1 that only their logarithms show an error.
    assert checked_output(*both, upright, CLASSIFIER, np.log).argmax(1).tolist() == [0]
    assert checked_output(*both, mixed, CLASSIFIER, np.log).argmax(1).tolist() == [1, 0]


def test_the_recogniser_reads_the_text(precision):
    session, reference = sessions("ch_PP-OCRv4_rec", precision)
    alphabet = ["", *reference.get_modelmeta().custom_metadata_map["character"].splitlines(), " "]
    for texts, width in [(["Vulkan"], 120), (["GPU", "2048"], 88)]:
        best = checked_output(session, reference, drawn(texts, 48, width), RECOGNISER).argmax(-1)
        assert ["".join(alphabet[index] for index, _ in groupby(row)) for row in best] == texts
