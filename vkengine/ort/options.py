"""Options of sessions and runs. Most tune onnxruntime's CPU code, so they are only stored."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NoReturn

from vkengine.ort import errors, providers


class GraphOptimizationLevel(IntEnum):
    """It has no effect: models are always optimised fully."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """It has no effect."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """It has no effect."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(eq=False)
class _Options:
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict)

    def _add_entry(self, key: str, value: str) -> None:
        """Stores a setting, which has no effect."""
        self._entries[key] = value

    def _get_entry(self, key: str) -> str:
        """A setting that was stored."""
        if key not in self._entries:
            raise RuntimeError(f"{type(self).__name__} has no configuration with the key {key!r}.")
        return self._entries[key]


@dataclass(eq=False)
class SessionOptions(_Options):
    """onnxruntime's options. Most tune its CPU code, and are only stored.

    If `optimized_model_filepath` is set, opening a session saves the model there, unchanged.
    """

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    intra_op_num_threads: int = 0
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _axis_sizes: dict[str, int] = field(default_factory=dict)
    _libraries: tuple[str, ...] = ()

    add_session_config_entry = _Options._add_entry
    get_session_config_entry = _Options._get_entry

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Sessions report this size for the axes of this name."""
        self._axis_sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Has no effect: every run is specialised to its sizes anyway."""

    def register_custom_ops_library(self, path: str) -> None:
        """An error without a fallback, since such a library holds code for the CPU or for CUDA."""
        if providers.defaults.fallback is None:
            raise errors.NotImplemented(f"the operators in {path} cannot run on a Vulkan device.")
        self._libraries += (path,)

    def add_initializer(self, *_: object) -> NoReturn:
        """Always an error: weights must be in the model or in its external data."""
        raise errors.NotImplemented("weights must be in the model or in its external data files.")

    add_external_initializers = add_initializer


@dataclass(eq=False)
class RunOptions(_Options):
    """The options of one run. With `terminate` set, it fails at once. The rest do nothing."""

    only_execute_path_to_fetches: bool = False
    terminate: bool = False

    add_run_config_entry = _Options._add_entry
    get_run_config_entry = _Options._get_entry
