"""`InferenceSession`, over `vkengine.Session`."""

import copy
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from vkengine.core.errors import Error, ModelError, UnsupportedError
from vkengine.onnx.loading import hub
from vkengine.onnx.loading.external import self_contained
from vkengine.onnx.loading.files import Source, open_model
from vkengine.onnx.session import Session
from vkengine.ort.binding import IOBinding
from vkengine.ort.description import Description, ModelMetadata, NodeArg
from vkengine.ort.devices import OrtAllocatorType, OrtMemoryInfo, OrtMemType
from vkengine.ort.errors import Fail, InvalidGraph, InvalidProtobuf, translated
from vkengine.ort.fallback import RealSession, warn_once
from vkengine.ort.options import RunOptions, SessionOptions
from vkengine.ort.providers import (
    PROVIDERS,
    VULKAN,
    ProviderOptions,
    Providers,
    Requested,
    defaults,
    open_session,
    requested,
    vulkan_options,
)
from vkengine.ort.values import OrtValue, unwrapped


class InferenceSession:
    """A model on a Vulkan device, whichever providers are asked for.

    "VulkanExecutionProvider" takes the options `precision` and `device_id`. Errors have
    onnxruntime's types.

    >>> import vkengine.ort as ort
    >>> session = ort.InferenceSession("double.onnx")  # y = 2 * x
    >>> session.run(None, {"x": np.float32([1, 2])})
    [array([2., 4.], dtype=float32)]
    """

    _requested: Requested = ()  # Older pickles lack these two.
    _refusal = ""  # why the model is left to onnxruntime

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        **_: Any,
    ) -> None:
        # Applications read these four, so they have onnxruntime's names.
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        self._model_path = str(path_or_bytes) if is_path else None
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._sess_options = sess_options or SessionOptions()
        self._providers = list(PROVIDERS)

        self._source = hub.portable(path_or_bytes)
        self._requested = requested(providers, provider_options)
        self._options = vulkan_options(self._requested)
        with self._falling_back(ModelError, UnsupportedError), translated(InvalidProtobuf):
            model, _weights = open_model(hub.resolve(self._source))
            self._description = Description.of(model, self._sess_options._axis_sizes)
        if not self._refusal:
            self._open(self._options)
        if (target := self._sess_options.optimized_model_filepath) and not self._refusal:
            # Applications go on to load that file, and the model itself serves as well.
            import onnx

            onnx.save(self_contained(hub.resolve(self._source)), target)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs (all, if None) as NumPy arrays. Feeds are arrays or `OrtValue`s."""
        _check_not_terminated(run_options)
        return self._run(output_names, input_feed)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """`run`, with each output as an `OrtValue` on the host."""
        _check_not_terminated(run_options)
        return [OrtValue(x) for x in self._run(output_names, input_dict_ort_values)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Call `callback(outputs, user_data, error)` from another thread; `error` may be ""."""

        def work() -> None:
            try:
                outputs, problem = self.run(output_names, input_feed, run_options), ""
            except Error as error:
                outputs, problem = [], str(error)
            callback(outputs, user_data, problem)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        """A new `IOBinding`."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Run on the bound inputs. The binding then holds the outputs."""
        _check_not_terminated(run_options)
        iobinding._run(self._run)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no stored value."""
        return _copies(self._description.inputs)

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the order in which `run` returns them."""
        return _copies(self._description.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs whose stored value a feed may replace."""
        return _copies(self._description.overridable)

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        """Where each input is best kept: on the session's device."""
        return [self._memory_info()] * len(self._description.inputs)

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        """Where each output is computed."""
        return [self._memory_info()] * len(self._description.outputs)

    def get_modelmeta(self) -> ModelMetadata:
        """The model's metadata."""
        return copy.deepcopy(self._description.metadata)

    def get_session_options(self) -> SessionOptions:
        """The options that the session was opened with."""
        return self._sess_options

    def get_providers(self) -> list[str]:
        """The Vulkan provider and the CPU provider, though all work runs on the first.

        For a model that was left to onnxruntime, they are that session's.
        """
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The options of each provider."""
        return {name: dict(self._options) if name == VULKAN else {} for name in self._providers}

    def set_providers(
        self, providers: Providers = None, provider_options: ProviderOptions = None
    ) -> None:
        """Open the model again, if the Vulkan provider's options change."""
        self._requested = requested(providers, provider_options)
        if (options := vulkan_options(self._requested)) != self._options or self._refusal:
            self._open(options)

    def disable_fallback(self) -> None:
        """Has no effect: there is no second provider to take over from the first."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """No file is written, so its name is empty. `vkengine.profile` times these sessions."""
        return ""

    def __getstate__(self) -> dict[str, Any]:
        state = {key: value for key, value in vars(self).items() if key != "_by_process"}
        return state | {"_description": vars(self._description)}  # Its class is not public.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(fields := state["_description"], dict):  # Older pickles hold the object.
            self._description = Description(**fields)
        self._open(self._options)

    def _memory_info(self) -> OrtMemoryInfo:
        session, arena = self._by_process.get(os.getpid()), OrtAllocatorType.ORT_ARENA_ALLOCATOR
        if isinstance(session, Session):
            return OrtMemoryInfo("Vulkan", arena, session.device.info.index, OrtMemType.DEFAULT)
        return OrtMemoryInfo("Cpu", arena, 0, OrtMemType.DEFAULT)

    def _open(self, options: dict[str, str]) -> None:
        with self._falling_back(ModelError, UnsupportedError), translated(InvalidGraph):
            if self._refusal:
                raise UnsupportedError(self._refusal)
            self._by_process: dict[int, Any] = {os.getpid(): open_session(self._source, options)}
        self._options = options

    @contextmanager
    def _falling_back(self, *causes: type[Error]) -> Iterator[None]:
        """With a fallback, these errors end the block and leave the model to onnxruntime."""
        try:
            yield
        except causes as error:
            if defaults.fallback is None:
                raise
            real = RealSession(defaults.fallback, self._source, self._sess_options, self._requested)
            warn_once(repr(self._model_path) if self._model_path else "a model", str(error))
            self._description, self._providers = real.description(), real.providers
            self._by_process, self._refusal = {os.getpid(): real}, str(error)

    def _run(
        self, names: Sequence[str] | None, feeds: Mapping[str, Any], on_device: bool = False
    ) -> list[Any]:
        if os.getpid() not in self._by_process:
            self._open(self._options)
        arrays = {name: unwrapped(feed) for name, feed in feeds.items()}
        session = self._by_process[os.getpid()]
        if not isinstance(session, RealSession):  # Some refusals come only with real shapes.
            with self._falling_back(UnsupportedError), translated():
                return list(session.run(names, arrays, on_device))
        return list(self._by_process[os.getpid()].run(names, arrays, on_device))


def _copies(arguments: list[NodeArg]) -> list[NodeArg]:
    """Applications edit the shapes that they get."""
    return [NodeArg(x.name, x.type, list(x.shape)) for x in arguments]


def _check_not_terminated(options: RunOptions | None) -> None:
    if options is not None and options.terminate:
        raise Fail("the run was stopped by the terminate flag of its RunOptions.")
