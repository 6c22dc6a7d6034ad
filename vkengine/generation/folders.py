"""The files of a model, in a folder or in a repository of the Hugging Face Hub."""

import json
import os
import posixpath
import re
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

from vkengine.core.errors import InputError, InputTypeError, ModelError
from vkengine.onnx.loading import hub

ModelSource: TypeAlias = str | os.PathLike[str]

_ADDRESS = re.compile(r"(hf://([^/@]+/[^/@]+)(?:@([^/]+))?)(?:/(.*?))?/*")
# Deep enough for `cpu_and_mobile/cpu-int4/model.onnx`, without searching a whole disk.
_PATTERNS = ("*", "*/*", "*/*/*")


class Folder:
    """A model's files by their relative names. Those on the Hub are fetched when first asked for.

    If the source names one ONNX file, this is the folder around it and `chosen` is that file.
    """

    def __init__(self, source: ModelSource) -> None:
        if not isinstance(source, str | os.PathLike):
            raise InputTypeError(
                f"a model is a folder or hf://owner/repo, not a {type(source).__name__}."
            )
        self.source = os.fspath(source)
        self.chosen: str | None = None
        self.repository: str | None = None
        if self.source.startswith("hf://"):
            self._root, self.names = self._list_repository()
        else:
            self._root, self.names = self._list_folder()

    def path(self, name: str) -> Path:
        """Where a file lies on this machine. An ONNX file has its external data beside it."""
        if self.repository is None:
            return Path(self._root, name)
        address = f"{self._root}/{name}"
        return hub.fetch_model(address) if name.endswith(".onnx") else hub.fetch(address)

    def find(self, name: str, near: str) -> str | None:
        """The file of this name in the subfolder `near`, or else in the closest one above it."""
        while (candidate := posixpath.join(near, name)) not in self.names:
            if not near:
                return None
            near = posixpath.dirname(near)
        return candidate

    def text(self, name: str, near: str = "") -> str | None:
        if (found := self.find(name, near)) is None:
            return None
        try:
            return self.path(found).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ModelError(f"{found} in {self.source!r} is not UTF-8 text.") from None

    def json(self, name: str, near: str = "") -> dict[str, Any]:
        """The contents of a configuration file, which are empty if there is no such file."""
        text = self.text(name, near)
        try:
            contents = {} if text is None else json.loads(text)
        except ValueError as error:
            raise ModelError(f"{name} in {self.source!r} is not valid JSON: {error}.") from None
        if not isinstance(contents, dict):
            raise ModelError(f"{name} in {self.source!r} does not hold a JSON object.")
        return contents

    def _list_folder(self) -> tuple[str, list[str]]:
        root = Path(self.source).expanduser().absolute()
        if root.is_file():
            file, root = root, root.parent.parent if root.parent.name == "onnx" else root.parent
            self.chosen = file.relative_to(root).as_posix()
        elif not root.is_dir():
            raise FileNotFoundError(
                f"there is no folder {self.source!r}. A model on the Hub is hf://owner/repo."
            )
        return str(root), _files_under(root, ("*", "onnx/*") if self.chosen else _PATTERNS)

    def _list_repository(self) -> tuple[str, list[str]]:
        parts = _ADDRESS.fullmatch(self.source)
        if parts is None:
            raise InputError(f"{self.source!r} is not of the form hf://owner/repo[@revision].")
        root, self.repository, revision, inside = parts.groups()
        names = hub.list_files(parts[2], revision and unquote(revision))
        if inside in names:
            self.chosen = inside
        elif inside:
            root = f"{root}/{inside}"
            names = [x.removeprefix(f"{inside}/") for x in names if x.startswith(f"{inside}/")]
        return root, names


def _files_under(root: Path, patterns: tuple[str, ...]) -> list[str]:
    paths = [x.relative_to(root) for pattern in patterns for x in root.glob(pattern) if x.is_file()]
    return sorted(x.as_posix() for x in paths if not any(p.startswith(".") for p in x.parts))
