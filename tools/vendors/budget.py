"""Reads a worker's records, puts each compiler's statistics in common terms, and judges them."""

import json
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tools.vendors.chips import Chip

MOST_TIMES_THE_MEDIAN = 10
_SIZES = ("TILE_ROWS", "TILE_COLUMNS", "TILE_DEPTH", "SLICES", "HEAD_DEPTH", "HELD", "STEPS")
# The names that RADV, ANV and Honeykrisp give each figure. AMD's scalar registers spill only into
# vector registers, so they do not count.
_FIGURES = {
    "registers": ("VGPRs", "Max live registers", "GPRs"),
    "spills": ("Spilled VGPRs", "Spill Count", "Spills"),
    "scratch": ("Scratch size", "Scratch Memory Size", "Scratch"),
    "occupancy": ("Subgroups per SIMD", "Max dispatch width", "Threads"),
}


class Pipeline(NamedTuple):
    title: str
    seconds: float
    registers: int
    spills: int
    scratch: int
    occupancy: int

    @staticmethod
    def of(record: dict[str, Any]) -> "Pipeline":
        constants, known = record["constants"], record["statistics"]
        sizes = [f"{name}={constants[name]}" for name in _SIZES if constants.get(name)]
        title = " ".join([f"#{record['number']}", record["workload"], record["shader"], *sizes])
        figures = {}
        for figure, names in _FIGURES.items():
            if not (found := [known[name] for name in names if name in known]):
                raise LookupError(f"the driver reports no {figure}, only {', '.join(known)}")
            figures[figure] = found[0]
        return Pipeline(title, record["seconds"], **figures)


@dataclass
class Outcome:
    """Of all the workloads on one chip."""

    chip: Chip
    subgroup_size: int = 0
    matrix: list[int] | None = None
    pipelines: list[Pipeline] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)

    def read(self, path: Path) -> None:
        for record in map(json.loads, path.read_text().splitlines()):
            if "warning" in record:
                self.complaints.append(record["warning"])
            elif "shader" in record:
                self.pipelines.append(Pipeline.of(record))
            else:
                self.subgroup_size, self.matrix = record["subgroup_size"], record["matrix"]

    @property
    def median_seconds(self) -> float:
        return statistics.median([pipeline.seconds for pipeline in self.pipelines] or [0])

    def slow(self) -> list[Pipeline]:
        most = MOST_TIMES_THE_MEDIAN * self.median_seconds
        return [pipeline for pipeline in self.pipelines if pipeline.seconds > most]

    def keep_quicker(self, again: "Outcome") -> None:
        """Take each pipeline's time from a second run if that is less. Noise only ever adds."""

        def key(pipeline: Pipeline) -> tuple[Any, ...]:
            return pipeline.title.partition(" ")[2], *pipeline[2:]

        seconds = {key(pipeline): pipeline.seconds for pipeline in again.pipelines}
        self.pipelines = [
            x._replace(seconds=min(x.seconds, seconds.get(key(x), x.seconds)))
            for x in self.pipelines
        ]

    def overruns(self, timed: bool) -> Iterator[str]:
        yield from dict.fromkeys(self.complaints)
        if not self.pipelines:
            yield "nothing was compiled"
        elif bool(self.matrix) != self.chip.has_matrix_units:
            yield f"matrix units are {'on' if self.matrix else 'off'}, which they should not be"
        for x in self.pipelines:
            if x.spills or x.scratch:
                yield f"{x.title}: {x.spills} spills, {x.scratch} bytes of scratch"
        for x in self.slow() if timed else ():
            ratio = x.seconds / self.median_seconds
            yield f"{x.title}: {x.seconds:.2f} s to compile, {ratio:.0f} times the median"
