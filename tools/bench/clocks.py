"""Gives every engine the same clocks on an NVIDIA GPU.

NVIDIA's driver keeps the clocks up while any CUDA context exists. With Vulkan alone it lowers them
to as little as a fifth after a pause or under light load, and takes seconds to raise them again.
"""

import ctypes
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def steady_clocks() -> Iterator[None]:
    """Keep an idle CUDA context open in another process, if there is CUDA."""
    with subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE) as holder:
        try:
            yield
        finally:
            holder.terminate()


def _hold_context() -> None:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
    sys.stdin.read()  # This ends too if the benchmark is killed.


if __name__ == "__main__":
    _hold_context()
