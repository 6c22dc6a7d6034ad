"""Model files are untrusted, and real ones break many of ONNX's rules."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import vkengine as vke
from onnx_text import parse, run
from support import assert_same

WEIGHT = np.arange(2000, dtype=np.float32)
ONE = np.float32([1])


def weighted():
    return parse("(float[1] x) => (float[2000] y) { y = Add(x, w) }", w=WEIGHT)


def assert_adds_weight(source):
    assert_same(run(source, x=ONE)[0], WEIGHT + 1)


def with_external_data(folder, **fields):
    """The path of a model in a new folder, whose weight is said to lie where `fields` say."""
    model = weighted()
    (tensor,) = model.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in fields.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_every_kind_of_source(tmp_path):
    data, path = weighted().SerializeToString(), tmp_path / "model.json"
    path.write_bytes(data)
    for source in (weighted(), data, bytearray(data), path, str(path)):
        assert_adds_weight(source)


def test_a_plain_model_loads_without_the_onnx_package_which_may_follow(tmp_path):
    model = parse(
        "(float[2] x) => (float[2] y) { w = Constant<value = float[2] {3, 4}>()  y = Add(x, w) }"
    )
    onnx.save(model, tmp_path / "model.onnx")
    program = """if True:
        import sys, numpy as np, vkengine.ort as ort
        feeds = {"x": np.float32([1, 2])}
        print(*ort.InferenceSession("model.onnx").run(None, feeds))
        print({"onnx", "ml_dtypes"} & sys.modules.keys())
        import onnx, vkengine
        print(*vkengine.Session(onnx.load("model.onnx")).run(None, feeds))
    """
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.splitlines() == ["[4. 6.]", "set()", "[4. 6.]"]


def test_overwriting_the_file_changes_nothing(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(weighted(), path)
    session = vke.Session(path)
    path.write_bytes(b"")
    assert_same(session.run(None, {"x": ONE})[0], WEIGHT + 1)


def test_what_is_no_file(tmp_path):
    with pytest.raises(FileNotFoundError):
        vke.Session(tmp_path / "absent.onnx")
    with pytest.raises(vke.ModelError, match="cannot read"):
        vke.Session(tmp_path)
    with pytest.raises(vke.InputError, match="a path, bytes or"):
        vke.Session(3)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 9\n", "Git LFS"),
        (b"\n<!DOCTYPE html><html><body>Not found</body></html>", "HTML"),
        (b"PK\x03\x04" + bytes(60), "zip"),
    ],
)
def test_impostors_are_named(data, cause):
    with pytest.raises(vke.ModelError, match=cause):
        vke.Session(data)


def test_truncation_anywhere_is_noticed():
    model = weighted()
    del model.opset_import[1:]
    data = model.SerializeToString()
    for length in [*range(1, 100), len(data) // 2, *range(len(data) - 100, len(data))]:
        with pytest.raises(vke.ModelError, match="truncated"):
            vke.Session(data[:length])


@pytest.mark.parametrize("fields", [{"offset": 3}, {"offset": 3, "length": WEIGHT.nbytes}])
def test_external_data(tmp_path, fields):
    (tmp_path / "w.data").write_bytes(b"abc" + WEIGHT.tobytes() + b"more")
    assert_adds_weight(with_external_data(tmp_path, location="w.data", **fields))


def test_files_linked_into_a_blob_folder(tmp_path):
    model = with_external_data(tmp_path / "blobs", location="w.data")
    (tmp_path / "blobs" / "0123").write_bytes(WEIGHT.tobytes())
    (snapshot := tmp_path / "snapshots" / "main").mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to(model)
    (snapshot / "w.data").symlink_to("../../blobs/0123")
    assert_adds_weight(snapshot / "model.onnx")


def test_data_beside_the_target_of_a_link(tmp_path):
    model = with_external_data(tmp_path / "v1", location="w.data")
    (tmp_path / "v1" / "w.data").write_bytes(WEIGHT.tobytes())
    (tmp_path / "current.onnx").symlink_to("v1/model.onnx")
    assert_adds_weight(tmp_path / "current.onnx")
    (tmp_path / "blobs").mkdir()
    for path in (model, tmp_path / "v1" / "w.data"):  # Now it lies beside neither end of the chain.
        path.symlink_to(path.rename(tmp_path / "blobs" / f"blob-of-{path.name}"))
    assert_adds_weight(tmp_path / "current.onnx")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"location": "absent.data"}, "'absent.data' is missing"),
        ({"location": "short.data"}, "too short"),
        ({"location": "w.data", "offset": 4}, "too short"),
        ({"location": "w.data", "offset": -4}, "too short"),
        ({"location": "w.data", "length": 400}, "does not fit its shape"),
        ({"location": "w.data", "offset": "four"}, "does not fit its shape"),
        ({"location": "../outside.data"}, "leaves the model's folder"),
        ({"location": "link.data"}, "leaves the model's folder"),
    ],
)
def test_bad_external_data(tmp_path, fields, cause):
    path = with_external_data(tmp_path / "model", **fields)
    for target in (path.parent / "w.data", tmp_path / "outside.data"):
        target.write_bytes(WEIGHT.tobytes())
    (path.parent / "short.data").write_bytes(b"")
    (path.parent / "link.data").symlink_to(tmp_path / "outside.data")
    with pytest.raises(vke.ModelError, match=cause):
        vke.Session(path)


def test_external_data_needs_a_relative_path_and_a_folder(tmp_path):
    (tmp_path / "w.data").write_bytes(WEIGHT.tobytes())
    path = with_external_data(tmp_path, location=tmp_path / "w.data")
    with pytest.raises(vke.ModelError, match="leaves the model's folder"):
        vke.Session(path)
    with pytest.raises(vke.ModelError, match="open it by its path"):
        vke.Session(path.read_bytes())


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("a = Add(x, y) y = Neg(a)", "cycle"),
        ("y = Add(x, nowhere)", "'nowhere', which nothing produces"),
        ("z = Neg(x)", "'y', which nothing produces"),
        ("y = Neg(x) y = Abs(x)", "another node also produces 'y'"),
        ("y = Add(x)", "input 1 is missing"),
        ("y = Concat(x, x)", "attribute 'axis' is missing"),
    ],
)
def test_contradictions_fail_at_load(nodes, cause):
    with pytest.raises(vke.ModelError, match=cause):
        vke.Session(parse(f"(float[1] x) => (float[1] y) {{ {nodes} }}"))


def test_all_that_is_missing_comes_in_one_message():
    text = """(float[1] x, bool c) => (float[1] y) {
        [first] a = Invented(x) b = Invented(a) [odd] d = Neg <twice = 1> (b)
        e = DepthToSpace <blocksize = 2, mode = "XYZ"> (d)
        y = If(c) <then_branch = t () => (float[1] u) { [deep] u = local.Hidden(e) },
                   else_branch = f () => (float[1] v) { v = Abs(e) }> }"""
    with pytest.raises(vke.UnsupportedError) as caught:
        vke.Session(parse(text))
    assert str(caught.value) == (
        "this model needs 4 operators that vkengine lacks: Invented (node 'first'), "
        "Neg (node 'odd': attribute 'twice' is not supported), "
        "DepthToSpace (node 'e': attribute 'mode' cannot be 'XYZ'), local.Hidden (node 'deep')."
    )


def test_text_from_the_file_cannot_steer_a_terminal():
    model = weighted()
    model.graph.node[0].op_type = model.graph.node[0].name = "\x1b[2J"
    with pytest.raises(vke.UnsupportedError) as caught:
        vke.Session(model)
    assert str(caught.value).isprintable()


@pytest.mark.parametrize("kind", ["string", "complex64"])
def test_inputs_that_no_array_can_hold_are_refused(kind):
    with pytest.raises(vke.UnsupportedError, match=f"'x' has the unsupported type {kind}"):
        vke.Session(parse(f"({kind}[1] x) => ({kind}[1] y) {{ y = Identity(x) }}"))


def test_absurd_sizes_meet_a_limit():
    model = weighted()
    model.graph.initializer[0].dims[:] = [2**40, 2**40]
    with pytest.raises(vke.ModelError, match="VKENGINE_MAX_ELEMENTS"):
        vke.Session(model)
    text = "(float[1] x) => (float[] y) { y = Expand(x, shape) }"
    with pytest.raises(vke.ModelError, match="VKENGINE_MAX_ELEMENTS"):
        run(parse(text, shape=np.int64([2**40, 2**40])), x=ONE)


def chain_of_functions(depth, calls):
    """Each function calls the next one so many times."""
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    text = "(float[1] x) => (float[1] y) { y = local.f0(x) }"
    for level in range(depth):
        body = " ".join(f"v{i + 1} = local.f{level + 1}(v{i})" for i in range(calls))
        text += f"{header} f{level} (v0) => (v{calls}) {{ {body} }}"
    return parse(f"{text} {header} f{depth} (x) => (y) {{ y = Neg(x) }}")


def test_nesting_meets_an_adjustable_limit(monkeypatch):
    with pytest.raises(vke.ModelError, match="VKENGINE_MAX_NESTING"):
        vke.Session(chain_of_functions(30, calls=1))
    monkeypatch.setenv("VKENGINE_MAX_NESTING", "40")
    assert_same(run(chain_of_functions(30, calls=1), x=ONE)[0], -ONE)


def test_functions_that_multiply_meet_a_limit(monkeypatch):
    monkeypatch.setenv("VKENGINE_MAX_NODES", "1000")
    with pytest.raises(vke.ModelError, match="VKENGINE_MAX_NODES"):
        vke.Session(chain_of_functions(20, calls=10))


def test_rules_that_real_files_break():
    model = parse("(float[1, 1, 1] x) => (float[7] y) { y = Add(t, x) t = Neg(x) }")
    sizes = model.graph.input[0].type.tensor_type.shape.dim
    sizes[0].dim_value = -1
    sizes[1].dim_param = sizes[2].dim_param = "?"
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "floor(height/2) + 1"
    model.opset_import.append(helper.make_opsetid("never.used", 1000))
    model.opset_import[0].domain = "ai.onnx"
    for shape in [(2, 3, 4), (5, 0, 1)]:
        assert_same(run(model, x=np.ones(shape, np.float32))[0], np.zeros(shape, np.float32))


def test_weights_in_every_encoding():
    expected = np.float32([[0, 1.5, 0], [0, 0, -2]])
    values = helper.make_tensor("w", TensorProto.FLOAT, [2], [1.5, -2])
    flat = helper.make_tensor("i", TensorProto.INT64, [2], [1, 5])
    pairs = helper.make_tensor("i", TensorProto.INT64, [2, 2], [0, 1, 1, 2])
    for attribute in [
        {"value": helper.make_tensor("w", TensorProto.FLOAT, [2, 3], expected.ravel())},
        {"value": onnx.numpy_helper.from_array(expected.astype(ml_dtypes.bfloat16))},
        {"sparse_value": helper.make_sparse_tensor(values, flat, [2, 3])},
        {"sparse_value": helper.make_sparse_tensor(values, pairs, [2, 3])},
    ]:
        model = parse("() => (float[2, 3] y) { y = Cast <to = 1> (w) }")
        model.graph.node.append(helper.make_node("Constant", [], ["w"], **attribute))
        assert_same(run(model)[0], expected)
