"""Draw the README's chart from the file that `python -m tools.bench --json` wrote."""

import argparse
import json
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

from tools.bench.tables import milliseconds


class Engine(NamedTuple):
    label: str
    columns: tuple[str, ...]  # of the results; the fastest is drawn
    color: str


OURS, PEER = "#2f81f7", "#9aa4af"
# A page's theme does not reach an image, so text is a grey that reads on white and on black.
TEXT = "#768390"
ENGINES = (
    Engine("vkengine fp16", ("vkengine fp16",), OURS),
    Engine("PyTorch eager, CUDA", ("PyTorch eager",), PEER),
    Engine("ncnn, Vulkan", ("ncnn",), PEER),
    Engine("onnxruntime, WebGPU", ("WebGPU fp16", "WebGPU fp32"), PEER),
)
BATCH_SUFFIX = ", 1"
WIDTH, HEADER, LINE, BAR_HEIGHT, GAP = 720, 58, 18, 13, 14
BARS_START, LONGEST_BAR = 260, 390

Row = Mapping[str, Mapping[str, Any]]  # by column, the fields of a `Measured` or a `Failed`


def draw(record: Mapping[str, Any]) -> str:
    """An SVG with a group of bars for each model at batch 1, all on one linear scale."""
    models = {
        name.removesuffix(BATCH_SUFFIX): _outcomes(row)
        for name, row in record.get("models", {}).items()
        if name.endswith(BATCH_SUFFIX)
    }
    times = [x for bars in models.values() for x in bars.values() if not isinstance(x, str)]
    if not times:
        raise ValueError("the results have no time for a model at batch 1")
    title = "Milliseconds per run at batch 1, NumPy to NumPy"
    shapes = [
        _text(8, 20, title, 'font-size="16" font-weight="bold"'),
        _text(8, 40, f"{record['device']}. Shorter is faster."),
    ]
    top = HEADER
    for model, bars in models.items():
        shapes.append(_text(8, top + BAR_HEIGHT - 2, model, 'font-weight="bold"'))
        for engine, outcome in bars.items():
            shapes += _bar(top, engine, outcome, max(times))
            top += LINE
        top += GAP
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top}" '
        f'viewBox="0 0 {WIDTH} {top}" role="img" fill="{TEXT}" font-size="13" '
        'font-family="Helvetica, Arial, sans-serif">'
    )
    return "\n".join([opening, f"<title>{title}</title>", *shapes, "</svg>\n"])


def _outcomes(row: Row) -> dict[Engine, float | str]:
    """For each engine that was tried, its best time or why it has none."""
    outcomes: dict[Engine, float | str] = {}
    for engine in ENGINES:
        if cells := [row[column] for column in engine.columns if column in row]:
            times = [cell["value"] for cell in cells if "value" in cell]
            outcomes[engine] = min(times) if times else cells[0]["kind"]
    return outcomes


def _bar(top: int, engine: Engine, outcome: float | str, longest: float) -> Iterator[str]:
    baseline = top + BAR_HEIGHT - 2
    style = f'fill="{OURS}" font-weight="bold"' if engine.color == OURS else ""
    yield _text(BARS_START - 8, baseline, engine.label, f'text-anchor="end" {style}')
    if isinstance(outcome, str):
        yield _text(BARS_START, baseline, outcome, 'font-style="italic"')
        return
    length = LONGEST_BAR * outcome / longest
    size = f'width="{length:.1f}" height="{BAR_HEIGHT}"'
    yield f'<rect x="{BARS_START}" y="{top}" {size} fill="{engine.color}"/>'
    yield _text(BARS_START + length + 6, baseline, milliseconds(outcome), style)


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>'


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.bench.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file to read")
    parser.add_argument("chart", type=Path, help="the SVG file to write")
    arguments = parser.parse_args()
    try:
        arguments.chart.write_text(draw(json.loads(arguments.results.read_text())), "utf-8")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
