"""Loops, branches and variables at run time. The body of each is emitted once."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from .context import WORD, emit
from .scalars import NO, YES, Bool, Int, Number, Value

Held = TypeVar("Held", bound=Value)
Option = TypeVar("Option")


class Variable(Generic[Held]):
    """A value that changes in a loop or a branch. LLVM keeps it in a register."""

    def __init__(self, initial: Held) -> None:
        self._kind = type(initial)
        with emit().goto_entry_block():
            self._slot = emit().alloca(initial.code.type)
            emit().store(initial.code.type(None), self._slot)  # for paths that never reach the assignment
        self.value = initial

    @property
    def value(self) -> Held:
        return self._kind(emit().load(self._slot))

    @value.setter
    def value(self, new: Held) -> None:
        emit().store(new.code, self._slot)


@contextmanager
def when(condition: Bool) -> Iterator[None]:
    """Emit the block so that it runs only if the condition holds."""
    with emit().if_then(condition.code):
        yield


def either(condition: Bool) -> Iterator[bool]:
    """`for holds in either(condition)` emits its body twice, knowing in Python whether the condition holds."""
    if condition in (YES, NO):
        yield condition is YES
        return
    with emit().if_else(condition.code) as branches:
        for holds, branch in zip((True, False), branches, strict=True):
            with branch:
                yield holds


def cases(number: Int, options: Iterable[Option], first: int = 0) -> Iterator[Option]:
    """Emit the body for each option. At run time only the one that `number` picks, counting from `first`, runs."""
    builder = emit()
    after = builder.append_basic_block()
    switch = builder.switch(number.code, after)
    for index, option in enumerate(options, first):
        case = builder.append_basic_block()
        switch.add_case(WORD(index), case)
        builder.position_at_end(case)
        yield option
        builder.branch(after)
    builder.position_at_end(after)


@contextmanager
def repeat_while(condition: Callable[[], Bool]) -> Iterator[None]:
    """Emit the block as the body of a `while` loop. `condition` is called once, to emit the loop's test."""
    builder = emit()
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().code, body, after)
    builder.position_at_end(body)
    yield
    builder.branch(test).set_metadata("llvm.loop", _as_written())
    builder.position_at_end(after)


def each(start: Number, stop: Number, step: Number = 1) -> Iterator[Int]:
    """`range` at run time, for a positive step."""
    index = Variable(Int.of(start))
    with repeat_while(lambda: index.value < stop):
        now = index.value
        yield now
        index.value = now + step


def _as_written() -> object:
    """Loop metadata that stops LLVM unrolling or vectorising: kernels do both themselves, and compile faster so."""
    module = emit().module
    hints = [module.add_metadata([f"llvm.loop.{hint}"]) for hint in ("unroll.disable", "disable_nonforced")]
    loop = module.add_metadata([f"loop {len(module.metadata)}", *hints])
    loop.operands = (loop, *hints)  # LLVM knows a loop's node by its referring to itself
    return loop
