"""Compiling on every core, with a progress bar on a terminal.

Emitting a kernel holds the GIL, and llvmlite lets one thread at a time into LLVM. So each core gets a child process,
which is started only when there is work for it. Whatever a child cannot do is done in this process.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent import futures
from typing import Any, TypeVar

from nd.settings import cores_within_quota

from . import limits
from .preparing import Job, Pending, current_compilers

Result = TypeVar("Result")

_BYTES_FOR_A_CHILD = 512 * 2**20
# Unlike multiprocessing, this neither forks a process that has threads nor runs the user's script again.
_CHILD = "import sys; sys.path[:] = sys.argv[1:]; from nd._core.compilers import serve; serve()"


class Compilers:
    """The jobs of one preparation. Only the thread that made it may use it."""

    def __init__(self) -> None:
        count = min(cores_within_quota(), limits.memory() // _BYTES_FOR_A_CHILD - 1)
        self._count = count if count > 1 and sys.executable and not getattr(sys, "frozen", False) else 0
        self._threads = futures.ThreadPoolExecutor(self._count or 1, "nd")
        self._children: dict[int, subprocess.Popen[bytes]] = {}
        self._jobs: dict[Hashable, futures.Future[Any] | None] = {}
        self._defers, self._is_closed, self._bar = False, False, _ProgressBar()

    def submit(self, job: Job) -> futures.Future[Any] | None:
        """Have the job done soon. None if it must be done here."""
        if job.key not in self._jobs:
            self._bar.add(job.label)
            self._jobs[job.key] = self._threads.submit(self._in_child, job) if self._count and job.elsewhere else None
        return self._jobs[job.key]

    def result(self, job: Job) -> Any:
        """What the job gives. Within `retrying` this raises `Pending` rather than wait."""
        if future := self.submit(job):
            if self._defers and not future.done():
                raise Pending
            if (made := future.result()) is not None:
                return made
        self._bar.start(job.label)
        made = job.here()
        self._bar.advance()
        return made

    def retrying(self, attempt: Callable[[], Result]) -> Result:
        """Make attempts until one finds all its kernels. Each submits those that it has come across."""
        while True:
            self._defers = True
            try:
                return attempt()
            except Pending:
                pass
            finally:
                self._defers = False
            waiting = {future for future in self._jobs.values() if future and not future.done()}
            while len(waiting := futures.wait(waiting, None, futures.FIRST_COMPLETED).not_done) >= self._count:
                pass  # no child is idle yet

    def close(self) -> None:
        self._is_closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for child in list(self._children.values()):
            child.kill()
        self._threads.shutdown()
        for child in self._children.values():
            child.kill()
            with contextlib.suppress(OSError), child:  # which closes its pipes and waits for it
                pass
        self._bar.close()

    def _in_child(self, job: Job) -> Any:
        """Each thread has a child of its own."""
        self._bar.start(job.label)
        try:
            if (child := self._children.get(threading.get_ident())) is None:
                child = self._children[threading.get_ident()] = _start_child()
            assert child.stdin and child.stdout
            if self._is_closed:
                return None
            child.stdin.write(pickle.dumps(job.elsewhere))
            child.stdin.flush()
            made = pickle.load(child.stdout)
        except Exception:  # if the fault is the job's, it shows when the job is done here
            return None
        if made is not None:
            self._bar.advance()
        return made


@contextlib.contextmanager
def compiling_ahead() -> Iterator[None]:
    """Within the block, this thread's kernels are compiled by `Compilers`."""
    if current_compilers.get():
        yield
        return
    with contextlib.closing(Compilers()) as compilers:
        token = current_compilers.set(compilers)
        try:
            yield
        finally:
            current_compilers.reset(token)


def _start_child() -> subprocess.Popen[bytes]:
    command = [sys.executable, "-c", _CHILD, *map(str, sys.path)]
    environment = os.environ | dict(OPENBLAS_NUM_THREADS="1")  # or each child starts a thread for each core
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment)


def serve() -> None:
    """A child's side. It ends when its parent does, since that closes the pipe."""
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer)
        sys.stdout.buffer.flush()


class _ProgressBar:
    """It appears with the first job, and only on a terminal."""

    def __init__(self) -> None:
        self._progress: Any = None
        self._total = 0

    def add(self, label: str) -> None:
        self._total += 1
        if self._progress:
            self._progress.update(self._task, total=self._total)
        elif sys.stderr is not None and sys.stderr.isatty():
            self._show(label)

    def start(self, label: str) -> None:
        if self._progress:
            self._progress.update(self._task, description=label)

    def advance(self) -> None:
        if self._progress:
            self._progress.advance(self._task)

    def close(self) -> None:
        if self._progress:
            self._progress.stop()

    def _show(self, label: str) -> None:
        from rich import console, errors, progress, table

        name = progress.TextColumn(
            "{task.description}", markup=False, table_column=table.Column(ratio=1, no_wrap=True, overflow="crop")
        )
        columns = "Compiling", progress.BarColumn(20), progress.MofNCompleteColumn(), progress.TimeElapsedColumn(), name
        shown = progress.Progress(
            *columns, console=console.Console(stderr=True), transient=True, expand=True, redirect_stdout=False
        )
        self._task = shown.add_task(label, total=self._total)
        with contextlib.suppress(errors.LiveError):
            shown.start()
            self._progress = shown
