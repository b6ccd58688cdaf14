"""The `nd` command: its arguments, and how each answer or failure reaches the user."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from nd.errors import Error

from . import catalog, models
from .display import Answer, printable, printing

__all__ = ["main"]

REFUSED, MISUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(MISUSED, f"{self.prog}: {printable(message)} (see {self.prog} --help)\n")

    def print_help(self, file: Any = None) -> None:
        with printing():  # argparse would hide a failure to write
            print(self.format_help(), end="", file=file)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="nd", description="Look at nd's ops and platforms, and inspect, run and convert models.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Callable[..., Answer]) -> Callable[..., Any]:
        """Each argument added to a command becomes a keyword of its function."""
        added = commands.add_parser(function.__name__, help=function.__doc__, description=function.__doc__)
        added.set_defaults(function=function)
        added.add_argument("--json", action="store_true", help="print JSON, for scripts")
        return added.add_argument

    command(catalog.ops)(
        "containing", metavar="TEXT", nargs="?", default="", help="only ops whose name or family has this"
    )
    command(catalog.describe)("name", metavar="OP")
    command(catalog.platforms)

    inspect, run, convert = command(models.inspect), command(models.run), command(models.convert)
    for argument in (inspect, run, convert):
        argument("path", metavar="MODEL", type=Path, help="any file that nd.load reads")
    warmup = command(models.warmup)
    warmup("path", metavar="MODEL", type=Path, nargs="?", help="only this model's kernels, cells of its own included")
    for argument in (inspect, run, convert, warmup):
        argument(
            "--weight-precision", choices=["full", "float16", "int16", "int8"], help="of recurrent and dense layers"
        )
    for argument in (inspect, run):
        argument("--platform", help="prefer this platform for every op that it accepts")
    for argument in (inspect, warmup):
        argument("--shape", dest="shapes", metavar="NAME=SIZES", action="append", default=[], help="as in input=B,576")
    warmup("--time", metavar="NAME=AXIS", action="append", default=[], help="for a stream with this axis of time")
    run("inputs", metavar="INPUT", nargs="*", help="FILE.npz, FILE.npy, NAME=FILE.npy or NAME=NUMBER")
    run("-o", "--output", type=Path, help="save the outputs as .npz, or a model's only output as .npy")
    run("--profile", action="store_true", help="time each node")
    run("--threads", type=int, help="the most threads that a call may use")
    run("--errors", action="store_true", help="show how far each output is from that at full precision")
    convert("output", metavar="OUTPUT", type=Path, help="the file to write: .nd or .onnx")
    return parser


def _parse(arguments: Sequence[str] | None) -> dict[str, Any]:
    parser = _parser()
    options, rest = parser.parse_known_args(arguments)
    if "inputs" in options:  # argparse leaves over the inputs that follow an option
        options.inputs += [argument for argument in rest if not argument.startswith("-")]
        rest = [argument for argument in rest if argument.startswith("-")]
    if rest:
        parser.error(f"unrecognised arguments: {' '.join(rest)}")
    return vars(options)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    try:
        options = _parse(arguments)
        function, as_json = options.pop("function"), options.pop("json")
        function(**options).show(as_json)
    except Error as error:
        lines = (line.strip() for line in str(error).splitlines())
        print(f"nd: {printable('; '.join(filter(None, lines)))}", file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # as under `| head`
        return PIPE_CLOSED
    return 0
