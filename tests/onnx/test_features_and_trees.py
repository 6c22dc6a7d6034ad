"""The operators of `ai.onnx.ml`."""

import numpy as np
import pytest
from onnx import numpy_helper

import vkengine as vke
from layer_support import assert_close, assert_matches_onnxruntime, node_model, reference_session
from support import assert_same, random_array

ML = "ai.onnx.ml:"
MODES = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]


@pytest.mark.parametrize("shape", [(3,), (7, 3)])
@pytest.mark.parametrize(
    ("operator", "options"),
    [
        ("Scaler", {"offset": [1.0, -2.0, 0.5], "scale": [2.0, 3.0, -1.0]}),
        ("Scaler", {"offset": [1.0], "scale": [2.0]}),
        ("Normalizer", {"norm": "MAX"}),
        ("Normalizer", {"norm": "L1"}),
        ("Normalizer", {"norm": "L2"}),
        ("Binarizer", {"threshold": 1.0}),
        ("Imputer", {"imputed_value_floats": [4.0, 5.0, 6.0], "replaced_value_float": 1.0}),
        ("FeatureVectorizer", {"inputdimensions": [2]}),
        ("FeatureVectorizer", {"inputdimensions": [5]}),
        ("LinearRegressor", {"coefficients": [1.0, 2, 3, 4, 5, 6], "targets": 2}),
        ("LinearRegressor", {"coefficients": [1.0, 2, 3], "intercepts": [0.5]}),
    ],
)
def test_rows_of_features(rng, operator, options, shape):
    x = rng.integers(-3, 3, shape).astype(np.float32)
    if x.ndim == 2:
        x[:3] = [0, 0, 0], [-1, -2, -3], [-1, 0, -2]
    assert_matches_onnxruntime(ML + operator, [x], **options)


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (
            np.int64([[7, 2**40], [0, -3]]),
            {"keys_int64s": [7, -3, 2**40], "values_floats": [0.5, 2, 3]},
        ),
        (
            np.float32([0.1, np.nan, 9, -0.0]),
            {"keys_floats": [np.nan, 0.0, 0.1], "values_int64s": [4, 5, 6], "default_int64": 8},
        ),
    ],
)
def test_labels_are_encoded(x, options):
    assert_matches_onnxruntime(ML + "LabelEncoder", [x], ml_version=4, **options)


def test_categories_are_encoded_and_checked():
    x, options = np.float32([[3, 1.5], [9, -2]]), {"cats_int64s": [3, -2, 1]}
    assert_matches_onnxruntime(ML + "OneHotEncoder", [x], **options)
    assert_matches_onnxruntime(ML + "OneHotEncoder", [x[:1]], zeros=0, **options)
    model, feeds = node_model(ML + "OneHotEncoder", [x], zeros=0, **options)
    with pytest.raises(vke.InputError, match="y0"):
        vke.Session(model).run(None, feeds)


@pytest.mark.parametrize("transform", ["SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"])
def test_scores_are_transformed(rng, transform):
    x = rng.uniform(0.02, 0.4, (7, 3)).astype(np.float32)
    x[1, 1] *= transform == "PROBIT"
    options = {"coefficients": np.eye(3).ravel().tolist(), "post_transform": transform}
    assert_matches_onnxruntime(ML + "LinearRegressor", [x], targets=3, **options)


def test_nan_is_imputed():
    x = np.float32([[np.nan, 1], [2, np.nan]])
    options = {"imputed_value_floats": [7.0, 8.0], "replaced_value_float": np.nan}
    assert_matches_onnxruntime(ML + "Imputer", [x], **options)


def test_columns_are_extracted_and_checked(rng):
    x = random_array(rng, (2, 3, 5))
    assert_matches_onnxruntime(ML + "ArrayFeatureExtractor", [x, np.int64([4, 0, 4])])
    model, feeds = node_model(ML + "ArrayFeatureExtractor", [x, np.int64([5])])
    with pytest.raises(vke.InputError, match="index 5"):
        vke.Session(model).run(None, feeds)


def forest(rng, sizes, targets=2):
    """The attributes of random trees with so many branches each. Node n has 2n + 1 and 2n + 2."""
    nodes = [(tree, n, n < size) for tree, size in enumerate(sizes) for n in range(2 * size + 1)]
    leaves = [(tree, n, k) for tree, n, forks in nodes if not forks for k in range(targets)]
    return {
        "n_targets": targets,
        "nodes_treeids": [tree for tree, _, _ in nodes],
        "nodes_nodeids": [n for _, n, _ in nodes],
        "nodes_modes": [str(rng.choice(MODES)) if forks else "LEAF" for *_, forks in nodes],
        "nodes_truenodeids": [(2 * n + 1) * forks for _, n, forks in nodes],
        "nodes_falsenodeids": [(2 * n + 2) * forks for _, n, forks in nodes],
        "nodes_featureids": rng.integers(5, size=len(nodes)).tolist(),
        "nodes_values": (rng.integers(-1, 2, len(nodes)) * 0.1).tolist(),
        "nodes_missing_value_tracks_true": rng.integers(2, size=len(nodes)).tolist(),
        "target_treeids": [tree for tree, _, _ in leaves],
        "target_nodeids": [n for _, n, _ in leaves],
        "target_ids": [target for *_, target in leaves],
        "target_weights": rng.normal(size=len(leaves)).tolist(),
    }


@pytest.mark.parametrize(
    ("aggregate", "precision"),
    [("SUM", "fp32"), ("AVERAGE", "fp16"), ("MIN", "fp32"), ("MAX", "fp32")],
)
def test_trees_with_ties_and_missing_values(rng, aggregate, precision):
    options = forest(rng, [0, 1, 6, 21, 13]) | {"aggregate_function": aggregate}
    x = rng.choice(np.float32([-0.1, 0, 0.1, 0.100001, np.inf, np.nan]), (201, 5))
    model, _ = node_model(ML + "TreeEnsembleRegressor", [x], base_values=[1.0, 2.0], **options)
    session, reference = vke.Session(model, precision), reference_session(model)
    for rows in (x, x[:3]):
        assert_close(session.run(None, {"x0": rows}), reference.run(None, {"x0": rows}))
    assert_same(session.run(None, {"x0": x[:0]})[0], np.zeros((0, 2), np.float32))


@pytest.mark.parametrize(
    ("classes", "voted", "positive", "options"),
    [
        (2, [0], True, {}),
        (2, [0], True, {"post_transform": "LOGISTIC", "base_values": [-0.25]}),
        (2, [0], False, {}),
        (2, [1], False, {"post_transform": "LOGISTIC"}),
        (3, [0, 2], False, {}),
        (3, [0, 1, 2], False, {"post_transform": "SOFTMAX", "base_values": [0.5, 0.0, -1.0]}),
    ],
)
def test_tree_classifiers(rng, classes, voted, positive, options):
    trees = {k.replace("target_", "class_"): x for k, x in forest(rng, [3, 2], len(voted)).items()}
    weights = np.array(trees["class_weights"])
    trees |= {"n_targets": None, "class_ids": [voted[n] for n in trees["class_ids"]]}
    trees["class_weights"] = (abs(weights) / 3 if positive else weights).tolist()
    x, labels = random_array(rng, (41, 5)), [9, 4, 6][:classes]
    assert_matches_onnxruntime(
        ML + "TreeEnsembleClassifier", [x], outputs=2, classlabels_int64s=labels, **trees, **options
    )


@pytest.mark.parametrize("aggregate", range(4))
def test_trees_with_sets(rng, aggregate):
    """Two trees of three forks, whose other children are leaves."""
    members = [2, -1, np.nan, 0, np.nan, 1, 3, 2, np.nan]
    tensors = {
        "nodes_modes": np.uint8([6, 0, 6, 3, 6, 5]),
        "nodes_splits": np.float32([np.nan, 1, 0, 0, 0, 2]),
        "leaf_weights": random_array(rng, 8),
        "membership_values": np.float32(members),
    }
    options = {
        "tree_roots": [0, 3],
        "nodes_featureids": [0, 1, 2, 2, 1, 0],
        "nodes_truenodeids": [1, 0, 2, 4, 4, 6],
        "nodes_falsenodeids": [2, 1, 3, 5, 5, 7],
        "nodes_trueleafs": [0, 1, 1] * 2,
        "nodes_falseleafs": [0, 1, 1] * 2,
        "nodes_missing_value_tracks_true": [1, 0, 0, 1, 1, 1],
        "leaf_targetids": [0, 1, 0, 1, 1, 0, 0, 1],
        **{name: numpy_helper.from_array(x) for name, x in tensors.items()},
    }
    # No fractions: onnxruntime truncates them before it looks in a set.
    x = rng.choice(np.float32([-1, 0, 1, 2, 3, 4, np.inf, np.nan]), (101, 3))
    assert_matches_onnxruntime(
        ML + "TreeEnsemble", [x], ml_version=5, n_targets=2, aggregate_function=aggregate, **options
    )


def test_thresholds_in_float64(rng, device):
    options = forest(rng, [6, 9]) | {"base_values": [1.0, 2.0]}
    for name in ("nodes_values", "target_weights", "base_values"):
        options[f"{name}_as_tensor"] = numpy_helper.from_array(np.float64(options.pop(name)))
    x = rng.choice([-0.1, 0, 0.1, 0.1 + 1e-12], (51, 5))
    if "float64" in device.info.features:
        assert_matches_onnxruntime(ML + "TreeEnsembleRegressor", [x], ml_version=3, **options)
    else:
        with pytest.raises(vke.UnsupportedError, match="float64"):
            assert_matches_onnxruntime(ML + "TreeEnsembleRegressor", [x], ml_version=3, **options)


@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [
        ("nodes_truenodeids", 99, "inconsistent"),
        ("nodes_truenodeids", 0, "cycle"),
        ("target_ids", -1, "inconsistent"),
        ("nodes_featureids", 5, "more features"),
    ],
)
def test_faulty_trees_are_refused(rng, attribute, value, message):
    options = forest(rng, [3])
    options[attribute][1] = value
    model, feeds = node_model(ML + "TreeEnsembleRegressor", [random_array(rng, (2, 5))], **options)
    with pytest.raises(vke.Error, match=message):
        vke.Session(model).run(None, feeds)
