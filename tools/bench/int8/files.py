"""A network's files and right answers, each made by whichever process first needs it."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from filelock import FileLock
from numpy.typing import NDArray

from tools.bench.int8.networks import Feeds, Network

FLOAT = "float"
FORMS = ("dynamic", "QDQ", "QOperator")
_CALIBRATION_BATCH = 2
_REFERENCE_THREADS = 4


@dataclass(frozen=True)
class Files:
    network: Network
    small: bool
    folder: Path

    def feeds(self, batch: int) -> Feeds:
        return self.network.feeds(batch, self.small)

    def model(self, form: str) -> Path:
        if form == FLOAT:
            return self._once("onnx", lambda path: onnx.save(self.network.build(self.small), path))
        return self._once(f"{form}.onnx", lambda path: self._quantize(form, path))

    def output(self, form: str, batch: int) -> NDArray[Any]:
        """What onnxruntime computes."""
        import onnxruntime

        def write(path: Path) -> None:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = _REFERENCE_THREADS, 3
            # Without VNNI, its products of unsigned and signed bytes would saturate.
            options.add_session_config_entry("session.x64quantprecision", "1")
            session = onnxruntime.InferenceSession(self.model(form), options)
            np.save(path, session.run(None, self.feeds(batch))[0])

        return np.asarray(np.load(self._once(f"{form}.{batch}.npy", write)))

    def _once(self, suffix: str, write: Callable[[Path], object]) -> Path:
        path = self.folder / f"{self.network.title}.{suffix}"
        with FileLock(f"{path}.lock"):
            if not path.exists():
                write(path)
        return path

    @np.errstate(over="ignore", invalid="ignore")  # Calibration also visits the masks.
    def _quantize(self, form: str, target: Path) -> None:
        """Between them, the forms have both kinds of bytes, and scales by tensor and by channel."""
        from onnxruntime import quantization

        logging.getLogger().setLevel(logging.ERROR)  # The tools log advice for each model.
        # They write a file beside their input, under a name that other processes would choose too.
        os.link(self.model(FLOAT), source := target.with_suffix(".source.onnx"))
        signed, unsigned = quantization.QuantType.QInt8, quantization.QuantType.QUInt8
        if form == "dynamic":
            weight_type = unsigned if self.network.is_convolutional else signed
            quantization.quantize_dynamic(source, target, weight_type=weight_type)
            return
        samples = iter([self.feeds(_CALIBRATION_BATCH)])

        class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
            def get_next(self) -> Feeds | None:
                return next(samples, None)

        quantization.quantize_static(
            source,
            target,
            Samples(),
            quant_format=quantization.QuantFormat[form],
            per_channel=self.network.is_convolutional and form == "QDQ",
            activation_type=signed if form == "QDQ" else unsigned,
            nodes_to_exclude=list(self.network.unquantized),
        )
