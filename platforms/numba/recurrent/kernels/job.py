"""What Python hands to the driver: one recurrence over one group of rows."""

from ...language import Arrays, Bool, Int, Operand, Pointer, Record, Vector


class Job(Record):
    """Two words follow it for each operand, and then the table of widths."""

    operands: Int
    move_rows: Pointer  # the routine of `transfer`
    outer_product: Pointer  # the matrix kernel for the gradients of matrices
    span: Int  # the units in one span; see `spans`
    chunk_rows: Int  # how many rows, over all its steps, a chunk has
    time_step: Int  # 1 or -1
    keeps_idle_state: Bool
    is_even: Bool  # the rows are neighbours in the caller's arrays, and all take every step

    # What a uint8 in the caller's arrays means: code = value * code_scale + code_shift.
    code_scale: Vector
    code_shift: Vector

    def storage(self, operand: int) -> Int:
        return self.tail.word(2 * operand)

    def adds_to(self, operand: int) -> Int:
        return self.tail.word(2 * operand + 1)

    def width(self, number: int) -> Int:
        return self.tail.word(2 * self.operands + number)


class Operands(Arrays):
    """The caller's arrays, all [T or 1, B, width]: the step's inputs, first states, outputs and last states."""


class Parameters(Arrays):
    """The vectors in one line, and then the header of each packed matrix, which is a `weights.Weights`."""

    vectors: Operand


class Workspace(Arrays):
    """These are followed by the buffers of the `Layout`, and in a backward pass by the gradient of each matrix.

    A buffer holds the job's rows, longest first.
    """

    schedule: Operand
    scratch: Operand  # a row for each member of the team
    below: Operand  # see `spans`; present only where steps are paired
    vector_gradients: Operand
