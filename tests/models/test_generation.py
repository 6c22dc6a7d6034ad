"""Published language and speech models, exported by the tools that people use."""

import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import vkengine as vke
from tools.model_files import kept
from vkengine.generation.audio import RATE, AudioReader

pytestmark = [pytest.mark.large, pytest.mark.filterwarnings("ignore:::transformers")]

SMOLLM2, T5 = "HuggingFaceTB/SmolLM2-135M-Instruct", "google-t5/t5-small"
WHISPER = "openai/whisper-tiny"
QUESTION = [{"role": "user", "content": "Why is the sky blue?"}]
SENTENCES = [
    "The weather is very nice today, so we are going to the park.",
    "My brother works at a hospital in the city.",
    "Please remember to buy milk and bread on your way home.",
    "The train leaves the station early in the morning.",
    "She has been learning to play the piano for many years.",
    "We should finish this project before the end of the month.",
    "The children are playing football in the garden.",
    "I would like a cup of coffee with a little sugar.",
    "There is a small restaurant at the end of the street.",
    "He forgot his umbrella at the office yesterday.",
    "The library is closed on Sunday afternoon.",
    "Our teacher told us a story about the ocean.",
    "They are building a new bridge across the river.",
    "My computer stopped working in the middle of the night.",
    "The mountains are covered with snow in the winter.",
    "You can find the answer on the last page of the book.",
    "The doctor said that I should drink more water.",
    "We watched an interesting movie about animals.",
    "The airport is about one hour from the hotel.",
    "Her birthday party will be on Saturday evening.",
    "The company is looking for a new manager.",
    "I need to clean the kitchen before dinner.",
    "The museum has a large collection of old pictures.",
    "Everyone in the village knows the old farmer.",
    "The president will speak on television tonight.",
    "My grandmother makes the best chocolate cake.",
    "The students are waiting for the results of the test.",
    "It is important to sleep well before a long journey.",
    "The police found the missing car in the forest.",
    "Our neighbours have two dogs and a black cat.",
    "The meeting was moved to the second floor.",
    "Fresh vegetables are cheaper at the market.",
    "Thank you very much for listening to this recording.",
]


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers", reason="needs the `export` extra")


def exported(name, requirements, *command):
    """Exporters want other versions of some packages, which go in front of those installed."""

    def write(scratch):
        subprocess.run([sys.executable, "-m", "venv", scratch / "venv"], check=True)
        paths = sysconfig.get_paths(
            "venv", {"base": scratch / "venv", "platbase": scratch / "venv"}
        )
        Path(paths["purelib"], "outer.pth").write_text(os.linesep.join(site.getsitepackages()))
        python = Path(paths["scripts"], "python")
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True)
        subprocess.run([python, "-m", *command, scratch / name], check=True, cwd=scratch)
        return scratch / name

    return kept(name, write)


def by_optimum(repository, task):
    command = "optimum.commands.optimum_cli", "export", "onnx", "--model", repository
    requirements = ["optimum-onnx==0.1.*", "sentencepiece"]
    return exported(
        f"{Path(repository).name}-optimum", requirements, *command, f"--task={task}-with-past"
    )


def test_smollm2_writes_what_transformers_writes_over_two_turns(transformers):
    lm = vke.LanguageModel(by_optimum(SMOLLM2, "text-generation"), "fp32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    reference = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype="float32")
    messages = list(QUESTION)
    for _ in range(2):
        feeds = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        expected = reference.generate(**feeds, max_new_tokens=12)[0, feeds.input_ids.shape[1] :]
        reply = lm.generate(messages, 12)
        assert reply == tokenizer.decode(expected, skip_special_tokens=True)
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": "Grass?"}]


def test_t5_writes_what_transformers_writes(transformers):
    folder, prompt = (
        by_optimum(T5, "text2text-generation"),
        f"translate English to German: {SENTENCES[0]}",
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    feeds = tokenizer(prompt, return_tensors="pt")
    reference = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5)
    expected = reference.generate(**feeds, max_new_tokens=40)[0].tolist()[1:-1]
    assert vke.LanguageModel(folder, "fp32").generate(prompt) == tokenizer.decode(expected)
    separate = vke.LanguageModel(folder / "decoder_model.onnx", "fp32")
    assert list(separate.stream_ids(feeds.input_ids[0].tolist())) == expected


TINY = {
    "vocab_size": 96,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "num_experts_per_tok": 2,
    "max_position_embeddings": 256,
    "initializer_range": 0.15,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def tiny_gpt_oss(transformers):
    sizes = {"intermediate_size": 96, "num_local_experts": 8, "sliding_window": 6}
    return transformers.GptOssForCausalLM(transformers.GptOssConfig(**TINY, **sizes))


def tiny_qwen3_5(transformers):
    rotary = {"rope_type": "default", "partial_rotary_factor": 0.25, "mrope_section": [3, 3, 2]}
    text = TINY | {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
        "num_experts": 8,
        "moe_intermediate_size": 32,
        "rope_parameters": rotary | {"rope_theta": 1e4, "mrope_interleaved": True},
    }
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
    config = transformers.Qwen3_5MoeConfig(text_config=text, vision_config=vision)
    return transformers.Qwen3_5MoeForConditionalGeneration(config)


@pytest.mark.parametrize("make", [tiny_gpt_oss, tiny_qwen3_5])
def test_experts_with_sliding_or_recurrent_state(transformers, tmp_path, make):
    import tokenizers
    import torch

    torch.manual_seed(0)
    reference = make(transformers).eval()
    reference.save_pretrained(tmp_path)
    words = tokenizers.models.WordLevel({f"w{n}": n for n in range(96)}, "w0")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words))
    tokenizer.save_pretrained(tmp_path)
    command = "onnxruntime_genai.models.builder", "-i", tmp_path, "-p", "fp32", "-e", "cpu"
    options = "--extra_options", "exclude_embeds=false", "hf_token=false", "-o"
    folder = exported(f"{make.__name__}-genai", ["onnxruntime-genai==0.18.*"], *command, *options)
    lm = vke.LanguageModel(folder, "fp32")
    for ids in ([5, 9, 33], list(range(3, 60, 3))):
        written = reference.generate(torch.tensor([ids]), max_new_tokens=12, do_sample=False)
        assert list(lm.stream_ids(ids, 12)) == [n for n in written[0, len(ids) :] if n != 2]


@pytest.mark.usefixtures("transformers")
def test_four_bit_smollm2_writes_what_onnxruntime_writes():
    command = "onnxruntime_genai.models.builder", "-m", SMOLLM2, "-p", "int4", "-e", "cpu"
    # At other levels onnxruntime rounds the activations to 8 bits.
    options = "--extra_options", "accuracy_level=0", "hf_token=false", "-o"
    folder = exported("SmolLM2-genai", ["onnxruntime-genai==0.18.*"], *command, *options)
    lm, reference = (
        vke.LanguageModel(folder, "fp32"),
        onnxruntime.InferenceSession(folder / "model.onnx"),
    )
    ids = lm.tokenizer.encode_chat(QUESTION)
    names = [x.name for x in reference.get_inputs() if x.name.startswith("past")]
    cache, expected = [np.zeros((1, 3, 0, 64), np.float32)] * len(names), []
    for step in range(16):
        feeds = {"input_ids": [expected[-1:] or ids], "attention_mask": [[1] * (len(ids) + step)]}
        logits, *cache = reference.run(None, feeds | dict(zip(names, cache, strict=True)))
        expected.append(int(logits[0, -1].argmax()))
    assert list(lm.stream_ids(ids, 16)) == expected


@pytest.fixture(scope="module")
def whisper(transformers):
    return vke.SpeechModel(by_optimum(WHISPER, "automatic-speech-recognition"), "fp32")


def spoken(sentences, folder, voice="en-us"):
    if not shutil.which("espeak-ng"):
        pytest.skip("needs the program espeak-ng")
    parts = []
    for sentence in sentences:
        command = ["espeak-ng", "-v", voice, "-s", "150", "-w", folder / "a.wav", sentence]
        subprocess.run(command, check=True)
        parts += [
            AudioReader(folder / "a.wav").peek(30 * RATE),
            np.zeros(RATE * 3 // 5, np.float32),
        ]
    return np.concatenate(parts)


@pytest.mark.parametrize(
    ("sentences", "language", "task"),
    [
        (SENTENCES[3:5], "en", "transcribe"),
        (
            ["Guten Morgen. Das Wetter ist heute sehr schön, und wir gehen in den Park."],
            "de",
            "translate",
        ),
    ],
)
def test_whisper_writes_what_transformers_writes(
    whisper, transformers, tmp_path, sentences, language, task
):
    samples = spoken(sentences, tmp_path, language)
    processor = transformers.AutoProcessor.from_pretrained(WHISPER)
    reference = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)
    feeds = processor(samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True)
    tokens = reference.generate(**feeds, task=task, return_timestamps=True)
    result = whisper.transcribe(samples, task=task)
    assert result.text == processor.decode(tokens[0], skip_special_tokens=True).strip() != ""
    assert result.language == language


def test_whisper_invents_nothing_in_noise(whisper, rng):
    assert whisper.transcribe(rng.standard_normal(8 * RATE) * 0.003).text == ""


def test_whisper_hears_each_sentence_of_two_minutes_once(whisper, tmp_path):
    samples = spoken(SENTENCES, tmp_path)
    assert len(samples) >= 120 * RATE
    heard = re.split(r"(?<=[.?!]) ", whisper.transcribe(samples).text)
    # The voice is so mechanical that some words are misheard.
    likeness = [[SequenceMatcher(None, x, said).ratio() for said in SENTENCES] for x in heard]
    assert np.argmax(likeness, axis=1).tolist() == list(range(len(SENTENCES))), heard
