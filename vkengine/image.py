"""Image operations with OpenCV's results, on HW, HWC and NHWC arrays."""

from vkengine.frontend.image import *  # noqa: F403
from vkengine.frontend.image import __all__ as __all__
