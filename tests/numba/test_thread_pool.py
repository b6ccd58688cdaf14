"""The thread pool, and the tables of tasks that they take."""

import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nd.platforms.numba.language import Backoff, Int, Operand, each
from nd.platforms.numba.runtime import thread_pool
from nd.platforms.numba.runtime.loader import compiled
from nd.platforms.numba.runtime.tasks import Table, Task


def note_steps(log: Operand, delay: Int, start: Int, stop: Int) -> None:
    """Adds each step to the log, after its count. It takes no care of other threads."""
    for step in each(start, stop):
        count = log.data.word() + 1
        for _ in each(0, delay):
            Backoff().wait()
        log.at(count).write(step.code)
        log.data.write(count.code)


@pytest.fixture(scope="module")
def kernel():
    return compiled(note_steps, thread_pool.ANY_DTYPE).run


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setattr(thread_pool, "_LONGEST_COOLDOWN", 0)
    return thread_pool.ThreadPool()


@pytest.fixture
def absent(monkeypatch):
    """Workers never get a core."""
    monkeypatch.setattr(thread_pool._Worker, "_main", lambda *_: None)


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.001)
    return holds()


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_every_slice_runs_once_and_in_order_however_uneven_the_tasks(kernel, pool, threads):
    rng = np.random.default_rng(threads)
    for _ in range(60):
        tasks = []
        for _ in range(rng.integers(1, 6)):
            first, steps, delay = rng.integers(0, [9, 60, 300]).tolist()
            log, size = np.zeros(1 + steps, np.int64), int(rng.choice([-7, -1, 1, 3]))
            tasks.append(Task(kernel, (log, delay), first, first + steps, size))
        pool.run(Table(tasks, threads))
        for _, (log, _), first, last, size, _ in tasks:
            starts = range(first, last, abs(size))[:: np.sign(size)]
            expected = [step for start in starts for step in range(start, min(start + abs(size), last))]
            assert log.tolist() == [len(expected), *expected]


def test_a_table_runs_again_on_other_arrays(kernel, pool):
    table = Table([Task(kernel, (lambda logs, n=n: logs[n], 0), n, n + 2) for n in range(2)], 2)
    for logs in np.zeros((2, 2, 3), np.int64):
        pool.run(table, logs)
        assert logs.tolist() == [[2, 0, 1], [2, 1, 2]]


def run_two_tasks(kernel, pool):
    """Returns a weak reference to an argument."""
    logs = [np.zeros(3, np.int64) for _ in range(2)]
    pool.run(Table([Task(kernel, (log, 1000), 0, 2) for log in logs], 2))
    assert [log.tolist() for log in logs] == [[2, 0, 1]] * 2
    return weakref.ref(logs[1])


def test_an_idle_worker_sleeps_keeps_nothing_and_wakes_again(kernel, pool):
    for _ in range(3):
        argument = run_two_tasks(kernel, pool)
        assert eventually(lambda: pool._workers[0].mailbox[thread_pool._STATUS] == thread_pool._ASLEEP)
        assert eventually(lambda: argument() is None)  # noqa: B023


def test_a_worker_that_has_not_left_keeps_the_arguments_alive_and_is_not_counted_on(kernel, pool, absent):
    assert pool.available(2) == 2
    argument = run_two_tasks(kernel, pool)
    assert pool.available(2) == 1
    assert run_two_tasks(kernel, pool)() is None
    assert argument() is not None


def test_a_worker_is_not_lost_to_ctrl_c_between_acquire_and_release(kernel, pool, absent):
    pool._start(1)
    (worker,) = pool._workers
    assert worker.acquire(None, 0)
    with ThreadPoolExecutor(1) as another:
        assert another.submit(pool.available, 2).result() == 1
    assert pool.available(2) == 2
    assert run_two_tasks(kernel, pool)() is not None  # the worker was given it


def test_a_worker_that_keeps_missing_its_runs_is_left_alone_for_a_while(kernel, absent):
    pool, cooldowns = thread_pool.ThreadPool(), []
    for _ in range(2):
        assert eventually(lambda: pool.available(2) == 2)
        run_two_tasks(kernel, pool)
        (worker,) = pool._workers
        worker.mailbox[thread_pool._STATUS] = thread_pool._READY
        cooldowns.append(worker._cooldown)
    assert cooldowns == [1, 3]
    assert not worker.is_free(worker._cooldown_ends - 1e-6)
