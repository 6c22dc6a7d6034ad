"""Linear attention: one dispatch carries every head's state through time."""

from typing import Any

from vkengine.core import symbolic
from vkengine.core.errors import UnsupportedError
from vkengine.core.integers import ceil_div, next_power_of_two
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.runtime.device import quirks
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_THREADS = 128
_FEWEST_LANES = 4  # enough to store a team's columns at once
_USUAL_ROWS, _MOST_ROWS = 8, 16  # of the state, in each invocation's registers
_MOST_STEPS = 2048  # A watchdog's limit can split a dispatch by heads, but not in time.
_OPTIONAL = ("decays", "rates", "past", "history")


def attend_linearly(
    builder: KernelBuilder, result: Tensor, inputs: dict[str, Tensor], scale: float, history: bool
) -> None:
    """Fill `result` with the rows of the last state, and then the output of each step.

    With `history`, the state of each step follows. The inputs go by their names in the shader,
    which describes their layouts.
    """
    batch, length, heads, value_depth = inputs["v"].shape
    query_heads, key_depth = inputs["q"].shape[2:]
    readers = ceil_div(query_heads, heads)
    lanes = min(max(next_power_of_two(ceil_div(key_depth, _USUAL_ROWS)), _FEWEST_LANES), _THREADS)
    rows = ceil_div(key_depth, lanes)
    if rows > _MOST_ROWS:
        raise UnsupportedError(
            f"linear attention takes keys of up to {_THREADS * _MOST_ROWS}, not {key_depth}."
        )
    by_row = "decays" in inputs and inputs["decays"].shape[3] > 1
    inputs = inputs | {
        name: inputs[name].broadcast((batch, length, heads, key_depth))
        for name in ("decays", "rates")
        if name in inputs
    }
    turns = (2 + readers + 5 * history) * (
        rows + lanes + 2
    )  # of one step, if a driver unrolls nothing
    builder.require_loop(3 * turns, "a step of linear attention")
    most = min(quirks.most_loop_turns(builder.info) // turns - 2, _MOST_STEPS)

    for start in range(0, most * max(int(ceil_div(length, most)), 1), most):
        steps = symbolic.apply(min, most, length - start)
        tensors = {name: x.slice(1, start, steps) for name, x in inputs.items() if name != "past"}
        tensors["y"] = result.slice(0, key_depth + start * readers, steps * readers)
        tensors["state"] = result.slice(0, 0, key_depth)
        if history:
            first = key_depth + length * readers + start * key_depth
            tensors["history"] = result.slice(0, first, steps * key_depth)
        if "past" in inputs and not start:
            tensors["past"] = inputs["past"]
        constants = {"LANES": lanes, "ROWS": rows, "DECAYS_BY_ROW": by_row, "CONTINUES": start > 0}
        by_sequence = [int(name in ("y", "state", "history", "past")) for name in tensors]
        for pieces in split_to_fit(builder, list(tensors.values()), [by_sequence]):
            bound = dict(zip(tensors, pieces, strict=True))
            sequences = bound["v"].shape[0]
            params: dict[str, Any] = {f"{name}_strides": () for name in _OPTIONAL}
            params |= {f"{name}_strides": x.strides for name, x in bound.items()}
            params |= {
                "batch": sequences,
                "steps": steps,
                "heads": heads,
                "key_depth": key_depth,
                "value_depth": value_depth,
                "readers": readers,
                "states_per_query": ceil_div(heads, query_heads),
                "states_per_key": heads // inputs["k"].shape[2],
                "scale": scale,
            }
            teams = sequences * heads * ceil_div(value_depth, 4)
            flops = 8 * teams * steps * key_depth * (3 + readers)
            groups = ceil_div(teams, _THREADS // lanes)
            builder.emit(Dispatch("linear_attention", groups, bound, constants, params, flops))
