"""NVIDIA's compiler keeps arrays in memory once calls nest too deeply, even calls that never run.

One level too many makes quantized products two to four times as slow, and no answer shows it.
"""

from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np

import vkengine

DEEPEST = 12  # counting `main`
WITHOUT_ARRAYS_IN_LOOPS = {"double", "extended"}
NAME, ENTRY_POINT, FUNCTION, FUNCTION_CALL = 5, 15, 54, 57


def longest_chain_of_calls(code):
    words, position = np.frombuffer(code, np.uint32).tolist(), 5
    names, callees = {}, defaultdict(set)
    while position < len(words):
        length, opcode = divmod(words[position], 2**16)
        if opcode == NAME:
            text = code[4 * (position + 2) : 4 * (position + length)]
            names[words[position + 1]] = text.rstrip(b"\0").decode().partition("(")[0]
        elif opcode == ENTRY_POINT:
            main = words[position + 2]
        elif opcode == FUNCTION:
            caller = words[position + 2]
        elif opcode == FUNCTION_CALL:
            callees[caller].add(words[position + 3])
        position += length

    @cache
    def chain(function):
        return [names[function], *max(map(chain, callees[function]), key=len, default=[])]

    return chain(main)


def test_calls_nest_no_deeper_than_nvidia_optimises():
    files = Path(vkengine.__file__).parent.glob("spirv/*.spv")
    chains = {path.name: longest_chain_of_calls(path.read_bytes()) for path in files}
    too_deep = {name: " > ".join(chain) for name, chain in chains.items() if len(chain) > DEEPEST}
    assert {name.partition(".")[0] for name in too_deep} == WITHOUT_ARRAYS_IN_LOOPS, too_deep
