"""Finding a model's files. A folder stands in for the Hub."""

import shutil

import pytest

import tiny_decoders as tiny
import vkengine as vke
from vkengine.generation.folders import Folder
from vkengine.generation.layouts import ModelFiles, choose_layout

WEB = [
    "onnx/decoder_model.onnx", "onnx/decoder_with_past_model.onnx", "onnx/encoder_model.onnx",
    "onnx/decoder_model_merged.onnx", "onnx/decoder_model_merged_q4.onnx",
    "onnx/encoder_model_q4.onnx", "onnx/decoder_model_merged_q4f16.onnx",
]  # fmt: skip
NESTED = ["cpu/int4/model.onnx", "gpu/fp16/model.onnx"]


def with_files(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.mark.parametrize(
    ("names", "variant", "expected"),
    [
        (["model.onnx", "model_q4.onnx", "._model.onnx"], None, ModelFiles("model.onnx")),
        (["model.onnx", "onnx/model_q4.onnx"], "q4", ModelFiles("onnx/model_q4.onnx")),
        (["onnx/model_q4.onnx"], None, ModelFiles("onnx/model_q4.onnx")),
        (["llama.onnx"], None, ModelFiles("llama.onnx")),
        (WEB, None, ModelFiles(WEB[3], encoder=WEB[2])),
        (WEB[:3], None, ModelFiles(*WEB[:3])),
        (WEB, "q4", ModelFiles(WEB[4], encoder=WEB[5])),
        (WEB, "q4f16", ModelFiles(WEB[6], encoder=WEB[2])),
        (NESTED, "int4", ModelFiles(NESTED[0])),
        (NESTED, "gpu/fp16", ModelFiles(NESTED[1])),
    ],
)
def test_the_files_of_a_variant(tmp_path, names, variant, expected):
    assert choose_layout(Folder(with_files(tmp_path, names)), variant, "") == expected


def test_one_file_brings_its_companions(tmp_path):
    folder = Folder(with_files(tmp_path, WEB) / WEB[4])
    assert choose_layout(folder, None, "") == ModelFiles(WEB[4], encoder=WEB[5])
    assert choose_layout(Folder(tmp_path / WEB[0]), None, "") == ModelFiles(*WEB[:3])


@pytest.mark.parametrize(
    ("names", "variant", "error", "message"),
    [
        (["model.safetensors"], None, vke.ModelError, r"no ONNX file.*model\.safetensors"),
        (WEB, "q8", vke.InputError, "no variant 'q8'.*'q4', 'q4f16'"),
        (NESTED, None, vke.InputError, "no default variant.*'cpu/int4', 'gpu/fp16'"),
    ],
)
def test_an_error_lists_what_is_there_and_how_to_export(tmp_path, names, variant, error, message):
    advice = ".*optimum-cli export onnx .* --task text-generation-with-past"
    with pytest.raises(error, match=message + advice):
        vke.LanguageModel(with_files(tmp_path, names), variant=variant)


def test_an_incomplete_or_damaged_model_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="hf://owner/repo"):
        vke.LanguageModel(tmp_path / "absent")
    folder = tiny.save(tmp_path, tiny.random_weights(), "encoder, separate")
    with pytest.raises(vke.ModelError, match="not a decoder"):
        vke.LanguageModel(folder / "encoder_model.onnx")
    (folder / "encoder_model.onnx").unlink()
    with pytest.raises(vke.ModelError, match="needs an encoder"):
        vke.LanguageModel(folder)
    (folder / "decoder_with_past_model.onnx").unlink()
    with pytest.raises(vke.ModelError, match=r"keeps no cache.*-with-past"):
        vke.LanguageModel(folder)
    (folder / "config.json").write_text("{")
    with pytest.raises(vke.ModelError, match=r"config\.json .* is not valid JSON"):
        vke.LanguageModel(folder)


def test_only_the_needed_files_are_fetched_and_then_serve_offline(tmp_path, monkeypatch):
    served, weights = tmp_path / "served", tiny.random_weights(1)
    tiny.save(served, tiny.random_weights(), "merged")
    tiny.save(served, weights, "merged", suffix="_q4")
    cached = tmp_path / "models--owner--repo"
    snapshot = cached / "snapshots" / "commit"
    (with_files(cached, ["refs/main"]) / "refs/main").write_text("commit")

    def names_in(folder):
        return sorted(x.relative_to(folder).as_posix() for x in folder.rglob("*") if x.is_file())

    def download(repository, name, revision):
        return shutil.copy(served / name, with_files(snapshot, [name]) / name)

    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    for listing in (lambda *_, **__: names_in(served), offline):
        monkeypatch.setattr("huggingface_hub.list_repo_files", listing)
        lm = vke.LanguageModel("hf://owner/repo", "fp32", variant="q4")
        assert list(lm.stream_ids([1, 2], 1)) == tiny.greedy(weights, [1, 2], 1)
        assert names_in(snapshot) == ["config.json", "onnx/decoder_model_merged_q4.onnx"]
    with pytest.raises(vke.ModelError, match="no route"):
        vke.LanguageModel("hf://owner/other")
