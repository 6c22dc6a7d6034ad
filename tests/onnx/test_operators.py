"""What ONNX's own cases leave out: awkward values, constant operands and older opsets."""

import numpy as np
import onnx
import pytest

import vkengine as vke
from onnx_text import assert_like_onnxruntime, parse, run
from support import assert_same, random_array
from vkengine.onnx.converters import registry

NAN = np.nan


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)


def single(operator, inputs, constant=(), opset=21, **attributes):
    """The result of one node. Inputs at the positions in `constant` are weights."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    given = {name: x for name, x in zip(names, inputs, strict=True) if name}
    model = parse("() => (y) {}", opset, **{names[i]: given.pop(names[i]) for i in constant})
    model.graph.input.extend(map(onnx.helper.make_empty_tensor_value_info, given))
    model.graph.node.append(onnx.helper.make_node(operator, names, ["y"], **attributes))
    return run(model, **given)[0]


KNOWN_ANSWERS = {
    "three-way broadcast": (
        "Where",
        [np.array([[True], [False]]), f32([[1, 2, 3]]), f32(NAN)],
        f32([[1, 2, 3], [NAN] * 3]),
    ),
    "vector loads across rows": (
        "Add",
        [f32(range(24)).reshape(4, 6), f32([1])],
        f32(range(1, 25)).reshape(4, 6),
    ),
    "axes omitted": ("Squeeze", [f32(np.ones((1, 3, 1, 2)))], f32(np.ones((3, 2)))),
    "axes unnamed": ("Squeeze", [f32(np.ones((1, 3, 1, 2))), None], f32(np.ones((3, 2)))),
    "axes empty": ("Squeeze", [f32(np.ones((1, 3, 1, 2))), i64([])], f32(np.ones((3, 2)))),
    "axis negative": ("Squeeze", [f32(np.ones((8, 1))), i64([-1])], f32(np.ones(8))),
    "large tanh": ("Tanh", [f32([-1000, 100])], f32([-1, 1])),
    "negative bases": ("Pow", [f32([-2, -2, 0, -2]), f32([2, 3, 0, 0.5])], f32([4, -8, 1, NAN])),
    "all bits kept": ("Identity", [f32([142 / 255])], f32([142 / 255])),
    "wide integers": ("Sub", [i64([4294967301]), i64(1)], i64([4294967300])),
    "division truncates": ("Div", [i64([-7, 7, -(2**40) - 1]), i64(2)], i64([-3, 3, -(2**39)])),
    "a constant adds axes": ("Mul", [f32([1, 2]), f32([[[3]]])], f32([[[3, 6]]])),
    "narrow integers wrap": ("Add", [np.uint8([250]), np.uint8([10])], np.uint8([4])),
    "half stays half": ("Mul", [np.float16([1, 2]), np.float16(3)], np.float16([3, 6])),
    "both branches constant": (
        "Where",
        [np.array([True, False]), np.int8(1), np.int8(-1)],
        np.int8([1, -1]),
    ),
    "the base decides the type": ("Pow", [np.int32([2, 3]), f32(2)], np.int32([4, 9])),
    "backwards from before the start": (
        "Slice",
        [f32([1, 2, 3]), i64([-9]), i64([-(2**63)]), i64([0]), i64([-1])],
        f32([1]),
    ),
    "a huge step": (
        "Slice",
        [f32([1, 2, 3]), i64([1]), i64([3]), i64([0]), i64([2**63 - 1])],
        f32([2]),
    ),
    "cropping": ("Pad", [f32([1, 2, 3]), i64([-1, 2]), f32([9])], f32([2, 3, 9, 9])),
    "cropping everything": ("Pad", [f32([1, 2, 3]), i64([5, -6]), f32(9)], f32([9, 9])),
}


@pytest.mark.parametrize("weights", ["none", "all but the first", "all"])
@pytest.mark.parametrize("case", KNOWN_ANSWERS)
def test_known_answers_wherever_the_operands_are(case, weights):
    operator, inputs, expected = KNOWN_ANSWERS[case]
    present = [i for i, x in enumerate(inputs) if x is not None]
    constant = {"none": [], "all but the first": present[1:], "all": present}[weights]
    assert_same(single(operator, inputs, constant), expected)


def test_tanh_gelu_does_not_overflow():
    result = single("Gelu", [f32([-13.24, 20.625])], approximate="tanh")
    assert_same(result, f32([0, 20.625]))


def test_concat_of_empty_and_of_many_tensors():
    parts = [np.zeros((1, 0, 2), np.float32), f32([[[1, 2]]])]
    assert_same(single("Concat", parts, axis=1), f32([[[1, 2]]]))
    assert_same(single("Concat", [f32([i]) for i in range(40)], axis=0), f32(range(40)))


@pytest.mark.parametrize(
    "node",
    [
        "y = Slice <starts = [1, -3], ends = [1000, -1], axes = [0, 2]> (x)",
        "t = Unsqueeze <axes = [0, 4]> (x) y = Squeeze <axes = [4]> (t)",
        "t, y = Split <axis = 2, split = [1, 4]> (x)",
        'y = Pad <pads = [0, 1, 2, 0, 2, 1], mode = "reflect"> (x)',
        "y = Pad <pads = [1, 0, -2, 0, 0, 1], value = 1.5> (x)",
        "y = Clip <max = 0.25> (x)",
    ],
)
def test_attributes_that_later_became_inputs(rng, node):
    model = parse(f"(float[a, b, c] x) => (float[] y) {{ {node} }}", opset=9)
    assert_like_onnxruntime(model, {"x": random_array(rng, (2, 3, 5))})


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "message"),
    [
        ("Add", [f32([1, 2]), i64([1, 2])], {}, "one type, not float32 and int64"),
        ("Add", [f32([1, 2]), f32([1, 2, 3])], {}, "do not broadcast"),
        ("Reshape", [f32([1, 2, 3]), i64([2, -1])], {}, "cannot take the shape"),
        ("Squeeze", [f32([1, 2]), i64([0])], {}, "does not have size 1"),
        ("Slice", [f32([1]), i64([0]), i64([1]), i64([0]), i64([0])], {}, "step must not be 0"),
        ("Split", [f32([1, 2]), i64([3])], {}, "does not split"),
        ("Pad", [f32([1, 2]), i64([-2, -1])], {}, "remove more than there is"),
        ("Flatten", [f32([1, 2])], {"axis": 2}, "out of range"),
    ],
)
def test_errors_name_the_node_and_the_cause(operator, inputs, attributes, message):
    with pytest.raises(vke.InputError, match=rf"^{operator} \(node 'y'\): .*{message}"):
        single(operator, inputs, **attributes)


def test_every_attribute_of_every_opset_has_a_parameter():
    lacking = set()
    for domain, name in registry.listed():
        for opset in range(6, onnx.defs.onnx_opset_version() + 1):
            if onnx.defs.has(name, opset, domain):
                declared = onnx.defs.get_schema(name, opset, domain).attributes
                accepted = registry.find(domain, name, opset).attributes
                lacking |= {(name, attribute) for attribute in declared.keys() - accepted.keys()}
    assert lacking == {
        ("Constant", "value_string"),
        ("Constant", "value_strings"),
        ("LabelEncoder", "keys_strings"),
        ("LabelEncoder", "values_strings"),
        ("OneHotEncoder", "cats_strings"),
    }
