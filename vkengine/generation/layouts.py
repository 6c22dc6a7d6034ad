"""Picks a model's ONNX files, as optimum, transformers.js and onnxruntime-genai name them."""

import posixpath
import re
import shlex
from collections import defaultdict
from typing import NamedTuple

from vkengine.core.errors import InputError, ModelError
from vkengine.generation.folders import Folder

# Longer stems come first, since whatever follows a stem is the variant.
_FILE = re.compile(
    r"(decoder_model_merged|decoder_with_past_model|decoder_model|encoder_model|embed_tokens|model)"
    r"(?:[_.-](.+))?\.onnx"
)
# A merged decoder holds its weights once, where a pair of decoders holds them twice.
_DECODERS = ("decoder_model_merged", "decoder_model", "model")
_USUAL_FOLDERS = ("", "onnx")
_MOST_LISTED = 12


class ModelFiles(NamedTuple):
    """File names. `with_past` takes over from `decoder` after the first step."""

    decoder: str
    with_past: str | None = None
    encoder: str | None = None
    embedding: str | None = None

    @property
    def subfolder(self) -> str:
        return posixpath.dirname(self.decoder)


def choose_layout(folder: Folder, variant: str | None, task: str) -> ModelFiles:
    """The files of one variant. `task` is optimum's name, for the advice on exporting."""
    if folder.chosen is not None:
        if variant is not None:
            raise InputError(f"{folder.source!r} is one file, so it has no variant {variant!r}.")
        layouts = _by_file_name(folder).values()
        return next((x for x in layouts if x.decoder == folder.chosen), ModelFiles(folder.chosen))
    variants = _by_file_name(folder) | _by_genai_config(folder)
    graphs = [name for name in folder.names if name.endswith(".onnx")]
    if not variants and len(graphs) == 1:
        variants = {"": ModelFiles(graphs[0])}
    if not variants:
        lacks = "no ONNX decoder" if graphs else "no ONNX file"
        raise ModelError(
            f"{folder.source!r} has {lacks}; it holds {_listed(graphs or folder.names)}. "
            + _export_advice(folder, task)
        )
    if variant is None and len(variants) == 1:
        return next(iter(variants.values()))
    endings = [name for name in variants if posixpath.basename(name) == variant]
    name = endings[0] if len(endings) == 1 and variant not in variants else variant or ""
    if name not in variants:
        lacks = "no default variant" if variant is None else f"no variant {variant!r}"
        offered = [f"{name!r}" if name else "the default (None)" for name in sorted(variants)]
        raise InputError(
            f"{folder.source!r} has {lacks}. It has {', '.join(offered)}, in {_listed(graphs)}. "
            + _export_advice(folder, task)
        )
    return variants[name]


def _by_file_name(folder: Folder) -> dict[str, ModelFiles]:
    groups: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name in folder.names:
        subfolder, base = posixpath.split(name)
        parts = _FILE.fullmatch(base)
        if parts and (parts[1] not in _DECODERS or folder.chosen in (None, name)):
            groups[subfolder, parts[2] or ""][parts[1]] = name
    layouts: dict[str, ModelFiles] = {}
    for (subfolder, suffix), files in sorted(groups.items()):
        stem = next((stem for stem in _DECODERS if stem in files), None)
        if stem == "decoder_model" and "decoder_with_past_model" not in files and "model" in files:
            stem = "model"
        if stem is not None:
            # A variant may quantize its decoder alone.
            files = groups.get((subfolder, ""), {}) | files
            with_past = files.get("decoder_with_past_model") if stem == "decoder_model" else None
            others = files.get("encoder_model"), files.get("embed_tokens")
            layouts.setdefault(
                _variant(subfolder, suffix), ModelFiles(files[stem], with_past, *others)
            )
    return layouts


def _by_genai_config(folder: Folder) -> dict[str, ModelFiles]:
    layouts = {}
    for name in folder.names:
        subfolder, base = posixpath.split(name)
        if base == "genai_config.json":
            model = folder.json(name).get("model", {})
            files = [
                posixpath.join(subfolder, model.get(part, {}).get("filename", ""))
                for part in ("decoder", "encoder", "embedding")
            ]
            decoder, encoder, embedding = (x if x in folder.names else None for x in files)
            if decoder is not None:
                layouts[_variant(subfolder)] = ModelFiles(decoder, None, encoder, embedding)
    return layouts


def _variant(subfolder: str, suffix: str = "") -> str:
    return suffix if subfolder in _USUAL_FOLDERS else posixpath.join(subfolder, suffix).rstrip("/")


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(map(repr, names[:_MOST_LISTED])) + more or "nothing"


def _export_advice(folder: Folder, task: str) -> str:
    if task == "text-generation" and folder.json("config.json").get("is_encoder_decoder"):
        task = "text2text-generation"
    model = shlex.quote(folder.repository or folder.source)
    return (
        "To export a PyTorch model, install optimum-onnx and run: "
        f"optimum-cli export onnx --model {model} --task {task}-with-past FOLDER"
    )
