"""onnxruntime's API. Tests that take `ort` run on onnxruntime too, which shows them to be right."""

import importlib
import pickle
import queue

import numpy as np
import onnx
import onnxruntime
import pytest
from packaging.version import Version

import vkengine as vke
import vkengine.ort
from onnx_text import classifier, parse
from support import assert_same

CPU = ["CPUExecutionProvider"]
X = np.arange(12, dtype=np.float32).reshape(3, 4)[:, ::2]
FEEDS = {"x": X, "k": np.array(2, np.float32)}


@pytest.fixture(params=[vkengine.ort, onnxruntime], ids=lambda module: module.__name__)
def ort(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    model = parse(
        "(float[rows, ?] x, float k, float bias) => (float[rows, ?] y, bool[rows, ?] big)"
        "{ scaled = Mul(x, k) y = Add(scaled, bias) big = Greater(x, k) }",
        bias=np.float32(1),
    )
    model.producer_name, model.model_version, model.doc_string = "maker", 7, "about"
    model.metadata_props.add(key="character", value="a\nb")
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.fixture
def session(ort, path):
    return ort.InferenceSession(path, providers=CPU)


def described(arguments):
    return [(x.name, x.type, x.shape) for x in arguments]


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()])
def test_it_runs_with_the_options_that_apps_pass(ort, path, form):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode, options.intra_op_num_threads = ort.ExecutionMode.ORT_PARALLEL, 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [(CPU[0], {"arena_extend_strategy": "kSameAsRequested"})]
    session = ort.InferenceSession(form(path), sess_options=options, providers=providers)
    session.set_providers(CPU, [{}])
    big, y = session.run(["big", "y"], FEEDS, ort.RunOptions())
    assert_same(y, X * 2 + 1)
    assert_same(big, X > 2)
    assert y.flags.writeable
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert session.get_session_options().intra_op_num_threads == 1
    assert session._model_path == (None if isinstance(form(path), bytes) else str(path))
    assert CPU[0] in {*session._providers} & {*session.get_provider_options()}
    assert Version(ort.__version__) > Version("1.20")


def test_it_describes_the_model(session):
    assert described(session.get_inputs()) == [
        ("x", "tensor(float)", ["rows", None]),
        ("k", "tensor(float)", []),
    ]
    assert described(session.get_outputs())[1] == ("big", "tensor(bool)", ["rows", None])
    assert described(session.get_overridable_initializers()) == [("bias", "tensor(float)", [])]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.version, meta.description) == ("maker", 7, "about")
    assert meta.custom_metadata_map == {"character": "a\nb"}


def test_options_that_have_an_effect(ort, path, tmp_path):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("rows", 3)
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    assert ort.InferenceSession(path, options, CPU).get_inputs()[0].shape == [3, None]
    saved = ort.InferenceSession(options.optimized_model_filepath, providers=CPU)
    assert_same(saved.run(["y"], FEEDS)[0], X * 2 + 1)


def test_errors_have_the_types_that_apps_catch(ort, session, path):
    state = importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")
    stopped = ort.RunOptions()
    stopped.terminate = True
    for error, action in [
        (state.InvalidArgument, lambda: session.run(None, {**FEEDS, "x": X.astype(float)})),
        (state.InvalidArgument, lambda: session.run(None, {**FEEDS, "x": X[0]})),
        (state.InvalidArgument, lambda: session.run(["z"], FEEDS)),
        (ValueError, lambda: session.run(None, {"x": X})),
        (state.Fail, lambda: session.run(None, FEEDS, stopped)),
        (state.InvalidProtobuf, lambda: ort.InferenceSession(b"<html>", providers=CPU)),
        (state.NoSuchFile, lambda: ort.InferenceSession(path.with_name("no"), providers=CPU)),
    ]:
        with pytest.raises(error) as raised:
            action()
        assert not isinstance(raised.value, OSError)


def test_values_on_the_host_share_memory(ort, session):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    value.update_inplace(array + 1)
    assert_same(array, X + 1)
    facts = value.shape(), value.data_type(), value.element_type(), value.device_name()
    assert facts == ([3, 2], "tensor(float)", 1, "cpu")
    feeds = {"x": value, "k": ort.OrtValue.ortvalue_from_numpy(FEEDS["k"])}
    assert_same(session.run_with_ort_values(["y"], feeds)[0].numpy(), X * 2 + 3)


def test_binding_reads_and_fills_memory_of_the_host(session):
    x, y = X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_cpu_input("k", FEEDS["k"])
    binding.bind_output("big")
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    assert_same(y, X * 2 + 1)
    assert_same(binding.copy_outputs_to_cpu()[0], X > 2)


@pytest.mark.parametrize("device_type", ["vulkan", "cuda"])
def test_binding_keeps_values_on_the_device(path, device, device_type):
    session, place = vkengine.ort.InferenceSession(path), (device_type, device.info.index)
    x = vkengine.ort.OrtValue.ortvalue_from_numpy(X, *place)
    y = vkengine.ort.OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32, *place)
    binding = session.io_binding()
    binding.bind_input("x", x.device_name(), 0, np.float32, x.shape(), x.data_ptr())
    binding.bind_cpu_input("k", FEEDS["k"])
    binding.bind_output("y", device_type)
    binding.bind_output("big", "cpu")
    session.run_with_iobinding(binding)
    assert [value.device_name() for value in binding.get_outputs()] == ["vulkan", "cpu"]
    binding.bind_ortvalue_input("x", binding.get_outputs()[0])
    binding.bind_output("y", *place, np.float32, y.shape(), y.data_ptr())
    session.run_with_iobinding(binding)
    assert_same(y.numpy(), (X * 2 + 1) * 2 + 1)
    with pytest.raises(vke.InputError, match="cannot reach cuda memory"):
        binding.bind_input("x", "cuda", 0, np.float32, X.shape, 4096)


def test_run_async_reports_results_and_errors(path):
    session, answers = vkengine.ort.InferenceSession(path), queue.Queue()
    session.run_async(["y"], FEEDS, lambda *answer: answers.put(answer), "mine")
    (y,), *rest = answers.get(timeout=120)
    assert_same(y, X * 2 + 1)
    assert rest == ["mine", ""]
    session.run_async(["y"], {}, lambda *answer: answers.put(answer), None)
    assert "'x' is missing" in answers.get(timeout=120)[2]


class Labelled(vkengine.ort.InferenceSession):
    def __init__(self, path, label):
        super().__init__(path, None, ["VulkanExecutionProvider"], [{"precision": "fp16"}])
        self.label = label


def test_a_subclass_pickles_with_its_attributes_and_options(path):
    session = pickle.loads(pickle.dumps(Labelled(path, "faces")))
    assert session.label == "faces"
    assert session.get_provider_options()["VulkanExecutionProvider"] == {"precision": "fp16"}
    assert_same(session.run(["y"], FEEDS)[0], X * 2 + 1)


@pytest.mark.parametrize("options", [{"precison": "fp16"}, {"precision": "x"}, {"device_id": 99}])
def test_bad_options_of_the_vulkan_provider_are_refused(path, options):
    with pytest.raises(vkengine.ort.capi.onnxruntime_pybind11_state.InvalidArgument):
        vkengine.ort.InferenceSession(path, providers=[("VulkanExecutionProvider", options)])


def test_a_classifier_describes_and_gives_strings_and_dicts(ort):
    session = ort.InferenceSession(classifier().SerializeToString(), providers=CPU)
    types = ["tensor(string)", "seq(map(string,tensor(float)))"]
    assert [x.type for x in session.get_outputs()] == types
    label, scores = session.run(None, {"x": np.float32([[1, 2]])})
    assert_same(label, np.array(["dog"], object))
    assert scores == [{"cat": 1.0, "dog": 2.0}]


def test_dlpack_shares_memory_on_the_host(ort):
    x = np.float32([1, 2, 3])
    values = [ort.OrtValue.from_dlpack(source) for source in (x, x.__dlpack__())]
    exported = np.from_dlpack(values[0])
    x[0] = 7
    for view in (exported, *(value.numpy() for value in values)):
        assert_same(view, np.float32([7, 2, 3]))
    assert values[0].__dlpack_device__() == (1, 0)


def test_dlpack_and_the_device():
    value = vkengine.ort.OrtValue.from_dlpack(vke.asarray(X))
    assert value.device_name() == "vulkan"
    assert_same(np.from_dlpack(value), X)
    with pytest.raises(vke.InputError, match="takes a tensor"):
        vkengine.ort.OrtValue.from_dlpack([1.0])


def test_devices_and_memory_are_described(ort, session):
    gpu, cpu = ort.OrtDevice.make("cuda", 1, 7), ort.OrtDevice.make("cpu", 0)
    assert (gpu.device_type(), gpu.device_id(), gpu.device_vendor_id()) == (1, 1, 7)
    assert (cpu.device_type(), cpu.device_mem_type()) == (0, 0)
    arena, pinned = (
        ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR,
        ort.OrtDeviceMemoryType.HOST_ACCESSIBLE,
    )
    info = ort.OrtMemoryInfo("Cpu", arena, 0, ort.OrtMemType.DEFAULT)
    assert (info.name, info.allocator_type, info.device_mem_type) == (
        "Cpu",
        arena,
        ort.OrtDeviceMemoryType.DEFAULT,
    )
    info = ort.OrtMemoryInfo.create_v2("A", ort.OrtMemoryInfoDeviceType.GPU, 7, 1, pinned, 0, arena)
    assert (info.device_vendor_id, info.device_id, info.device_mem_type) == (7, 1, pinned)
    assert len(session.get_output_memory_infos()) == 2


def test_memory_info_places_a_value(path):
    ort = vkengine.ort
    session, arena = ort.InferenceSession(path), ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    places = [
        ort.OrtMemoryInfo(name, arena, 0, ort.OrtMemType.DEFAULT)
        for name in ("Cpu", "CudaPinned", "Cuda")
    ]
    values = [
        ort.OrtValue.ortvalue_from_shape_and_type([2], np.float32, memory_info=place)
        for place in (*places, session.get_input_memory_infos()[0])
    ]
    assert [x.device_name() for x in values] == ["cpu", "cpu", "vulkan", "vulkan"]
