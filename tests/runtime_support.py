"""Devices of a test's own, and ways to watch or replace the calls that reach the driver."""

import contextlib
import os
from unittest import mock

import vkengine as vke
from vkengine.runtime.device.api import vk

KIB, MIB = 1 << 10, 1 << 20


def open_device(debug="0", **settings):
    """The default device opened anew, with `VKENGINE_` variables given in lower case."""
    variables = {f"VKENGINE_{name.upper()}": value for name, value in settings.items()}
    index = vke.default_device().info.index
    with mock.patch.dict(os.environ, variables, VKENGINE_DEBUG=debug):
        return vke.Device(index)


@contextlib.contextmanager
def intercepted(names, replacement):
    """Send calls of these Vulkan functions to `replacement(name, real_function, arguments)`."""

    def wrapper(name, real):
        return lambda *arguments: replacement(name, real, arguments)

    with mock.patch.multiple(vk, **{name: wrapper(name, getattr(vk, name)) for name in names}):
        yield


@contextlib.contextmanager
def calls_to(*names):
    """A list of the names of these Vulkan functions, in the order that they are called."""
    calls = []

    def note(name, real, arguments):
        calls.append(name)
        return real(*arguments)

    with intercepted(names, note):
        yield calls
