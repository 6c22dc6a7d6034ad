"""If, Loop, Scan, sequences and local functions."""

import numpy as np
import pytest

import vkengine as vke
from onnx_text import assert_like_onnxruntime, parse, run
from support import assert_same, counting, random_array

WEIGHTS = {"yes": np.bool_(True), "two": np.float32(2), "limit": np.float32(100)}

COUNTED = """(int64 count, float[n] x) => (float[n] y, float[steps, 2] all) {
    y, all = Loop(count, yes, x) <body = step (int64 i, bool going, float[n] a)
            => (bool still, float[n] b, float[2] row) {
        still = Identity(going) real = Cast <to = 1> (i) b = Add(a, real) row = Mul(b, x) }> }"""
UNTIL_LARGE = """(float[n] x) => (float[n] y, float[steps, n] all) {
    y, all = Loop("", yes, x) <body = step (int64 i, bool going, float[n] a)
            => (bool still, float[n] b, float[n] row) {
        b = Mul(a, two) real = Cast <to = 1> (i) row = Add(x, real)
        top = ReduceMax <keepdims = 0> (b) still = Less(top, limit) }> }"""


def counted(count):
    return {"count": np.array(count), "x": np.float32([1, 2])}


def test_a_branch_follows_the_data_of_each_run():
    text = """(float[n] x) => (float[] y) {
        total = ReduceSum <keepdims = 0> (x) large = Greater(total, two)
        y = If(large) <
            then_branch = a () => (float[] joined) { joined = Concat <axis = 0> (x, x) },
            else_branch = b () => (float[] scaled) { scaled = Mul(x, total) }> }"""
    feeds = [{"x": np.float32(x)} for x in ([1, 5], [-1, 0, 1.5], [9], [0.5])]
    with counting() as made:
        assert_like_onnxruntime(parse(text, **WEIGHTS), *feeds)
    assert made.traces == 2


def test_a_branch_on_a_shape_needs_no_wait():
    text = """(float[n, m] x) => (float[] y) {
        last = Shape <start = 1> (x) single = Equal(last, one)
        y = If(single) <
            then_branch = a () => (float[] flat) { flat = Squeeze(x, one) },
            else_branch = b () => (float[] same) { same = Identity(x) }> }"""
    feeds = [{"x": np.ones(shape, np.float32)} for shape in [(3, 1), (3, 2), (5, 4)]]
    with counting() as made:
        assert_like_onnxruntime(parse(text, one=np.int64([1])), *feeds)
    assert (made.traces, made.downloads) == (2, 0)


def test_a_counted_loop_replays_as_one_submission(monkeypatch):
    model = parse(COUNTED, **WEIGHTS)
    assert_like_onnxruntime(model, counted(5), counted(1), counted(0))
    monkeypatch.delenv("VKENGINE_DEBUG", raising=False)  # That mode takes recordings apart.
    device = vke.Device(vke.default_device().info.index)
    session = vke.Session(model, device=device)
    session.run(None, counted(40))
    before = device.stats().submits
    session.run(None, counted(40))
    assert device.stats().submits - before == 1


def test_a_long_loop_finishes_step_by_step(monkeypatch):
    monkeypatch.setattr("vkengine.onnx.converters.control._NODES_UNROLLED", 10)
    with counting() as made:
        assert_like_onnxruntime(parse(COUNTED, **WEIGHTS), counted(9), counted(30), counted(4))
    assert made.traces == 2  # of the model and of the body


def test_data_ends_a_loop_without_new_traces():
    feeds = [{"x": np.float32(x)} for x in ([1, 3], [0.01, 0.1, -4], [20, 1], [60, 1])]
    with counting() as made:
        assert_like_onnxruntime(parse(UNTIL_LARGE, **WEIGHTS), *feeds[:3])
    assert made.traces == 2
    assert_like_onnxruntime(parse(UNTIL_LARGE, **WEIGHTS), feeds[3], feeds[0], feeds[3])


def test_the_body_ends_a_loop_that_has_no_condition_of_its_own():
    model = parse(UNTIL_LARGE.replace('"", yes', 'most, ""'), most=np.int64(5), **WEIGHTS)
    assert_like_onnxruntime(model, {"x": np.float32([1, 30])}, {"x": np.float32([1, 0])})


def test_a_loop_that_data_ends_can_grow_a_sequence():
    text = """(float[n] x) => (seq(float[n]) all) {
        none = SequenceEmpty()
        y, all = Loop("", yes, x, none) <body = step (int64 i, bool going, float[n] a,
                seq(float[n]) items) => (bool still, float[n] b, seq(float[n]) more) {
            b = Mul(a, two) more = SequenceInsert(items, b)
            top = ReduceMax <keepdims = 0> (b) still = Less(top, limit) }> }"""
    feeds = [{"x": np.float32(x)} for x in ([10, 3], [30, 1], [1, 2, 10])]
    assert_like_onnxruntime(parse(text, **WEIGHTS), *feeds)


def test_absurd_and_endless_loops_meet_the_limit(monkeypatch):
    with pytest.raises(vke.ModelError, match="VKENGINE_MAX_LOOP_STEPS"):
        run(parse(COUNTED, **WEIGHTS), **counted(10**15))
    monkeypatch.setenv("VKENGINE_MAX_LOOP_STEPS", "20")
    session = vke.Session(parse(UNTIL_LARGE, **WEIGHTS))
    with pytest.raises(vke.ModelError, match="more than 20 steps"):
        session.run(None, {"x": np.float32([0])})
    assert_same(session.run(None, {"x": np.float32([1])})[0], np.float32([128]))
    with pytest.raises(vke.ModelError, match="more than 20 steps"):
        session.run(None, {"x": np.float32([0])})


def test_nested_loops_share_the_limit(monkeypatch):
    text = """(int64 count, float[n] x) => (float[n] y) {
        y = Loop(count, "", x) <body = outer (int64 i, bool c, float[n] a) => (bool c, float[n] b) {
            b = Loop(count, "", a) <body = inner (int64 j, bool d, float[n] u)
                => (bool d, float[n] v) { v = Add(u, x) }> }> }"""
    monkeypatch.setenv("VKENGINE_MAX_LOOP_STEPS", "20")
    assert_same(run(parse(text), **counted(3))[0], np.float32([10, 20]))
    with pytest.raises(vke.ModelError, match="more than 20 steps"):
        run(parse(text), **counted(5))


@pytest.mark.parametrize("unrolled", [100, 3])
def test_scan_along_any_axis_in_either_direction(rng, monkeypatch, unrolled):
    monkeypatch.setattr("vkengine.onnx.converters.control._NODES_UNROLLED", unrolled)
    text = """(float[3] start, float[3, n] x, float[n, 3] z) => (float[3] end, float[3, n] all) {
        end, all = Scan(start, x, z) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
            scan_input_directions = [0, 1], scan_output_axes = [1], scan_output_directions = [1],
            body = step (float[3] a, float[3] p, float[3] q) => (float[3] b, float[3] row) {
                row = Mul(a, p) b = Add(row, q) }> }"""
    shapes = [{"start": 3, "x": (3, n), "z": (n, 3)} for n in (4, 1, 6)]
    feeds = [{name: random_array(rng, shape) for name, shape in x.items()} for x in shapes]
    assert_like_onnxruntime(parse(text), *feeds)


def test_local_functions_pass_on_attributes_defaults_and_absent_inputs(rng):
    text = """(float[n] x) => (float[n] y) {
            t = local.outer <slope = 0.5> (x) y = local.outer (t, two) }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        outer <slope: float = 0.25> (x, top) => (y) {
            t = local.inner <alpha: float = @slope> (x) y = Clip(t, "", top) }
        <domain: "local", opset_import: ["": 21]>
        inner <alpha> (x) => (y) { y = LeakyRelu <alpha: float = @alpha> (x) }"""
    (y,) = run(parse(text, **WEIGHTS), x=np.float32([-8, 1, 5]))
    assert_same(y, np.float32([-1, 1, 2]))
