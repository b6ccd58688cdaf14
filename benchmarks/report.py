"""A run's results, and their tables for the terminal."""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path

import attrs
from rich import box
from rich.table import Table as RichTable

from .timing import Result

NOTABLE_ERROR = 1e-4  # more than any runner at full precision is allowed


@attrs.frozen
class Table:
    suite: str
    title: str
    threads: int
    rivals: tuple[str, ...]
    by_difference: bool
    ceiling: float
    """Multiply-adds a second on all these threads, measured beside the rows."""
    results: list[Result]

    @property
    def heading(self) -> str:
        return self.title if self.threads == 1 else f"{self.title}, {self.threads} threads"

    @property
    def columns(self) -> list[str]:
        names = dict.fromkeys(name for result in self.results for name in result.seconds)
        return [name for name in self.rivals if name in names] + [name for name in names if name not in self.rivals]

    def rival_times(self, result: Result) -> dict[str, float]:
        return {name: seconds for name, seconds in result.seconds.items() if name in self.rivals}

    def best_rival(self, result: Result) -> float:
        return min(self.rival_times(result).values())

    def ratios(self, column: str) -> dict[str, float]:
        """By row, the fastest rival's time over this column's. Empty for a column that has no ratios."""
        if column in self.rivals or self.by_difference:
            return {}
        return {r.row: self.best_rival(r) / r.seconds[column] for r in self.results if column in r.seconds}

    def cell(self, result: Result, column: str) -> str:
        if column not in result.seconds:
            return ""
        seconds = result.seconds[column]
        if self.by_difference:
            extra = "" if column in self.rivals else f" ({(seconds - self.best_rival(result)) * 1e3:+,.1f})"
            return f"{seconds * 1e3:,.1f}{extra}"
        ratio = self.ratios(column).get(result.row)
        return f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}" + (f" ({ratio:.2f}x)" if ratio else "")

    def grid(self) -> list[list[str]]:
        """The header, a line for each row, and the summary."""
        columns = self.columns
        lines = [["ms" if self.by_difference else "µs", "", *columns]]
        lines += [[result.row, result.work, *(self.cell(result, name) for name in columns)] for result in self.results]
        if any(result.multiply_adds for result in self.results):
            shares = [
                r.multiply_adds and f"{r.multiply_adds / r.seconds['nd'] / self.ceiling:.0%}" for r in self.results
            ]
            lines = [[*line, share or ""] for line, share in zip(lines, ["nd / ceiling", *shares], strict=True)]
        lines += self.error_lines()
        if len(self.results) > 1 and not self.by_difference:
            ratios = [self.ratios(name) for name in columns]
            lines.append(
                ["geometric mean", "", *(f"{statistics.geometric_mean(r.values()):.2f}x" if r else "" for r in ratios)]
            )
            lines.append(
                ["worst row", "", *(f"{min(r, key=r.get)} {min(r.values()):.2f}x" if r else "" for r in ratios)]
            )
        return [line + [""] * (len(lines[0]) - len(line)) for line in lines]

    def error_lines(self) -> Iterator[list[str]]:
        """For the rows where a runner gives up precision."""
        for result in self.results:
            if max(result.errors.values(), default=0) > NOTABLE_ERROR:
                errors = [result.errors.get(name) for name in self.columns]
                yield [result.row, "largest error", *(f"{error:.1e}" if error else "" for error in errors)]

    def __rich__(self) -> RichTable:
        header, *lines = self.grid()
        table = RichTable(title=f"{self.suite}: {self.heading}", title_justify="left", box=box.SIMPLE_HEAD)
        for position, name in enumerate(header):
            table.add_column(name, justify="left" if position < 2 else "right", overflow="fold")
        for position, line in enumerate(lines):
            table.add_row(*line, style="bold" if position >= len(self.results) else None)
        return table


@attrs.frozen
class Run:
    machine: str
    tables: list[Table] = attrs.Factory(list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(attrs.asdict(self), indent=1))

    @classmethod
    def load(cls, path: Path) -> "Run":
        saved = json.loads(path.read_text())
        tables = [Table(**table | {"results": [Result(**r) for r in table["results"]]}) for table in saved["tables"]]
        return cls(saved["machine"], tables)
