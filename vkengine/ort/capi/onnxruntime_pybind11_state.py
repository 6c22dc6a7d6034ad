"""The whole API in one namespace, as onnxruntime's extension module has it."""

# ruff: noqa: F403
from vkengine.ort.binding import *
from vkengine.ort.description import *
from vkengine.ort.devices import *
from vkengine.ort.environment import *
from vkengine.ort.errors import *
from vkengine.ort.options import *
from vkengine.ort.session import *
from vkengine.ort.values import *
