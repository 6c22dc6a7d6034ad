"""A real Ray on this machine, if the `ray` extra is installed."""

import os
import runpy
import signal
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from onnx_text import parse
from vkengine.ray import Predictor

pytestmark = pytest.mark.large

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "embed_corpus.py")


@pytest.fixture(scope="module")
def ray():
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with mock.patch.dict(os.environ, settings):  # The second keeps Ray on the loopback address.
        ray = pytest.importorskip("ray")
        # Even with statistics and the dashboard off, that server asks clouds' metadata services.
        with mock.patch("ray._private.node.Node.start_api_server"):
            ray.init("local", num_cpus=4, include_dashboard=False, object_store_memory=200 << 20)
        yield ray
        ray.shutdown()


def test_no_row_is_lost_or_doubled_when_a_worker_is_killed(ray, tmp_path):
    class Mortal(Predictor):
        def __call__(self, batch):
            result = super().__call__(batch)
            if 100 in batch["id"] and not (tmp_path / "killed").exists():
                (tmp_path / "killed").write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return {**result, "worker": np.full(len(batch["id"]), os.getpid())}

    model = parse("(int64[n] id) => (int64[n] square) { square = Mul(id, id) }")
    rows = (
        ray.data.range(200, override_num_blocks=20)
        .map_batches(
            Mortal,
            fn_constructor_args=[model.SerializeToString()],
            compute=ray.data.ActorPoolStrategy(size=2),
            batch_size=10,
        )
        .take_all()
    )
    assert sorted((row["id"], row["square"]) for row in rows) == [(i, i * i) for i in range(200)]
    killed = int((tmp_path / "killed").read_text())
    assert next(row["worker"] for row in rows if row["id"] == 100) != killed


def test_the_example_embeds_a_corpus(ray, tmp_path, monkeypatch):
    texts = ["A cat sleeps.", "The kitten is taking a nap.", "Interest rates rose."]
    corpus, output = tmp_path / "corpus.txt", tmp_path / "embeddings"
    corpus.write_text("\n".join(texts))
    monkeypatch.setattr("sys.argv", [EXAMPLE, str(corpus), str(output)])
    runpy.run_path(EXAMPLE, run_name="__main__")
    rows = {row["text"]: row["embedding"] for row in ray.data.read_parquet(str(output)).take_all()}
    cat, kitten, rates = (np.asarray(rows[text]) for text in texts)
    assert cat @ cat == pytest.approx(1, abs=1e-3)
    assert cat @ kitten > 0.4 > cat @ rates
