"""Image operations with OpenCV's results, on HW, HWC and NHWC arrays."""

from vkengine.ops.image import *  # noqa: F403
from vkengine.ops.image import __all__ as __all__
