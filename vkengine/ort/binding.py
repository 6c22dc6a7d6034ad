"""IO binding: inputs and outputs that are chosen before a run, and may stay on the device."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vkengine.array.array import Array
from vkengine.ort.errors import InvalidArgument
from vkengine.ort.values import OrtValue, is_host, value_at


class IOBinding:
    """Inputs and outputs for `run_with_iobinding`, which may stay on the device between runs.

    >>> import vkengine.ort as ort
    >>> session = ort.InferenceSession("double.onnx")  # y = 2 * x
    >>> binding = session.io_binding()
    >>> binding.bind_cpu_input("x", np.float32([1, 2]))
    >>> binding.bind_output("y", "vulkan")
    >>> session.run_with_iobinding(binding)
    >>> binding.copy_outputs_to_cpu()
    [array([2., 4.], dtype=float32)]
    """

    def __init__(self, session: object = None) -> None:
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | str] = {}  # a value to fill, or a device type
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        """Feed an input from a NumPy array, which each run reads anew."""
        self._inputs[name] = OrtValue(arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Feed an input from an `OrtValue`."""
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Feed an input from the host's memory, or from the `data_ptr()` of an `OrtValue`."""
        self._inputs[name] = value_at(buffer_ptr, device_type, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Have each run write an output into an `OrtValue` of its shape and type."""
        self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Ask for an output on a device type. Without `buffer_ptr`, each run allocates it."""
        if buffer_ptr is None:
            self._outputs[name] = device_type
        elif element_type is None or shape is None:
            raise InvalidArgument("buffer_ptr needs element_type and shape.")
        else:
            self._outputs[name] = value_at(buffer_ptr, device_type, element_type, shape)

    def get_outputs(self) -> list[OrtValue]:
        """The last run's outputs, in the order in which they were bound."""
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        """The last run's outputs as new NumPy arrays."""
        return [np.array(value.data) for value in self._results]

    def clear_binding_inputs(self) -> None:
        """Forget the inputs that were bound."""
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        """Forget the outputs that were bound, and the last run's results."""
        self._outputs, self._results = {}, []

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for: a device works in the order of the calls."""

    def synchronize_outputs(self) -> None:
        """Wait until the outputs that are on a device have been computed."""
        for device in {x.data.device for x in self._results if isinstance(x.data, Array)}:
            device.synchronize()

    def _run(self, run: Callable[[list[str], dict[str, OrtValue], bool], list[Any]]) -> None:
        if not self._outputs:
            raise InvalidArgument("no output is bound.")
        places = self._outputs.values()
        on_device = not all(is_host(x if isinstance(x, str) else x.device_name()) for x in places)
        results = run(list(self._outputs), self._inputs, on_device)
        self._results = [_placed(*pair) for pair in zip(results, places, strict=True)]


SessionIOBinding = IOBinding


def _placed(result: Any, place: OrtValue | str) -> OrtValue:
    if isinstance(place, OrtValue):
        place.update_inplace(result)
        return place
    return OrtValue(result.numpy() if is_host(place) and isinstance(result, Array) else result)
