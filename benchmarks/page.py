"""The tables of docs/performance.md: which rows of which suites each line stands for."""

import fnmatch
import statistics
from collections.abc import Iterator, Sequence

import attrs

from .report import Table


@attrs.frozen
class Line:
    label: str
    """With `{row}` in it, each row gets a line of its own. `{work}` is that row's size."""
    suite: str
    column: str = "nd"
    rows: tuple[str, ...] = ("*",)
    """Patterns, as for --rows."""
    rivals: tuple[str, ...] = ()
    """In place of the suite's own."""


_DENSE = ("small", "series", "batch")
_RUNTIMES = ("onnxruntime", "OpenVINO")

SECTIONS = {
    "Layers": [
        Line("LSTM `{row}`: {work}", "plain"),
        Line("**those ten**", "plain"),
        Line("LSTM of twelve random sizes", "uneven"),
        Line("GRU, peepholes, ragged and four more variants", "variants"),
        Line("float16, three layers at batch 1", "precision", "nd float16"),
        Line("int16, the four batched layers", "integers", "nd int16"),
        Line("int8, the four batched layers", "integers", "nd int8"),
        Line("int8, all ten", "int8", "nd int8"),
    ],
    "Cells": [
        Line("inference, as a traced model", "cells", "model"),
        Line("inference, by `nd.scan` on arrays", "cells", "nd.scan"),
        Line("training, by `nd.vjp`", "cell-training", "nd.vjp"),
        Line("training, by `nd.interop.torch.scan`", "cell-torch", "nd's scan"),
        Line("the LSTM as a user's step, traced", "cell-lstm", "model"),
        Line("the same by `nd.scan` on arrays", "cell-lstm", "nd.scan"),
    ],
    "Training": [
        Line("nd's torch LSTM, `{row}`: {work}", "training", "nd's torch layer"),
        Line("**the three dense ones**", "training", "nd's torch layer", _DENSE),
        Line("the three by `nd.vjp`", "training", "nd.vjp", _DENSE),
        Line("four networks with no recurrence", "gradients", "nd.vjp"),
        Line("22 Python loops over a [swapped](pytorch.md) module", "swapped", "swapped"),
    ],
    "Whole models": [
        Line("{row}, {work}", "models"),
        Line("{row}, {work}", "real", rivals=_RUNTIMES),
        Line("{row} in float16", "denoiser", "float16"),
        Line("{row} in int8", "denoiser", "int8"),
    ],
    "Latency": [
        Line("{row}: {work}, prepared", "pauses"),
        Line("{row}: new process to {work}", "saved"),
        Line("a new cell's first inference, the slowest of six", "cell-compile", "new cell", ("*-forward",)),
        Line("its first training step", "cell-compile", "new cell", ("*-backward",)),
        Line("a first LSTM call with an empty compile cache", "startup", rows=("compile",)),
    ],
}


def markdown(lines: Sequence[Line], tables: Sequence[Table]) -> str:
    """A table with a column for each thread count that was run."""
    suites = {line.suite for line in lines}
    counts = sorted({table.threads for table in tables if table.suite in suites})
    header = ["", "Against", "nd's time", *(f"{count} thread{'s' * (count > 1)}" for count in counts)]
    body = [cells for line in lines for cells in _cells(line, tables, counts)]
    rule = ["---", "---", *["---:"] * (len(header) - 2)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *body])


def _cells(line: Line, tables: Sequence[Table], counts: Sequence[int]) -> Iterator[list[str]]:
    own = {t.threads: attrs.evolve(t, rivals=line.rivals or t.rivals) for t in tables if t.suite == line.suite}
    if not own:
        return
    first = own[min(own)]
    chosen = [r for r in first.results if line.column in r.seconds and _matches(r.row, line.rows)]
    for group in [[result] for result in chosen] if "{row}" in line.label else [chosen]:
        label = line.label.format(row=group[0].row, work=group[0].work)
        if first.by_difference:
            extra = max(result.seconds[line.column] - first.best_rival(result) for result in group)
            yield [label, "", _duration(extra), *[""] * len(counts)]
            continue
        fastest = dict.fromkeys(min(first.rival_times(r), key=first.rival_times(r).__getitem__) for r in group)
        rows = [result.row for result in group]
        ratios = [_summary(own[count].ratios(line.column), rows) if count in own else "" for count in counts]
        time = _duration(group[0].seconds[line.column]) if len(group) == 1 else ""
        yield [label, ", ".join(sorted(fastest, key=str.lower)), time, *ratios]


def _matches(row: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatch(row, pattern) for pattern in patterns)


def _summary(ratios: dict[str, float], rows: Sequence[str]) -> str:
    """The geometric mean, and the worst of several."""
    values = [ratios[row] for row in rows]
    return f"{statistics.geometric_mean(values):.2f}" + (f" ({min(values):.2f})" if len(values) > 1 else "")


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"
