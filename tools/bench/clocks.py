"""Gives every engine the same clocks on an NVIDIA GPU, as `VKENGINE_KEEP_CLOCKS` gives vkengine."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Reading its input also ends it if the benchmark is killed.
_HOLDER = "import sys, vkengine; vkengine.default_device(); print(flush=True); sys.stdin.read()"


@contextmanager
def steady_clocks() -> Iterator[None]:
    """Keep a device open with that setting, in another process."""
    with subprocess.Popen(
        [sys.executable, "-c", _HOLDER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"VKENGINE_KEEP_CLOCKS": "1"},
    ) as holder:
        try:
            assert holder.stdout is not None
            holder.stdout.readline()
            yield
        finally:
            holder.terminate()
