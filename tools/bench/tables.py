"""Results as Markdown tables."""

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from tools.bench.outcome import Failed, Measured, Outcome, Results


@dataclass(frozen=True)
class Table:
    """Rows that map a heading to its text. A column that is empty throughout is left out."""

    title: str
    note: str
    rows: Sequence[Mapping[str, str]]

    def __str__(self) -> str:
        columns = dict.fromkeys(heading for row in self.rows for heading in row)
        headings = [name for name in columns if any(row.get(name) for row in self.rows)]
        rule = ["---"] + ["---:"] * (len(headings) - 1)
        body = [[row.get(heading, "") for heading in headings] for row in self.rows]
        lines = [f"| {' | '.join(cells)} |" for cells in (headings, rule, *body)]
        return "\n".join([f"### {self.title}", "", self.note, "", *lines])


def figure(value: float) -> str:
    """Three significant digits, which is more than two runs agree on, and never an exponent."""
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(0, decimals)}f}"


def milliseconds(seconds: float) -> str:
    return figure(seconds * 1e3)


def cell(outcome: Outcome | None, show: Callable[[float], str] = milliseconds) -> str:
    """The figure, or why there is none; empty if it was not asked for."""
    if isinstance(outcome, Measured):
        return show(outcome.value)
    return outcome.kind if outcome else ""


def error_cell(outcome: Outcome | None) -> str:
    return f"{outcome.error:.1e}" if isinstance(outcome, Measured) else ""


def fastest(row: Mapping[str, Outcome], columns: Iterable[str]) -> Outcome | None:
    """The least time in these columns, or a failure if none of them has a time."""
    outcomes = [row[column] for column in columns if column in row]
    times = [outcome for outcome in outcomes if isinstance(outcome, Measured)]
    return min(times, key=lambda time: time.value) if times else next(iter(outcomes), None)


def speed_up(ours: Outcome | None, theirs: Outcome | None) -> float | None:
    if isinstance(ours, Measured) and isinstance(theirs, Measured):
        return theirs.value / ours.value
    return None


def rival_cell(
    ours: Outcome | None, theirs: Outcome | None, show: Callable[[float], str] = milliseconds
) -> str:
    """A peer's figure, and in brackets how many times as fast vkengine is."""
    ratio = speed_up(ours, theirs)
    return cell(theirs, show) + (f" ({ratio:.2f}x)" if ratio else "")


def mean_cell(ratios: Sequence[float | None]) -> str:
    """The geometric mean, which says so if it had to leave rows out."""
    known = [ratio for ratio in ratios if ratio]
    if not known:
        return ""
    coverage = f", {len(known)} of {len(ratios)}" if len(known) < len(ratios) else ""
    return f"({statistics.geometric_mean(known):.2f}x{coverage})"


def failures(results: Results) -> list[str]:
    """A list item with the reason for each cell that has no figure."""
    return [
        f"- {name}, {column}: {outcome.kind}; {outcome.reason}"
        for name, row in results.items()
        for column, outcome in row.items()
        if isinstance(outcome, Failed)
    ]
