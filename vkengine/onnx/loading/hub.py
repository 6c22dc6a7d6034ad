"""Fetches `hf://owner/repo[@revision]/file.onnx` into the Hugging Face cache."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeGuard
from urllib.parse import unquote

from vkengine.core.errors import InputError, ModelError
from vkengine.onnx.loading.external import data_files
from vkengine.onnx.loading.files import Source, open_model

_SCHEME = "hf://"
_ADDRESS = re.compile(_SCHEME + r"([^/@]+/[^/@]+)(?:@([^/]+))?/(.+)")


def portable(source: Source) -> Source:
    """The source in a form that pickles, and that means the same in another working folder."""
    if isinstance(source, bytearray | memoryview):
        return bytes(source)
    if isinstance(source, str | os.PathLike) and not _is_address(source):
        return Path(source).absolute()
    return source


def resolve(source: Source) -> Source:
    """For an address, the path of the model, with its external data beside it. Else `source`."""
    return fetch_model(source) if _is_address(source) else source


def fetch_model(address: str) -> Path:
    """The path of an ONNX file, with its external data beside it."""
    repository, revision, name = _parts(address)
    path = _download(repository, revision, name)
    for location in filter(_is_inside, data_files(open_model(path)[0])):  # Loading refuses others.
        beside = posixpath.join(posixpath.dirname(name), location)
        _download(repository, revision, posixpath.normpath(beside))
    return path


def fetch(address: str) -> Path:
    """The path of any one file."""
    return _download(*_parts(address))


def list_files(repository: str, revision: str | None) -> list[str]:
    """The names of a repository's files. Without a network, those that were fetched before."""
    from huggingface_hub import constants, list_repo_files

    try:
        with _explained(f"{_SCHEME}{repository}"):
            return sorted(list_repo_files(repository, revision=revision))
    except ModelError:
        cached = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
        branch = cached / "refs" / (revision or "main")
        snapshot = cached / "snapshots" / (branch.read_text() if branch.is_file() else branch.name)
        if not snapshot.is_dir():
            raise
    return sorted(x.relative_to(snapshot).as_posix() for x in snapshot.rglob("*") if x.is_file())


def _parts(address: str) -> tuple[str, str | None, str]:
    parts = _ADDRESS.fullmatch(address)
    if parts is None or not _is_inside(parts[3]):
        raise InputError(f"{address!r} is not of the form hf://owner/repo[@revision]/file.onnx.")
    return parts[1], parts[2] and unquote(parts[2]), parts[3]


def _is_address(source: Source) -> TypeGuard[str]:
    return isinstance(source, str) and source.startswith(_SCHEME)


def _is_inside(name: str) -> bool:
    return not name.startswith("/") and ".." not in re.split(r"[/\\]", name)


def _download(repository: str, revision: str | None, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    with _explained(f"{_SCHEME}{repository}/{name}"):
        return Path(hf_hub_download(repository, name, revision=revision))


@contextmanager
def _explained(address: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.HFValidationError as error:
        raise InputError(f"{address}: {error}") from None
    except Exception as error:  # Which HTTP library's errors these are depends on the version.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 404):
            raise FileNotFoundError(
                f"{address} was not found. If the repository is private or gated, set HF_TOKEN."
            ) from error
        raise ModelError(f"could not download {address}: {error}") from error
