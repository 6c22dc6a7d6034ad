"""Classifiers and support vector machines, written by hand and by skl2onnx."""

import numpy as np
import pytest

import vkengine as vke
from layer_support import assert_close, assert_matches_onnxruntime, node_model, reference_session
from onnx_text import classifier
from support import assert_same, random_array

ML = "ai.onnx.ml:"


def numbers(rng, count):
    return rng.normal(size=count).tolist()


@pytest.mark.parametrize(
    ("rows", "labels", "transform"),
    [(1, [5, 3], "NONE"), (1, [5, 3], "LOGISTIC"), (3, [5, 3, 8], "SOFTMAX")],
)
def test_linear_classifiers(rng, rows, labels, transform):
    options = {"coefficients": numbers(rng, 4 * rows), "intercepts": numbers(rng, rows)}
    options |= {"classlabels_ints": labels, "post_transform": transform, "outputs": 2}
    assert_matches_onnxruntime(ML + "LinearClassifier", [random_array(rng, (9, 4))], **options)


@pytest.mark.portable
@pytest.mark.parametrize(
    ("counts", "kernel", "has_probabilities"),
    [
        ([2, 3], "POLY", False),
        ([2, 3], "SIGMOID", True),
        ([1, 3, 2], "LINEAR", False),
        ([3, 1, 2, 4, 1], "RBF", True),
    ],
)
def test_support_vector_classifiers(rng, counts, kernel, has_probabilities):
    classes, pairs = len(counts), len(counts) * (len(counts) - 1) // 2
    options = {
        "classlabels_ints": list(range(10, 10 + classes)),
        "vectors_per_class": counts,
        "support_vectors": numbers(rng, 3 * sum(counts)),
        "coefficients": numbers(rng, (classes - 1) * sum(counts)),
        "rho": numbers(rng, pairs),
        "kernel_type": kernel,
        "kernel_params": [0.3, -0.5, 3.0],
    }
    if has_probabilities:
        options |= {"prob_a": numbers(rng, pairs), "prob_b": numbers(rng, pairs)}
    x = random_array(rng, (37, 3))
    assert_matches_onnxruntime(ML + "SVMClassifier", [x], outputs=2, **options)


@pytest.mark.parametrize("one_class", [0, 1])
def test_a_radial_kernel_keeps_small_distances_between_large_features(rng, one_class):
    vectors = 1000 * random_array(rng, (7, 5))
    options = {"support_vectors": vectors.ravel().tolist(), "coefficients": numbers(rng, 7)}
    options |= {"n_supports": 7, "rho": [0.1], "kernel_type": "RBF", "kernel_params": [0.2, 0, 0]}
    x = vectors + random_array(rng, vectors.shape)
    assert_matches_onnxruntime(ML + "SVMRegressor", [x], one_class=one_class, **options)


def test_the_number_of_features_is_checked():
    options = {"coefficients": [1.0, 2.0], "rho": [0.0]}
    model, feeds = node_model(ML + "SVMRegressor", [np.ones((1, 3), np.float32)], **options)
    with pytest.raises(vke.InputError, match="takes 2 features, not 3"):
        vke.Session(model).run(None, feeds)


@pytest.mark.parametrize("on_device", [False, True])
def test_strings_and_dicts_come_to_the_host(on_device):
    session, x = vke.Session(classifier()), np.float32([[2, 1], [0, 3]])
    scores, label = session.run(["scores", "label"], {"x": x}, on_device)
    assert scores == [{"cat": 2, "dog": 1}, {"cat": 0, "dog": 3}]
    assert_same(label, np.array(["cat", "dog"], object))
    assert session.run(["scores"], {"x": x[:0]}, on_device) == [[]]


def test_work_on_string_labels_is_refused():
    with pytest.raises(vke.UnsupportedError, match=r"Concat .* strings or maps"):
        vke.Session(classifier("label = Concat <axis = 0> (name, name)"))


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("labels", [[4, 1], ["b", "a", "c"]])
@pytest.mark.parametrize(
    ("module", "name", "options"),
    [
        ("linear_model", "LogisticRegression", {}),
        ("svm", "SVC", {"probability": True}),
        ("ensemble", "RandomForestClassifier", {"n_estimators": 5, "max_depth": 5}),
        ("ensemble", "GradientBoostingClassifier", {"n_estimators": 5}),
    ],
)
def test_files_from_skl2onnx(rng, labels, module, name, options):
    skl2onnx = pytest.importorskip("skl2onnx")
    x = random_array(rng, (140, 4))
    y = np.array(labels)[np.digitize(x[:, 0] + x[:, 1] * x[:, 2], [0, 1][: len(labels) - 1])]
    estimator = getattr(pytest.importorskip(f"sklearn.{module}"), name)(random_state=0, **options)
    model = skl2onnx.to_onnx(estimator.fit(x[:99], y[:99]), x[:1]).SerializeToString()
    sessions = vke.Session(model), reference_session(model)
    (label, maps), (expected, wanted) = (session.run(None, {"X": x[99:]}) for session in sessions)
    assert_same(label, expected)
    assert [list(row) for row in maps] == [list(row) for row in wanted]
    assert_close(*([np.float32([[*row.values()] for row in rows])] for rows in (maps, wanted)))
