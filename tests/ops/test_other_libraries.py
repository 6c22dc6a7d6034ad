"""scikit-learn and SciPy, in their array API modes, give on Arrays what they give on NumPy's."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

USES = [
    "PCA(2, svd_solver='full').fit(x).transform(x)",
    "PCA(2, svd_solver='covariance_eigh').fit_transform(x)",
    "Ridge(solver='svd').fit(x, x[:, 0] * x[:, 1]).predict(x)",
    "LinearDiscriminantAnalysis().fit(x, labels).predict_proba(x)",
    "fft.fft(x, axis=0)",
    "fft.irfftn(fft.rfftn(x) ** 2)",
]
PROGRAM = """
import json
import sys

import numpy as np
import sklearn
from scipy import fft
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

import vkengine as vke

sklearn.set_config(array_api_dispatch=True)
rng = np.random.default_rng(0)
labels = rng.integers(0, 3, 90)
x = np.float32(rng.normal(size=(90, 4)) * [5, 3, 2, 1] + labels[:, None] * [1, 2, 0, -1])
errors = {}
for use in sys.argv[1:]:
    expected = eval(use)
    actual = eval(use, globals(), {"x": vke.asarray(x), "labels": vke.asarray(labels)})
    errors[use] = float(np.linalg.norm(actual.numpy() - expected) / np.linalg.norm(expected))
print(json.dumps(errors))
"""


@pytest.mark.skipif(not find_spec("sklearn"), reason="needs scikit-learn")
def test_estimators_and_transforms():
    # SciPy reads the variable when it is first imported, which other tests may have done.
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    command = [sys.executable, "-c", PROGRAM, *USES]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    errors = json.loads(done.stdout)
    assert [use for use in USES if not errors[use] < 1e-5] == []
    assert "copied an Array to the host" not in done.stderr
