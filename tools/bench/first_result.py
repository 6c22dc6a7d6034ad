"""Prints the seconds from a model file to its first result: `MODEL FEEDS.npz OUTPUT.npy`.

This is a program of its own because it must start and end as an application does: with nothing
imported beforehand, and with the exit handlers that a forked worker skips.
"""

import compileall
import sys
from importlib.util import find_spec
from time import perf_counter

import numpy as np

import vkengine as vke


def compile_packages() -> None:
    """Write the bytecode that an installer would have, and that a checkout may lack."""
    for spec in filter(None, map(find_spec, ("vkengine", "vulkan"))):
        for folder in spec.submodule_search_locations or ():
            compileall.compile_dir(folder, quiet=2)


def main(model: str, feeds_file: str, output_file: str) -> None:
    feeds = dict(np.load(feeds_file))
    start = perf_counter()
    (output,) = vke.Session(model, precision="fp16").run(None, feeds)
    print(perf_counter() - start)
    np.save(output_file, output)


if __name__ == "__main__":
    main(*sys.argv[1:])
