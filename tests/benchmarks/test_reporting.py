"""The arithmetic behind the published figures. Nothing here is timed."""

from xml.etree import ElementTree

import attrs
import numpy as np
import pytest

from benchmarks import publish
from benchmarks.page import Line, markdown
from benchmarks.report import Run, Table
from benchmarks.timing import Result, Runner, check_agreement

RESULTS = [
    Result("wins", "1, 2, 3, 4", {"torch": 9e-3, "OpenVINO": 8e-3, "nd": 1e-3}, {}, 250_000),
    Result("loses", "5, 6, 7, 8", {"torch": 2e-3, "nd": 4e-3}, {}),
]
TABLE = Table("plain", "A <title>", 1, ("torch", "OpenVINO"), False, 1e9, RESULTS)


def test_a_saved_run_gives_ratios_over_the_fastest_rival(tmp_path):
    Run("a machine", [TABLE]).save(tmp_path / "run.json")
    [table] = Run.load(tmp_path / "run.json").tables
    assert table.grid()[1:] == [
        ["wins", "1, 2, 3, 4", "9,000", "8,000", "1,000 (8.00x)", "25%"],
        ["loses", "5, 6, 7, 8", "2,000", "", "4,000 (0.50x)", ""],
        ["geometric mean", "", "", "", "2.00x", ""],
        ["worst row", "", "", "", "loses 0.50x", ""],
    ]


def test_the_page_gives_single_rows_and_the_mean_with_the_worst_row():
    lines = [Line("{row} of {work}", "plain", rows=("w*",)), Line("both", "plain"), Line("not run", "other")]
    slower = attrs.evolve(TABLE, threads=2, rivals=("torch",))
    assert markdown(lines, [slower, TABLE]).splitlines()[::2] == [
        "|  | Against | nd's time | 1 thread | 2 threads |",
        "| wins of 1, 2, 3, 4 | OpenVINO | 1 ms | 8.00 | 9.00 |",
    ]
    assert markdown(lines, [TABLE]).endswith("| both | OpenVINO, torch |  | 2.00 (0.50) |")


def test_publishing_replaces_the_tables_of_the_page_and_keeps_its_prose():
    page = publish.PAGE.read_text("utf-8")
    written = publish.with_tables(page, [TABLE])
    assert "| LSTM `loses`: 5, 6, 7, 8 | torch | 4 ms | 0.50 |" in written
    old, new = ([line for line in text.splitlines() if not line.startswith("|")] for text in (page, written))
    assert new == old


def test_the_chart_shows_the_rows_that_lose_too():
    words = set(ElementTree.fromstring(publish.chart([TABLE])).itertext())
    assert {"A <title>", "wins", "8.00x", "loses", "0.50x"} <= words


@pytest.mark.parametrize("wrong", [3e-5, np.nan])
def test_a_runner_that_disagrees_stops_the_run(wrong):
    runners = {"torch": Runner(lambda: [[0.5], [0.0]]), "nd": Runner(lambda: [[0.5], [wrong]])}
    with pytest.raises(SystemExit, match="vad: nd is off by"):
        check_agreement("vad", runners)
