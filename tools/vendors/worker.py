"""Plans workloads on the process's GPU, and writes a line of JSON for each pipeline."""

import argparse
import json
import logging
import os
import runpy
from pathlib import Path
from typing import Any, TextIO

import vkengine as vke
from tools.vendors.chips import fragment_places
from tools.vendors.workloads import WORKLOADS
from vkengine.runtime.device.inspection import Inspector, PipelineReport, inspecting


class _Recorder(logging.Handler):
    """Also records warnings: those of the validation layer, and of paths that were given up."""

    def __init__(self, file: TextIO, assembly: Path | None) -> None:
        super().__init__(logging.WARNING)
        self._file, self._assembly = file, assembly
        self.workload = ""
        self._count = 0

    def write(self, **fields: Any) -> None:
        print(json.dumps(fields, default=lambda value: value.item()), file=self._file, flush=True)

    def emit(self, record: logging.LogRecord) -> None:
        self.write(warning=record.getMessage())

    def add(self, report: PipelineReport) -> None:
        assert self.lock is not None
        with self.lock:
            self._count += 1
            if self._assembly is not None:
                self._assembly.mkdir(parents=True, exist_ok=True)
                (self._assembly / f"{self._count}.{report.shader}.txt").write_text(report.assembly)
            self.write(
                number=self._count,
                workload=self.workload,
                shader=report.shader,
                constants=report.constants,
                seconds=report.seconds,
                statistics=report.statistics,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=argparse.FileType("w"))
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--assembly", type=Path)
    options = parser.parse_args()
    recorder = _Recorder(options.output, options.assembly)
    logging.getLogger("vkengine").addHandler(recorder)
    with inspecting(Inspector(recorder.add, options.assembly is not None, fragment_places)):
        info = vke.default_device().info
        recorder.write(subgroup_size=info.limits.subgroup_size, matrix=info.limits.matrix_shape)
        for recorder.workload in options.workloads:
            if recorder.workload in WORKLOADS:
                WORKLOADS[recorder.workload]()
            else:
                runpy.run_path(recorder.workload, run_name="__main__")
    os._exit(0)  # Closing would wait for work that a stand-in may never report as done.


if __name__ == "__main__":
    main()
