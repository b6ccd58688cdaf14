"""The routines that make a plan's launches, and that check ranges of integers for it."""

from nd._core.executor.machine import LAUNCH_WORDS, MOST_ARGUMENTS, Word

from ..language import Int, Pointer, Variable, call_with_words, each, when
from ..language.entry import IntResult
from ..runtime.threads import BETWEEN_SIGNALS


def run_launches(result: IntResult, frame: Pointer, first: Int, last: Int, limit: Int) -> None:
    """See `Machine.run`."""
    launches, done = Pointer.to(frame.word(Word.LAUNCHES)), Variable(Int.of(0))
    for index in each(first, last):
        launch = launches + 8 * LAUNCH_WORDS * index
        with when((launch.word(0) > limit) | (done.value > BETWEEN_SIGNALS)):
            result.give(index)
        call_with_words(Pointer.to(launch.word(1)), [launch.word(2 + at) for at in range(MOST_ARGUMENTS)])
        with when(~frame.word(Word.REFUSED).equals(0)):
            result.give(index)
        done.value += launch.word(0)
    result.give(last)


def check_range(values: Pointer, count: Int, stride: Int, itemsize: Int, low: Int, high: Int, refused: Pointer) -> None:
    """Set the word `refused` unless each of these signed integers lies within `low..high`."""
    for index in each(0, count):
        value = (values + index * stride).integer(itemsize)
        with when((value < low) | (value > high)):
            refused.write(Int.of(1).code)
