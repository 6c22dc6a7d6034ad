import runpy
from pathlib import Path

import pytest

import vkengine as vke
from support import relative_error

pytestmark = pytest.mark.large

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "gpt2.py")


def test_it_writes_what_transformers_writes():
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    example = runpy.run_path(EXAMPLE)
    prompt = [464, 1266, 1517, 546, 2877]
    reference = transformers.GPT2LMHeadModel.from_pretrained(example["REPOSITORY"])
    with torch.no_grad():
        logits = reference(torch.tensor([prompt])).logits[0, -1].numpy()
        text = reference.generate(torch.tensor([prompt]), max_new_tokens=6, do_sample=False)

    model = example["GPT2"](example["REPOSITORY"])
    actual = model.logits(vke.asarray(prompt), vke.arange(5), model.empty_cache(7))
    assert relative_error(actual, logits) < 1e-5
    assert prompt + example["generate"](model, prompt, 6) == text[0].tolist()
