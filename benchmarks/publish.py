"""Turn a saved run into Markdown tables, on standard output, and an SVG chart."""

import argparse
from html import escape
from pathlib import Path

from .report import Run, Table

CHARTED = {
    "plain": "nd",
    "variants": "nd",
    "training": "nd.vjp",
    "cells": "model",
    "cell-training": "nd.vjp",
    "models": "nd",
    "real": "nd",
}
"""By suite, the column to draw."""

WIDTH, LABELS, LINE, PER_UNIT, LONGEST = 720, 150, 18, 100, 5  # pixels, but the last: the ratio where bars are cut
FASTER, SLOWER, INK = "#2b7bba", "#d1603d", "#24292f"


def chart(tables: list[Table]) -> str:
    """A bar for each one-thread row, against a line where the fastest peer stands."""
    par, y, marks = LABELS + PER_UNIT, 2 * LINE, []
    for table in tables:
        if table.suite not in CHARTED or table.threads != 1:
            continue
        y += LINE + 8
        marks.append(f'<text x="12" y="{y}" font-weight="bold">{escape(table.title)}</text>')
        ratios = table.ratios(CHARTED[table.suite])
        top = y + 5
        for row, ratio in ratios.items():
            y += LINE
            length, colour = round(min(ratio, LONGEST) * PER_UNIT), FASTER if ratio >= 1 else SLOWER
            marks += [
                f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(row)}</text>',
                f'<rect x="{LABELS}" y="{y - 11}" width="{length}" height="13" fill="{colour}"/>',
                f'<text x="{max(LABELS + length, par) + 6}" y="{y}">{ratio:.2f}x</text>',
            ]
        marks.append(f'<path d="M{par} {top}V{y + 4}" stroke="{INK}" stroke-dasharray="3 2"/>')
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + LINE}"',
            f'viewBox="0 0 {WIDTH} {y + LINE}" font-family="sans-serif" font-size="12" fill="{INK}">',
            '<rect width="100%" height="100%" fill="white"/>',
            '<text x="12" y="26" font-size="15">Speed of nd on one thread. The dashed line is the fastest peer.</text>',
            *marks,
            "</svg>\n",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="from --json; a later file's table replaces an earlier's")
    parser.add_argument("--chart", type=Path, help="the SVG file to write")
    options = parser.parse_args()
    runs = [Run.load(path) for path in options.runs]
    tables = list({(table.suite, table.threads): table for run in runs for table in run.tables}.values())
    print(*dict.fromkeys(run.machine for run in runs), *(table.markdown() for table in tables), sep="\n\n")
    if options.chart:
        options.chart.write_text(chart(tables))


if __name__ == "__main__":
    main()
