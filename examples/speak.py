"""Text to speech with a Piper voice, run from its ONNX file. It writes speech.wav.

The first run downloads the voice (60 MB). Pass a text as the argument to use your own, which needs
the program `espeak-ng` to find its pronunciation.
"""

import json
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import vkengine as vke

REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PHONEMES = "ðɪs vˈɔɪs ɹˈʌnz ˌɔn ˌɛni ɡɹˈæfɪks kˈɑːɹd."  # noqa: RUF001


def pronounce(text: str) -> str:
    command = ["espeak-ng", "-q", "--ipa", "-v", "en-us"]
    clauses = subprocess.check_output(command, input=text, encoding="utf-8").strip().splitlines()
    return ", ".join(clauses) + "."


def feeds_for(phonemes: str, config: dict) -> dict[str, np.ndarray]:
    """The voice expects a mark at each end, and a blank after every symbol."""
    table, settings = config["phoneme_id_map"], config["inference"]
    symbols = "_".join(["^", *(symbol for symbol in phonemes if symbol in table), "$"])
    ids = [number for symbol in symbols for number in table[symbol]]
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.float32([settings[key] for key in ("noise_scale", "length_scale", "noise_w")]),
    }


def main(phonemes: str) -> None:
    config = json.loads(Path(hf_hub_download(REPOSITORY, f"{VOICE}.json")).read_bytes())
    session = vke.Session(hf_hub_download(REPOSITORY, VOICE))
    print(f"Speaking on {session.device.info.name}")
    (audio,) = session.run(None, feeds_for(phonemes, config))

    rate = config["audio"]["sample_rate"]
    with wave.open("speech.wav", "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(rate)
        file.writeframes((audio.clip(-1, 1) * 32767).astype(np.int16).tobytes())
    print(f"Wrote {audio.size / rate:.1f} seconds to speech.wav")


if __name__ == "__main__":
    main(pronounce(" ".join(sys.argv[1:])) if sys.argv[1:] else PHONEMES)
