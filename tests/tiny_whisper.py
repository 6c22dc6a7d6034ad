"""A model with Whisper's inputs and tokens, which follows a script, and audio files to feed it."""

import av
import numpy as np

from tiny_decoders import Graph, save_tokenizer, write_json

RATE, SECONDS = 16_000, 4
SPECIAL = [
    "<|endoftext|>", "<|startoftranscript|>", "<|en|>", "<|de|>", "<|translate|>", "<|transcribe|>",
    "<|nospeech|>", "<|notimestamps|>",
]  # fmt: skip
END, START, ENGLISH, GERMAN, TRANSLATE, TRANSCRIBE, NO_SPEECH, _, ZERO = range(256, 265)
VOCABULARY, CONTEXT = ZERO + 50 * SECONDS + 1, 64


def tokens_of(script):
    """Numbers are times in seconds, and strings are text."""
    parts = [x.encode() if isinstance(x, str) else [ZERO + round(x * 50)] for x in script]
    return [token for part in parts for token in part]


def save(folder, script, first=GERMAN, multilingual=True, sureness=30, fallback=END):
    """After the prefix it writes the script and ends. Where a rule forbids that, `fallback`."""
    prefix = [first, TRANSCRIBE] if multilingual else []
    tokens = [*prefix, *tokens_of(script), END][:CONTEXT]
    table = np.zeros((CONTEXT, VOCABULARY), np.float32)
    table[:, ZERO:] = -30
    table[:, fallback] = sureness / 2
    table[range(len(tokens)), tokens] = sureness
    table[0, tokens[0]] = 30

    g = Graph()
    features = g.input("input_features", ["batch", 80, 100 * SECONDS])
    g.output("last_hidden_state", g.ReduceMean(features, [2]))
    g.save(folder / "encoder_model.onnx")

    g = Graph()
    g.input("encoder_hidden_states", ["batch", 80, 1])
    ids = g.Unsqueeze(g.Cast(g.input("input_ids", ["batch", "sequence"], 7), to=1), [1, 3])
    past = g.input("past_key_values.0.decoder.key", ["batch", 1, "past", 1])
    g.output("logits", g.Gather(table, g.input("cache_position", ["sequence"], 7)))
    g.output("present.0.decoder.key", g.Concat(past, ids, axis=2))
    g.save(folder / "decoder_model_merged.onnx")
    write_json(folder / "config.json", max_target_positions=CONTEXT, is_multilingual=multilingual)
    save_tokenizer(folder, SPECIAL)
    return folder


def tone(seconds, rate=RATE, hertz=440):
    return np.sin(np.arange(round(seconds * rate)) * (2 * np.pi * hertz / rate), dtype="f4") / 2


def write_audio(path, channels, rate=RATE, codec="pcm_s16le"):
    channels = np.atleast_2d(channels).astype(np.float32)
    layout = "mono" if len(channels) == 1 else "stereo"
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(channels, "fltp", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path
