"""Each operation of `vkengine.image` beside OpenCV."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import vkengine as vke
from tools.bench.engines import OURS, ours
from tools.bench.isolation import run_isolated
from tools.bench.options import Options
from tools.bench.outcome import Measured, Results
from tools.bench.tables import Table, cell, rival_cell
from tools.bench.timing import Workload

KERNELS, PEER = f"{OURS} kernels", "opencv"
SMALL_DIVISOR = 10
# A uint8 result may be off by one, which is this much of a typical pixel.
TOLERANCE = 1 / 128
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Case(NamedTuple):
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    inputs: tuple[NDArray[Any], ...]


def frame_size(miniature: bool) -> tuple[int, int]:
    divisor = SMALL_DIVISOR if miniature else 1
    return 2160 // divisor, 3840 // divisor


@cache  # Drawing the frames takes longer than most operations on them.
def cases(miniature: bool) -> dict[str, Case]:
    import cv2

    rng, image = np.random.default_rng(0), vke.image
    height, width = frame_size(miniature)
    frame = rng.integers(256, size=(height, width, 3), dtype=np.uint8)
    video = rng.integers(256, size=(height * 3 // 2, width), dtype=np.uint8)
    small, side = (height * 5 // 18, width * 5 // 18), width // 6
    kernel, taps = rng.random((5, 5), np.float32) / 12, rng.random(7, np.float32) / 3
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), 20, 1.1)
    tilt = np.vstack([turn, [0.1 / width, 0.2 / height, 1]])
    square = np.ones((5, 5), np.uint8)

    def letterbox(x: NDArray[Any]) -> Any:
        rows = round(height * side / width)
        top, bottom = (side - rows) // 2, (side - rows + 1) // 2
        resized = cv2.resize(x, (side, rows))
        return cv2.copyMakeBorder(resized, top, bottom, 0, 0, cv2.BORDER_CONSTANT, value=[114] * 3)

    def normalize(x: NDArray[Any]) -> Any:
        parameters = cv2.dnn.Image2BlobParams()
        parameters.mean = tuple(255 * np.array(IMAGENET_MEAN))
        parameters.scalefactor = tuple(1 / 255 / np.array(IMAGENET_STD))
        return cv2.dnn.blobFromImageWithParams(x, parameters)

    def suppress(boxes: NDArray[Any], scores: NDArray[Any]) -> Any:
        rectangles: Any = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(np.float64)
        return cv2.dnn.NMSBoxes(rectangles, scores.tolist(), 0.25, 0.45)

    def on_frame(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Case:
        return Case(ours, theirs, (frame,))

    def resize(mode: str, flag: int) -> Case:
        theirs = partial(cv2.resize, dsize=small[::-1], interpolation=flag)
        return on_frame(partial(image.resize, size=small, mode=mode), theirs)

    def convert(source: str, target: str, code: int, data: NDArray[Any] = frame) -> Case:
        ours = partial(image.convert_color, source=source, target=target)
        return Case(ours, partial(cv2.cvtColor, code=code), (data,))

    return {
        "resize, nearest": resize("nearest", cv2.INTER_NEAREST),
        "resize, bilinear": resize("bilinear", cv2.INTER_LINEAR),
        "resize, bicubic": resize("bicubic", cv2.INTER_CUBIC),
        "resize, area": resize("area", cv2.INTER_AREA),
        "gaussian_blur 5x5": on_frame(
            image.gaussian_blur, lambda x: cv2.GaussianBlur(x, (5, 5), 0)
        ),
        "gaussian_blur 31x31": on_frame(
            lambda x: image.gaussian_blur(x, 31), lambda x: cv2.GaussianBlur(x, (31, 31), 0)
        ),
        "box_blur 5x5": on_frame(lambda x: image.box_blur(x, 5), lambda x: cv2.blur(x, (5, 5))),
        "sobel": on_frame(lambda x: image.sobel(x, 1, 0), lambda x: cv2.Sobel(x, cv2.CV_32F, 1, 0)),
        "separable_filter 7x7": on_frame(
            lambda x: image.separable_filter(x, taps, taps),
            lambda x: cv2.sepFilter2D(x, -1, taps, taps),
        ),
        "filter2d 5x5": on_frame(
            lambda x: image.filter2d(x, kernel), lambda x: cv2.filter2D(x, -1, kernel)
        ),
        "erode 5x5": on_frame(lambda x: image.erode(x, 5), lambda x: cv2.erode(x, square)),
        "dilate 5x5": on_frame(lambda x: image.dilate(x, 5), lambda x: cv2.dilate(x, square)),
        "warp_affine": on_frame(
            lambda x: image.warp_affine(x, turn), lambda x: cv2.warpAffine(x, turn, (width, height))
        ),
        "warp_perspective": on_frame(
            lambda x: image.warp_perspective(x, tilt),
            lambda x: cv2.warpPerspective(x, tilt, (width, height)),
        ),
        "convert_color, RGB to BGR": convert("rgb", "bgr", cv2.COLOR_RGB2BGR),
        "convert_color, RGB to gray": convert("rgb", "gray", cv2.COLOR_RGB2GRAY),
        "convert_color, NV12 to RGB": convert("nv12", "rgb", cv2.COLOR_YUV2RGB_NV12, video),
        "letterbox": on_frame(lambda x: image.letterbox(x, side).image, letterbox),
        "normalize": on_frame(lambda x: image.normalize(x, IMAGENET_MEAN, IMAGENET_STD), normalize),
        "non_max_suppression": Case(
            lambda boxes, scores: image.non_max_suppression(boxes, scores, 0.45, 0.25),
            suppress,
            _detections(rng, 840 if miniature else 8400),
        ),
    }


def _detections(rng: np.random.Generator, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    corners, sides = rng.uniform(0, 540, (count, 2)), rng.uniform(30, 100, (count, 2))
    return np.hstack([corners, corners + sides]).astype(np.float32), rng.random(count, np.float32)


def measure(options: Options) -> Results:
    """Nothing without OpenCV, which is also the reference."""
    results: Results = defaultdict(dict)
    for columns in ((OURS, KERNELS), (PEER,)) if PEER in options.peers else ():
        jobs = {
            (name, column): partial(_measure, options, name, column)
            for name in cases(options.small)
            for column in columns
        }
        for (name, column), outcome in run_isolated(jobs, options.limit).items():
            results[name][column] = outcome
    return results


def _measure(options: Options, name: str, column: str) -> Measured:
    case = cases(options.small)[name]
    workload = Workload(partial(case.theirs, *case.inputs))
    expected = np.asarray(workload.call())
    if column != PEER:
        timed = ours.kernels_only if column == KERNELS else ours.queued
        workload = timed(partial(case.ours, *map(vke.asarray, case.inputs)))
    return workload.measure(expected, TOLERANCE, options.seconds, bool(options.profile))


def tables(options: Options, results: Results) -> list[Table]:
    height, width = frame_size(options.small)
    rows = [
        {
            "Operation": name,
            KERNELS: cell(row[KERNELS]),
            f"{OURS} per call": cell(row[OURS]),
            "OpenCV, CPU": rival_cell(row[OURS], row[PEER]),
        }
        for name, row in results.items()
    ]
    note = (
        "Milliseconds, with the image already on the device. Kernels are timed by the GPU; a call "
        "is timed by the host over many queued calls, so it includes Python."
    )
    return [Table(f"vkengine.image on {width}x{height} RGB uint8", note, rows)] if rows else []
