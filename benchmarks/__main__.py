"""Time nd beside its peers. A ratio is the fastest rival's time over that column's, so above 1 is faster.

Sizes are T, B, I, H. Run nothing else meanwhile, and compare only within one run.
"""

import argparse
import fnmatch
import platform
import random
from importlib import metadata
from pathlib import Path

import llvmlite.binding
import torch
from rich.console import Console
from threadpoolctl import threadpool_limits

from nd.settings import available_cores

from .report import Run, Table
from .suites import Suite, suites
from .timing import measure


def machine() -> str:
    names = ("ndops", "llvmlite", "torch", "onnxruntime", "openvino", "jax")
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in names)
    processor = f"{platform.machine()} ({llvmlite.binding.get_host_cpu_name()}), {available_cores()} cores"
    return f"{processor}; Python {platform.python_version()}, {versions}"


def run_table(name: str, suite: Suite, rows: list[str], threads: int, rounds: int, console: Console) -> Table:
    from nd.platforms.numba.ceiling import multiply_adds_per_second

    torch.set_num_threads(threads)
    results, ceilings = [], []
    with threadpool_limits(threads, user_api="blas"), console.status("", refresh_per_second=1) as status:
        for row in rows:
            status.update(f"{name}: {row}")
            results.append(measure(row, suite.rows[row](threads), threads, rounds))
            ceilings.append(multiply_adds_per_second() * min(threads, available_cores()))
    return Table(name, suite.title, threads, suite.rivals, suite.by_difference, max(ceilings), results)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(suites(0))}; all if none is named")
    parser.add_argument("--rows", type=lambda text: text.split(","), help="only these, as in vad,few or '*-small'")
    parser.add_argument("--threads", type=int, nargs="+", help="in place of each suite's own counts")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5, the fewest for a figure to quote")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="for the uneven suite")
    parser.add_argument("--json", type=Path, help="save the run here, for python -m benchmarks.publish")
    options = parser.parse_args(arguments)

    known = suites(options.seed)
    if unknown := set(options.suites) - set(known):
        parser.error(f"no suite is named {min(unknown)}; there are {', '.join(known)}")
    chosen = {name: known[name] for name in options.suites or known}
    every_row = dict.fromkeys(row for suite in chosen.values() for row in suite.rows)
    matches = {pattern: fnmatch.filter(every_row, pattern) for pattern in options.rows or ["*"]}
    if unknown := [pattern for pattern, rows in matches.items() if not rows]:
        parser.error(f"no row is named {min(unknown)}; there are {', '.join(every_row)}")
    if min([options.rounds, *(options.threads or ())]) < 1:
        parser.error("--rounds and --threads must be at least 1")

    console, run = Console(highlight=False), Run(machine())
    if not console.is_terminal:
        console.width = 200
    console.print(run.machine, end="\n\n")
    for name, suite in chosen.items():
        if rows := [row for row in suite.rows if any(row in rows for rows in matches.values())]:
            for threads in options.threads or suite.threads:
                run.tables.append(run_table(name, suite, rows, threads, options.rounds, console))
                console.print(run.tables[-1])
                if options.json:
                    run.save(options.json)


if __name__ == "__main__":
    main()
