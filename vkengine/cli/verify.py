"""`vkengine verify`."""

import functools
import importlib.util
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

import vkengine as vke
from vkengine.cli import options
from vkengine.cli.decoders import by_layer
from vkengine.cli.divergence import Comparison, first_diverging_node, opened_up
from vkengine.cli.feeds import Feeds, sample_feeds
from vkengine.cli.options import Precision
from vkengine.cli.output import JsonOption, print_json, print_note, print_table, working

if TYPE_CHECKING:
    import onnx

    from vkengine.onnx.loading.files import Source

_Runner: TypeAlias = Callable[[Sequence[str]], list[Any]]
_TOLERANCES = {Precision.FP32: 1e-3, Precision.FP16: 2e-2}


class Reference(StrEnum):
    ONNXRUNTIME = "onnxruntime"
    FP32 = "fp32"


def verify(
    model: options.ModelArgument,
    shapes: options.ShapesOption = None,
    inputs: options.InputsOption = None,
    against: Annotated[
        Reference | None,
        typer.Option(help="What to compare with.", show_default="onnxruntime, if installed"),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(min=0, help="The largest relative error.", show_default="0.001; fp16: 0.02"),
    ] = None,
    precision: options.PrecisionOption = Precision.FP32,
    device: options.DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare a model's outputs with a reference, and name the first node that diverges.

    Against fp32, the model is run in fp16. The exit status is 1 if any output differs.
    """
    reference = _reference(against, precision)
    if reference is Reference.FP32:
        precision = Precision.FP16
    limit = _TOLERANCES[precision] if tolerance is None else tolerance
    source, gpu = options.fetched(model), options.open_device(device)
    session = options.open_session(source, precision, gpu)
    feeds = sample_feeds(session, model, inputs, shapes)

    def comparison(ours: "vke.Session", theirs: "Source") -> Comparison:
        expected = _runner(reference, theirs, Path(str(source)).parent, feeds, gpu)
        return Comparison(lambda names: ours.run(names, feeds), expected, limit)

    exact_errors = None
    with session, working("Comparing"):
        errors = comparison(session, source).errors([x.name for x in session.outputs])
        if reference is Reference.ONNXRUNTIME and max(errors.values(), default=0) > limit:
            import onnx

            exact = onnx.load(str(source), "protobuf", load_external_data=False)
            if sliding := _sliding_caches(exact.graph):
                print_note(
                    "Sliding caches are not compared, as their unused rows may hold anything."
                )
                errors = {name: x for name, x in errors.items() if name not in sliding}
            if max(errors.values(), default=0) > limit and _ask_for_full_accuracy(exact.graph):
                exact_errors = comparison(session, exact).errors(list(errors))
    differing = [name for name, error in errors.items() if error > limit]
    unexplained = [name for name, error in (exact_errors or errors).items() if error > limit]
    culprit = None
    if unexplained:
        try:
            with working("Looking for the first node that diverges") as report:
                opened, nodes = opened_up(source)
                _ask_for_full_accuracy(opened.graph)
                probe = comparison(vke.Session(opened, precision.value, gpu), opened)
                culprit = first_diverging_node(nodes, unexplained, probe, report)
        except vke.UnsupportedError as error:
            print_note(f"The node that diverges could not be found: {error}")

    subject = f"{precision} on {gpu.name}"
    if as_json:
        print_json(
            {
                "device": gpu.name,
                "precision": precision,
                "against": reference,
                "tolerance": limit,
                "errors": errors,
                "errors_without_accuracy_level": exact_errors,
                "agrees": not differing,
                "first_diverging_node": culprit and {"name": culprit.name, "op": culprit.operator},
            }
        )
    else:
        groups = by_layer({name: error > limit for name, error in errors.items()})
        worst = {title: max(errors[name] for name in names) for title, names in groups.items()}
        print_table(["Output", "Relative error"], [(n, f"{e:.1e}") for n, e in worst.items()])
        verdict = f"differs from {reference} by over" if differing else f"matches {reference} to"
        print(f"{subject} {verdict} {limit:g}.")
        if exact_errors:
            start = "Part of the difference may come" if unexplained else "The difference comes"
            print(
                f"{start} from onnxruntime, which this model's accuracy_level lets round its "
                f"activations. At level 0, the largest error is {max(exact_errors.values()):.1e}."
            )
        if culprit:
            print(f"The first node that diverges is {culprit}.")
    raise typer.Exit(1 if differing else 0)


def _reference(against: Reference | None, precision: Precision) -> Reference:
    if against is not Reference.FP32 and importlib.util.find_spec("onnxruntime"):
        return Reference.ONNXRUNTIME
    if against is Reference.FP32 or (against is None and precision is Precision.FP16):
        return Reference.FP32
    raise vke.InputError(
        "onnxruntime is not installed. Install it, or compare fp16 with fp32: --against fp32."
    )


def _sliding_caches(graph: "onnx.GraphProto") -> set[str]:
    return {
        name
        for node in graph.node
        if any(x.name == "sliding_window_cache" and x.i for x in node.attribute)
        for name in node.output[1:3]
    }


def _ask_for_full_accuracy(graph: "onnx.GraphProto") -> bool:
    """Reset each `accuracy_level` that lets onnxruntime compute below float32. False if none."""
    found = False
    for attribute in (x for node in graph.node for x in node.attribute):
        if attribute.name == "accuracy_level" and attribute.i > 1:
            attribute.i, found = 0, True
        elif attribute.HasField("g"):
            found |= _ask_for_full_accuracy(attribute.g)
    return found


def _runner(
    reference: Reference, source: "Source", folder: Path, feeds: Feeds, gpu: vke.Device
) -> _Runner:
    """`folder` holds the external data of a `source` that is no longer a file."""
    if reference is Reference.FP32:
        session = vke.Session(source, device=gpu)
        return lambda names: session.run(names, feeds)
    import onnx
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4  # Its errors come as exceptions too.
    if isinstance(source, onnx.ModelProto):
        key = "session.model_external_initializers_file_folder_path"
        settings.add_session_config_entry(key, str(folder))

    @functools.cache
    def opened() -> Any:
        content = source.SerializeToString() if isinstance(source, onnx.ModelProto) else source
        return onnxruntime.InferenceSession(content, settings, ["CPUExecutionProvider"])

    def run(names: Sequence[str]) -> list[Any]:
        try:
            return list(opened().run(names, feeds))
        except Exception as error:  # onnxruntime's exceptions share no narrower base class
            raise vke.UnsupportedError(f"onnxruntime cannot run this model: {error}") from None

    return run
