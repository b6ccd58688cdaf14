"""What Python hands to the driver: one sweep over one group of rows."""

from ...language import Arrays, Bool, Int, Operand, Record, Vector
from .activations import GateSetting, Setting


class Job(Record):
    """A sweep's sizes and options. Three activation Settings follow it in memory: gate, candidate and output."""

    inputs: Int  # I
    units: Int  # H
    h_width: Int  # P
    block: Int  # H, padded to whole vectors
    span: Int  # the units in one span; see `spans`
    chunk_rows: Int  # how many rows of x, over all its steps, a chunk multiplies by Wx at once
    time_step: Int  # 1 or -1
    keeps_idle_state: Bool
    adds_to_h: Bool
    x_gates: Int  # without Wx: for each block of the sums, the block of x that holds it, as a digit in base 4

    multiplies_x_only: Bool  # x is of the kernel's dtype, and serves nothing but the product with Wx

    saves: Bool  # every step keeps its inputs and states, for the backward pass
    saves_sums: Bool
    keeps_gates: Bool  # in `states`, for the caller or the backward pass
    has_default_activations: Bool  # see `equations`

    # The Storage of the caller's arrays, and what a uint8 in them means: code = value * code_scale + code_shift.
    storage: Int
    input_storage: Int  # of x and h0
    h_storage: Int  # of h and h_last
    rounds_h: Bool
    code_scale: Vector
    code_shift: Vector

    peepholes: Int  # a bit for each of i, f and o
    coupled: Bool
    cell_clip: Vector  # NaN for none: no comparison with it holds
    projection_clip: Vector
    normalises_gates: Bool
    normalises_cell: Bool
    norm_epsilon: Vector
    reset_after: Bool
    highway_start: Int
    masks_output: Bool

    @property
    def gate(self) -> Setting:
        return GateSetting(self.tail)

    @property
    def candidate(self) -> Setting:
        return Setting(self.gate.tail)

    @property
    def output(self) -> Setting:
        return Setting(self.candidate.tail)


class Operands(Arrays):
    """The caller's arrays, as the Sweep names them. The backward pass gets their gradients in the same places."""

    x: Operand
    mask: Operand
    h0: Operand
    c0: Operand
    h: Operand
    c: Operand
    squashed: Operand
    h_last: Operand
    c_last: Operand
    gates: tuple[Operand, Operand, Operand, Operand]


class Parameters(Arrays):
    """The header of each packed matrix, which is a `weights.Weights`, and the cell's vectors, a block each."""

    Wx: Operand
    Wr: Operand
    projection: Operand
    vectors: Operand


class Workspace(Arrays):
    """The forward pass's buffers. Each holds the job's rows, longest first, for one step or for several in turn.

    When the job saves, `inputs`, `sums`, `states` and `hidden` hold every step, the last two from the initial state.
    """

    schedule: Operand
    inputs: Operand
    x_products: Operand  # x @ Wx, for a chunk of steps
    h_products: Operand  # h₀ @ Wr
    sums: Operand  # the gates' arguments; present only if the job saves them
    states: Operand  # blocks: the four gates' values, c, squashed, then whatever else the cell keeps
    hidden: Operand  # h, for this step and the one before, or in the dense driver for a chunk of steps
    below: Operand  # see `spans`; present only where steps are paired
    mask: Operand
    scratch: Operand  # a row for each member of the team


class BackwardWorkspace(Arrays):
    """The backward pass's buffers. A name that starts with `d_` is a gradient."""

    offsets: Operand  # for each step, how many rows the steps before it saved
    deltas: Operand  # the gradients of `sums`, for a chunk of steps
    d_inputs: Operand
    h_prev: Operand  # the h that entered each step of the chunk
    d_projected: Operand
    d_hidden: Operand  # the gradient of h, carried from step to step
    d_states: Operand
    d_Wx: Operand
    d_Wr: Operand
    d_projection: Operand
    d_vectors: Operand
    cell_gradient: Operand  # the caller's array for the whole gradient of each step's c, if it wants that


# Blocks of `Workspace.states`. SQUASHED is c after the output activation.
C, SQUASHED, FIRST_OWN_BLOCK = 4, 5, 6
