"""The routine that a plan launches for a recurrent op: it schedules each sweep's rows, and takes them through time."""

from nd.ops.recurrent.recurrence import Order

from ...language import (
    Int,
    Operand,
    Pointer,
    Record,
    Variable,
    call_with_words,
    each,
    greatest,
    least,
    repeat_while,
    select,
    when,
)
from ...language.records import none
from .schedule import FIRST_TIME, LENGTH, ROW

ORDERS = list(Order)


class SweepCall(Record):
    """A forward kernel with its arguments, and what its schedule is made from."""

    kernel: Pointer
    job: Int
    operands: Int
    parameters: Int
    workspace: Int

    schedule: Pointer  # which has room for one group of rows
    rows: Int
    steps: Int
    order: Int  # its place in ORDERS
    lengths: Pointer
    length_stride: Int
    length_size: Int  # in bytes, and 0 if every row takes every step


def run_sweeps(calls: Pointer, count: Int) -> None:
    """Run all rows and steps of each of these SweepCalls, which are given by their addresses, on this thread."""
    for index in each(0, count):
        call = SweepCall(Pointer.to(calls.word(index)))
        schedule = Operand(call.schedule)
        room = schedule.size(0)
        groups = (call.rows + room - 1) // room
        for group in each(0, groups):
            first, stop = group * call.rows // groups, (group + 1) * call.rows // groups
            schedule.resize(0, stop - first)
            for row in each(first, stop):
                _insert(call, schedule, row, row - first)
            arguments = [call.job, call.operands, call.parameters, call.workspace, none().address]
            call_with_words(call.kernel, [*arguments, Int.of(0), schedule.at(0).word(LENGTH), Int.of(0)])
        schedule.resize(0, room)


def _insert(call: SweepCall, schedule: Operand, row: Int, earlier: Int) -> None:
    """Put a row after those of the earlier ones that are as long or longer."""
    length, place = Variable(call.steps), Variable(earlier)
    with when(call.length_size > 0):
        given = (call.lengths + row * call.length_stride).integer(call.length_size)
        length.value = greatest(least(given, call.steps), 0)
    with repeat_while(
        lambda: (place.value > 0) & (schedule.at(greatest(place.value - 1, 0)).word(LENGTH) < length.value)
    ):
        for field in (ROW, LENGTH, FIRST_TIME):
            (schedule.at(place.value) + 8 * field).write(schedule.at(place.value - 1).word(field).code)
        place.value -= 1
    last = select(call.order.equals(ORDERS.index(Order.REVERSE)), length.value, call.steps) - 1
    first_time = select(call.order.equals(ORDERS.index(Order.FORWARD)), 0, last)
    for field, value in {ROW: row, LENGTH: length.value, FIRST_TIME: first_time}.items():
        (schedule.at(place.value) + 8 * field).write(value.code)
