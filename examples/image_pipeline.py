"""An image pipeline on the four core kernels: select, squeeze, interp and gaussian.

It draws a scene, replaces the green screen behind its subject, and makes a soft thumbnail, all on
the GPU. Nothing is downloaded.
"""

import numpy as np

import vkengine as vke

HEIGHT, WIDTH = 360, 640
SHADES = " .:-=+*#%@"


def draw_scene() -> tuple[np.ndarray, np.ndarray]:
    """A batch of one frame with a ring before a green screen, and a backdrop to put behind it."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    is_ring = abs(np.hypot(x - WIDTH / 2, y - HEIGHT / 2) - 110) < 35
    frame = np.where(is_ring[..., None], (255, 240, 200), (0, 255, 0))
    backdrop = np.stack([x * 160 // WIDTH, x * 120 // WIDTH, y * 255 // HEIGHT], axis=-1)
    return frame[None].astype(np.uint8), backdrop.astype(np.uint8)


def thumbnail(frames: vke.Array, backdrop: vke.Array) -> vke.Array:
    frame = vke.squeeze(frames, axis=0, copy=True)
    is_screen = frame[..., :1] < 50
    composite = vke.where(is_screen, backdrop, frame)
    smaller = vke.image.resize(composite, size=(18, 64), mode="bilinear")
    return vke.image.gaussian_blur(smaller, ksize=3)


def main() -> None:
    print(f"Device: {vke.default_device().info.name}")
    frames, backdrop = map(vke.asarray, draw_scene())
    result = thumbnail(frames, backdrop).numpy()  # Only this line waits for the GPU.
    for row in result.mean(axis=-1):
        print("".join(SHADES[int(value) * len(SHADES) // 256] for value in row))


if __name__ == "__main__":
    main()
