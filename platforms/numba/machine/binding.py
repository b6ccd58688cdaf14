"""The routine that follows a plan's instructions: it checks the inputs, computes the sizes and makes the outputs."""

from collections.abc import Callable

from llvmlite import ir

from nd._core.executor.inputs import ABSENT, DATA_OFFSET, DTYPE_OFFSET, ITEM_SCALE, NO_ARRAY
from nd._core.executor.machine import Command, Word
from nd.shapes.symint import Operation

from ..language import Arrays, Bool, Int, Operand, Pointer, Variable, cases, each, either, greatest, least, select, when
from ..language.context import INT32, VOID, WORD, emit, external
from ..language.entry import ObjectResult
from ..language.records import none, python_object

_TYPE = object.__basicsize__ - 8
_RANK, _DTYPE, _FLAGS = (DATA_OFFSET + 8 * field for field in (1, 5, 6))
_WRITABLE = 0x400


def bind_frame(result: ObjectResult, frame: Pointer, arrays: Arrays) -> None:
    """See `Machine.bind`."""
    binder = _Binder(result, frame, arrays)
    program = Pointer.to(frame.word(Word.PROGRAM))
    for index in each(0, frame.word(Word.INSTRUCTIONS)):
        code, place, left, right = (program.word(4 * index + field) for field in range(4))
        a, b = frame.word(left), frame.word(right)
        for instruction in cases(code, [*list(Operation)[: Operation.GIVEN], *Command]):
            if (value := binder.follow(instruction, a, b)) is not None:
                (frame + 8 * place).write(value.code)
    result.give(binder.outputs.value)


class _Binder:
    def __init__(self, result: ObjectResult, frame: Pointer, arrays: Arrays) -> None:
        self._result, self._frame, self._arrays = result, frame, arrays
        self.outputs = Variable(Int.of(0))

    def follow(self, instruction: Operation | Command, a: Int, b: Int) -> Int | None:
        """The instruction's result, if it has one."""
        arithmetic: dict[int, Callable[[], Int]] = {
            Operation.ADD: lambda: self._checked("sadd", a, b),
            Operation.SUBTRACT: lambda: self._checked("ssub", a, b),
            Operation.MULTIPLY: lambda: self._checked("smul", a, b),
            Operation.FLOOR_DIVIDE: lambda: self._floor_divide(a, b),
            Operation.MINIMUM: lambda: least(a, b),
            Operation.MAXIMUM: lambda: greatest(a, b),
            Operation.LESS: lambda: select(a < b, 1, 0),
            Operation.COUNT: lambda: (self._arrays.pointer + object.__basicsize__).word(),
            Operation.EQUAL: lambda: select(a.equals(b), 1, 0),
        }
        if isinstance(instruction, Command):
            return self._command(instruction, a, b)
        return arithmetic[instruction]() if instruction in arithmetic else self._read(instruction, a, b)

    def _read(self, operation: Operation, position: Int, which: Int) -> Int:
        array = self._arrays.more(position)
        match operation:
            case Operation.RANK:
                rank = Variable(select(array.present, NO_ARRAY, ABSENT))
                with when((array.pointer + _TYPE).word().equals(self._frame.word(Word.ARRAY_TYPE))):
                    rank.value = (array.pointer + _RANK).integer(4)
                return rank.value
            case Operation.DTYPE:
                return (Pointer.to((array.pointer + _DTYPE).word()) + DTYPE_OFFSET).word()
            case Operation.SIZE:
                return array.size(which)
            case Operation.STRIDE:
                return array.stride(which)
            case Operation.ITEM:
                return _item(array, which // ITEM_SCALE, which % ITEM_SCALE)
            case Operation.IS_WRITABLE:
                return (array.pointer + _FLAGS).integer(4) // _WRITABLE % 2
        return array.data.address

    def _command(self, command: Command, a: Int, b: Int) -> Int | None:
        frame = self._frame
        if command is Command.EXPECT:
            self._give_up(~a.equals(b), none())
        elif command is Command.RESERVE:
            (frame + 8 * Word.NEEDED_BYTES).write(a.code)
            self._give_up(a > frame.word(Word.ARENA_BYTES), python_object("_Py_FalseStruct"))
            self.outputs.value = Int(external("PyTuple_New", WORD, [b.code]))
            self._give_up(self.outputs.value.equals(0), None)
        elif command is Command.FORWARD:
            external("Py_IncRef", VOID, [(given := self._arrays.more(b).pointer).code])
            self._set_output(a, given.address)
        else:
            record, null = Pointer.to(b), WORD(0)
            dtype, rank, sizes = record.word(0), record.word(1), record + 16
            external("Py_IncRef", VOID, [Pointer.to(dtype).code])  # NumPy takes the reference over
            shape = [emit().trunc(rank.code, INT32), sizes.address.code, (sizes + 8 * rank).address.code]
            arguments = [frame.word(Word.ARRAY_TYPE).code, dtype.code, *shape, null, INT32(0), null]
            kind = ir.FunctionType(WORD, [argument.type for argument in arguments])
            array = Int(emit().call(Pointer.to(frame.word(Word.NEW_ARRAY)).typed(kind), arguments))
            self._give_up(array.equals(0), None)
            self._set_output(a, array)
            return Operand(Pointer.to(array)).data.address
        return None

    def _set_output(self, number: Int, array: Int) -> None:
        (Pointer.to(self.outputs.value) + tuple.__basicsize__ + 8 * number).write(array.code)

    def _give_up(self, condition: Bool, answer: Pointer | None) -> None:
        """If the condition holds, return this object, or with None the error that is set."""
        with when(condition):
            external("Py_DecRef", VOID, [Pointer.to(self.outputs.value).code])
            if answer is not None:
                external("Py_IncRef", VOID, [answer.code])
            self._result.give(Int.of(0) if answer is None else answer.address)

    def _checked(self, instruction: str, a: Int, b: Int) -> Int:
        """A size that overflows meets no guard."""
        both = getattr(emit(), f"{instruction}_with_overflow")(a.code, b.code)
        self._give_up(Bool(emit().extract_value(both, 1)), none())
        return Int(emit().extract_value(both, 0))

    def _floor_divide(self, a: Int, b: Int) -> Int:
        self._give_up(b.equals(0) | a.equals(-(2**63)), none())
        quotient = Variable(a)
        for is_short in either((a >= 0) & (b > 0) & (greatest(a, b) < 2**32)):
            if is_short:  # several times as quick on older x86
                short = emit().udiv(*(emit().trunc(each.code, INT32) for each in (a, b)))
                quotient.value = Int(emit().zext(short, WORD))
            else:
                truncated = Int(emit().sdiv(a.code, b.code))
                rest = a - truncated * b
                quotient.value = truncated - select(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), 1, 0)
        return quotient.value


def _item(array: Operand, index: Int, itemsize: Int) -> Int:
    """The bits of an element, by its place in C order."""
    address, rest, rank = Variable(array.data), Variable(index), (array.pointer + _RANK).integer(4)
    for turn in each(0, rank):
        size = array.size(rank - 1 - turn)
        address.value += rest.value % size * array.stride(rank - 1 - turn)
        rest.value //= size
    return address.value.integer(itemsize)
