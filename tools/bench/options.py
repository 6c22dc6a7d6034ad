"""What one run of the benchmark was asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.bench.export import Exporter
from tools.bench.models import MODELS, Model
from tools.bench.outcome import Precision


@dataclass(frozen=True)
class Options:
    """The command line, which documents each field."""

    models: Sequence[str]
    architectures: Sequence[str]
    decoders: Sequence[str]
    batches: Sequence[int]
    peers: Sequence[str]
    exporter: Exporter
    small: bool
    seconds: float
    limit: float
    profile: Precision | None
    cache: Path

    def model(self, name: str) -> Model:
        """The named model, at the size that was asked for."""
        return MODELS[name].small() if self.small else MODELS[name]
