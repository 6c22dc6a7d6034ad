"""Turns what a user gives `Kernel` into a checked shader."""

import functools
import hashlib
import os
import re
import tempfile
from pathlib import Path

from vkengine import toolchain
from vkengine.core.cache_files import read_checked, write_checked
from vkengine.core.errors import InputError, InputTypeError, UnsupportedError
from vkengine.runtime.pipelines.shaders import Shader

_SPIRV_MAGIC = b"\x03\x02\x23\x07"
_NEWEST_SPIRV = (1, 5)  # what Vulkan 1.2 takes


def load(source: str | os.PathLike[str] | bytes, name: str | None) -> Shader:
    if isinstance(source, os.PathLike):
        path = Path(source)
        content = path.read_bytes()
        if not content.startswith(_SPIRV_MAGIC):
            content = _spirv(content.decode(errors="replace"), path)
        return _shader(name or path.stem, content)
    if isinstance(source, str):
        if "#version" not in source:
            raise InputError("GLSL text needs a #version line; give a file as a pathlib.Path.")
        return _shader(name or "kernel", _spirv(source, None))
    if isinstance(source, bytes | bytearray | memoryview):
        return _shader(name or "kernel", bytes(source))
    raise InputTypeError(
        f"a kernel is made of GLSL text, a Path or SPIR-V bytes, not {type(source).__name__}."
    )


@functools.cache  # Devices keep pipelines by shader object, so equal code must give the same one.
def _shader(name: str, code: bytes) -> Shader:
    shader = Shader(name, code)
    interface = shader.interface
    if (code[6], code[5]) > _NEWEST_SPIRV:
        raise UnsupportedError(f"{name} is too new; compile it with --target-env vulkan1.2.")
    if "main" not in interface.entry_points:
        raise InputError(f"{name} has no compute entry point called main.")
    if not any(binding.writable for binding in interface.buffers.values()):
        raise InputError(f"{name} has no buffer that it may write, so it can have no effect.")
    for buffer, binding in interface.buffers.items():
        if binding.slot in interface.uniforms:
            raise InputError(f"{name}: '{buffer}' shares binding {binding.slot} with a uniform.")
    return shader


def _spirv(text: str, path: Path | None) -> bytes:
    if "#include" in text:  # Its own text does not tell whether the result has changed.
        return _compile(text, path)
    digest = hashlib.sha256(repr((toolchain.GLSLANG_FLAGS, text)).encode()).hexdigest()
    cached = toolchain.cache_dir() / "kernels" / f"{digest}.spv"
    if code := read_checked(cached):
        return code
    write_checked(cached, code := _compile(text, path))
    return code


def _compile(text: str, path: Path | None) -> bytes:
    try:
        toolchain.find_glslang()
    except toolchain.ToolchainError as error:
        raise UnsupportedError(f"GLSL needs glslangValidator, unlike SPIR-V: {error}") from error
    with tempfile.TemporaryDirectory() as scratch:
        source, output = path or Path(scratch, "kernel.comp"), Path(scratch, "kernel.spv")
        if path is None:
            source.write_text(text, encoding="utf-8")
        try:
            toolchain.compile_glsl(source, output)
        except toolchain.ToolchainError as error:
            log = _with_source_lines(str(error), source, text).replace(scratch + os.sep, "")
            raise InputError(f"the kernel does not compile:\n{log}") from None
        return output.read_bytes()


def _with_source_lines(log: str, source: Path, text: str) -> str:
    lines = dict(enumerate(text.split("\n"), 1))
    place = rf"^{re.escape(str(source.absolute()))}:(\d+): .*"
    return re.sub(
        place, lambda m: f"{m[0]}\n    {lines.get(int(m[1]), '').strip()}", log, flags=re.MULTILINE
    )
