"""What a model's configuration files say about decoding."""

from collections import ChainMap
from typing import Any

from vkengine.core.errors import ModelError
from vkengine.generation.folders import Folder

_CONTEXT = (
    "context_length", "max_target_positions", "max_position_embeddings", "n_positions",
    "max_seq_len", "seq_length", "n_ctx",
)  # fmt: skip
_WIDTH = ("hidden_size", "d_model", "n_embd")
_HEADS = ("num_attention_heads", "decoder_attention_heads", "num_heads", "n_head")


class Config:
    """The settings of all the files, under the several names that each of them goes by."""

    def __init__(self, folder: Folder, subfolder: str) -> None:
        model = folder.json("config.json", subfolder)
        genai = folder.json("genai_config.json", subfolder).get("model", {})
        files = [
            folder.json("generation_config.json", subfolder),
            genai,
            genai.get("decoder") or {},
            model.get("text_config") or {},
            model,
            folder.json("preprocessor_config.json", subfolder),
        ]
        given = [{key: value for key, value in x.items() if value is not None} for x in files]
        self.settings: ChainMap[str, Any] = ChainMap(*given)

    def number(self, *names: str) -> int | None:
        """The value of the first of these settings that the model has."""
        name = next((name for name in names if name in self.settings), None)
        if name is not None and type(self.settings[name]) is not int:
            raise ModelError(f"the model's {name} is {self.settings[name]!r:.80}, not an integer.")
        return None if name is None else int(self.settings[name])

    def tokens(self, name: str) -> list[int]:
        """A setting that holds one token or a list of them."""
        value = self.settings.get(name, [])
        tokens = value if isinstance(value, list) else [value]
        if any(type(token) is not int for token in tokens):
            raise ModelError(f"the model's {name} is {value!r:.80}, not a list of token ids.")
        return [token for token in tokens if token >= 0]

    @property
    def context(self) -> int | None:
        """The most tokens that the model can attend to, if it has a limit."""
        length = self.number(*_CONTEXT)
        return length if length and length > 0 else None

    @property
    def cached_heads(self) -> int | None:
        return self.number("num_key_value_heads", *_HEADS)

    @property
    def head_size(self) -> int | None:
        width, heads = self.number(*_WIDTH), self.number(*_HEADS)
        stated = self.number("head_size", "head_dim", "d_kv")
        return stated or (width // heads if width and heads else None)
