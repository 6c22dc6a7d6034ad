"""Opens a model, and says what a file is if it is not one."""

import os
import stat
from pathlib import Path
from typing import TypeAlias

from google.protobuf.message import DecodeError

from vkengine.core.errors import InputTypeError, ModelError
from vkengine.onnx.loading.embedded import without_weights
from vkengine.onnx.loading.weights import WeightReader
from vkengine.onnx.messages import protos

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | protos.ModelProto

_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the real file with `git lfs pull`",
    b"<": "an HTML page; download the raw file",
    b"{": "JSON text, perhaps the error that a download ended with",
    b"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint; export it to ONNX",
    b"GGUF": "a GGUF file",
}


def open_model(source: Source) -> tuple[protos.ModelProto, WeightReader]:
    if isinstance(source, protos.ModelProto):
        if not source.HasField("graph"):
            raise ModelError("the model has no graph.")
        return source, WeightReader()
    if isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
        return _parse(data, "the data"), WeightReader(None, data)
    if not isinstance(source, str | os.PathLike):
        raise InputTypeError(
            f"a model is a path, bytes or an onnx.ModelProto, not a {type(source).__name__}."
            + " For a PyTorch module, use vke.from_torch." * hasattr(source, "state_dict")
        )
    path = Path(source).absolute()
    try:
        data = _read(path)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise ModelError(f"cannot read {str(path)!r}: {error.strerror}.") from None
    return _parse(data, repr(str(path))), WeightReader(path, data)


def _read(path: Path) -> bytes:
    """A copy rather than a mapping, since the file may be overwritten while it is in use."""
    with path.open("rb") as file:
        before, data, after = os.fstat(file.fileno()), file.read(), os.fstat(file.fileno())
    if stat.S_ISREG(before.st_mode) and before.st_mtime_ns != after.st_mtime_ns:
        raise ModelError(f"{str(path)!r} changed while it was being read; open it again.")
    return data


def _parse(data: bytes, subject: str) -> protos.ModelProto:
    try:
        model: protos.ModelProto = protos.ModelProto.FromString(without_weights(data))
        if model.HasField("graph") and (model.opset_import or model.ir_version < 3):
            return model
    except (DecodeError, IndexError, ValueError):
        pass
    start = data[:256].removeprefix(b"\xef\xbb\xbf").lstrip()
    known = (what for prefix, what in _IMPOSTORS.items() if start.startswith(prefix))
    cause = next(known, "truncated, damaged or in another format") if data else "empty"
    raise ModelError(f"{subject} is not an ONNX model: it is {cause}.")
