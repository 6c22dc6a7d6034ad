import runpy
from pathlib import Path

import cv2
import numpy as np

import vkengine as vke
from image_support import assert_close

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "image_pipeline.py")


def test_it_names_the_device_and_draws(capsys, device):
    runpy.run_path(EXAMPLE, run_name="__main__")
    heading, *picture = capsys.readouterr().out.splitlines()
    assert device.info.name in heading
    assert [len(line) for line in picture] == [64] * 18


def test_the_thumbnail_matches_opencv():
    example = runpy.run_path(EXAMPLE)
    frames, backdrop = example["draw_scene"]()
    composite = np.where(frames[0, ..., :1] < 50, backdrop, frames[0])
    expected = cv2.GaussianBlur(cv2.resize(composite, (64, 18)), (3, 3), 0)
    assert_close(example["thumbnail"](vke.asarray(frames), vke.asarray(backdrop)), expected)
