"""Write a saved run into the tables of docs/performance.md, and into its chart."""

import argparse
import re
from html import escape
from pathlib import Path

from .page import SECTIONS, markdown
from .report import Run, Table

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"

CHARTED = {"plain": "nd", "variants": "nd", "cells": "model", "training": "nd's torch layer"}
"""By suite, the column to draw."""

WIDTH, LABELS, LINE, PER_UNIT, LONGEST = 720, 150, 18, 100, 5  # pixels, but the last: the ratio where bars are cut
FASTER, SLOWER, INK = "#2b7bba", "#d1603d", "#24292f"


def chart(tables: list[Table]) -> str:
    """A bar for each one-thread row, against a line where the fastest peer stands."""
    par, y, marks = LABELS + PER_UNIT, 2 * LINE, []
    for table in [table for suite in CHARTED for table in tables if (table.suite, table.threads) == (suite, 1)]:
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


def with_tables(page: str, tables: list[Table]) -> str:
    """The page with the first table under each heading made anew."""
    for heading, lines in SECTIONS.items():
        before, title, rest = page.partition(f"\n## {heading}\n")
        prose, _, after = re.split(r"((?:^\|.*\n)+)", rest, maxsplit=1, flags=re.MULTILINE)
        page = f"{before}{title}{prose}{markdown(lines, tables)}\n{after}"
    return page


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="from --json; a later file's table replaces an earlier's")
    runs = [Run.load(path) for path in parser.parse_args().runs]
    tables = list({(table.suite, table.threads): table for run in runs for table in run.tables}.values())
    if missing := {line.suite for lines in SECTIONS.values() for line in lines} - {table.suite for table in tables}:
        parser.error(f"the page also needs the suites {' '.join(sorted(missing))}")
    PAGE.write_text(with_tables(PAGE.read_text("utf-8"), tables), "utf-8")
    PAGE.with_suffix(".svg").write_text(chart(tables), "utf-8")
    print("Measured on", *dict.fromkeys(run.machine for run in runs))


if __name__ == "__main__":
    main()
