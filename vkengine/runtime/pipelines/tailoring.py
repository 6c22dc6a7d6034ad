"""Edits to a built-in shader's SPIR-V that GLSL and specialization constants cannot express."""

import re
import struct
from collections.abc import Sequence

from vkengine.runtime.device.quirks import FloatControls

_HEADER_BYTES = 20
_NAME, _ENTRY_POINT, _EXECUTION_MODE, _CAPABILITY, _FUNCTION_CALL = 5, 15, 16, 17, 57
_LOAD, _DECORATE, _SELECTION_MERGE, _SWITCH = 61, 71, 247, 251
_NO_CONTRACTION = 42
# Each is a capability, and the execution mode that needs it.
_KEEP_INFINITIES, _ROUND_TO_EVEN, _KEEP_SUBNORMALS = (4466, 4461), (4467, 4462), (4464, 4459)
_ALLOWS_FMA = b"PRECISE_ALLOWS_FMA\0"
_NEEDS_SUBNORMALS = b"NEEDS_HALF_SUBNORMALS\0"


def _words(*words: int) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


def _pattern(*parts: int | bytes) -> re.Pattern[bytes]:
    """Of exact words, and expressions. Searching is far quicker than decoding each instruction."""
    escaped = [re.escape(_words(part)) if isinstance(part, int) else part for part in parts]
    return re.compile(b"".join(escaped), re.DOTALL)


# An instruction's first word is its length and its opcode.
_STEP_NAME = _pattern(5 << 16 | _NAME, rb"(.{4})do_step(\d+)\(")
_SELECTORS = (  # The names of variables that hold some bits of a step, and where those lie.
    (_pattern(3 << 16 | _NAME, b"(.{4})op\0\0"), 0, 127),
    (_pattern(4 << 16 | _NAME, b"(.{4})op_kind\0"), 11, 7),
)
_CALL = _pattern(4 << 16 | _FUNCTION_CALL, b".{8}(?P<function>.{4})")
_SWITCH_ON_VARIABLE = _pattern(
    *(4 << 16 | _LOAD, b".{8}(?P<variable>.{4})"),
    *(3 << 16 | _SELECTION_MERGE, b".{8}(?P<switch>%c\0)" % _SWITCH),
)
_PRECISE = _pattern(3 << 16 | _DECORATE, b".{4}", _NO_CONTRACTION)


def for_formula(code: bytes, steps: Sequence[int]) -> bytes:
    """Without the steps and the operations that this program of `formula.glsl` does not use.

    Drivers would find them dead too, but only after inlining every operation into every step.
    """
    idle = {function for function, step in _STEP_NAME.findall(code) if int(step) >= len(steps)}
    code = _CALL.sub(lambda call: b"" if call["function"] in idle else call[0], code)
    values = {  # that the variables of each name take
        variable: {step >> shift & mask for step in steps}
        for name, shift, mask in _SELECTORS
        for variable in name.findall(code)
    }
    for switch in reversed(list(_SWITCH_ON_VARIABLE.finditer(code))):
        if (used := values.get(switch["variable"])) is not None:
            start = switch.start("switch")
            length = struct.unpack_from("<2H", code, start)[1]
            _, selector, default, *cases = struct.unpack_from(f"<{length}I", code, start)
            kept = [
                x for i in range(0, len(cases), 2) if cases[i] in used for x in cases[i : i + 2]
            ]
            shorter = _words(3 + len(kept) << 16 | _SWITCH, selector, default, *kept)
            code = code[:start] + shorter + code[start + 4 * length :]
    return code


def with_float_controls(code: bytes, controls: FloatControls) -> bytes:
    wanted = [(*_KEEP_INFINITIES, 32)] * controls.keep_infinities
    wanted += [(*_ROUND_TO_EVEN, 16)] * controls.round_halves_to_even
    if controls.keep_half_subnormals and _NEEDS_SUBNORMALS in code:
        wanted.append((*_KEEP_SUBNORMALS, 16))
    if controls.drop_precise and _ALLOWS_FMA in code:
        code = _PRECISE.sub(b"", code)
    # Capabilities come first in a module, and execution modes follow its entry point.
    end, opcode, main = _HEADER_BYTES, 0, 0
    while opcode != _ENTRY_POINT:
        opcode, length, _, main = struct.unpack_from("<2H2I", code, end)
        end += 4 * length
    capabilities = [_words(2 << 16 | _CAPABILITY, capability) for capability, _, _ in wanted]
    modes = [_words(4 << 16 | _EXECUTION_MODE, main, mode, bits) for _, mode, bits in wanted]
    parts = code[:_HEADER_BYTES], *capabilities, code[_HEADER_BYTES:end], *modes, code[end:]
    return b"".join(parts)
