"""The LSTM units of caffe2 and Paddle. Neither multiplies by a matrix: the caller supplies the gates' sums."""

from __future__ import annotations

import enum
from collections.abc import Mapping

from nd._core.declaration import Signature, op
from nd.positional import Convention, Has, required
from nd.shapes import Float, Size, Whole
from nd.shapes.patterns import scalar

from .activations import Activation, Function
from .cells import Lstm
from .recurrence import RecurrentOp, Sweep
from .views import View


@op("LSTMUnit")
class LstmUnit(RecurrentOp):
    """caffe2's LSTM step, at time t of a batch of sequences.

        (ai | af | ao | ag) = gates
        c = σ(af + forget_bias) * c0 + σ(ai) * tanh(ag)
        h = σ(ao) * tanh(c)

    A row whose length is t or less takes no step: it returns h0 and c0, or zeros with `drop_states`. Without `lengths`
    every row takes the step. The first bArg, caffe2's sequence_lengths, says whether `lengths` is given.
    """

    forget_bias: float = 0.0
    drop_states: bool = False

    convention = Convention(
        targs=["forget_bias"],
        bargs=[Has("lengths", default=True), "drop_states"],
    )

    def signature(self, B: Size, H: Size) -> Signature:
        state = Float[1, B, H]
        inputs = dict(
            h0=state,
            c0=state,
            gates=Float[1, B, 4 * H],
            lengths=Whole[B].within(0, None) | None,
            t=scalar(Whole).within(0, None),
        )
        return inputs, dict(h=state, c=state)

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        sweep = Sweep(
            cell=Lstm(forget_bias=self.forget_bias),
            x=given["gates"],
            x_gates="ifog",
            h0=given["h0"][0],
            c0=given["c0"][0],
            lengths=given["lengths"],
            elapsed=given["t"].scalar(),
            keep_idle_state=not self.drop_states,
            h_last=made["h"][0],
            c_last=made["c"][0],
        )
        return [sweep]


class PaddleFunction(enum.StrEnum):
    """Paddle's activations, in the order of its codes. Each is also known by its code, and the last by two aliases."""

    SIGMOID = "sigmoid"
    RELU = "relu"
    TANH = "tanh"
    IDENTITY = "identity"

    @classmethod
    def _missing_(cls, value: object) -> PaddleFunction | None:
        aliases: dict[object, PaddleFunction] = {"linear": cls.IDENTITY, "": cls.IDENTITY}
        aliases.update(enumerate(cls))
        return aliases.get(value)

    @property
    def activation(self) -> Activation:
        return Activation(Function.CLAMPED_SIGMOID if self is PaddleFunction.SIGMOID else Function(self.value))


PADDLE_GATES = "gifo"


@op("LstmUnitFunctor")
class LstmUnitFunctor(RecurrentOp):
    """Paddle's LSTM step. It returns the activated gates (g | i | f | o), the state c, s and the output h.

        (ag | ai | af | ao) = gates
        g = candidate(ag)      i = gate(ai + checkI * prevState)      f = gate(af + checkF * prevState)
        c = g * i + f * prevState      o = gate(ao + checkO * c)
        s = output(c)      h = o * s

    An absent input counts as zeros. Paddle's gate_act, cell_act and cand_act, which are the iArgs in that order, are
    `gate_activation`, `output_activation` and `candidate_activation`. Each takes a name or Paddle's code: 0 sigmoid,
    1 relu, 2 tanh, 3 identity (also "linear" or ""). This sigmoid limits its argument to [-40, 13].
    """

    gate_activation: PaddleFunction = PaddleFunction.SIGMOID
    output_activation: PaddleFunction = PaddleFunction.TANH
    candidate_activation: PaddleFunction = PaddleFunction.TANH

    convention = Convention(iargs=required("gate_activation", "output_activation", "candidate_activation"))

    def signature(self, B: Size, H: Size) -> Signature:
        gates, state, peephole = Float[B, 4 * H], Float[B, H], Float[H] | None
        inputs = dict(gates=gates, prevState=state | None, checkI=peephole, checkF=peephole, checkO=peephole)
        return inputs, dict(gates=gates, c=state, s=state, h=state)

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        cell = Lstm(
            gate=self.gate_activation.activation,
            candidate=self.candidate_activation.activation,
            output=self.output_activation.activation,
        )
        sweep = Sweep(
            cell=cell,
            x=given["gates"][None],
            x_gates=PADDLE_GATES,
            c0=given["prevState"],
            peepholes=(given["checkI"], given["checkF"], given["checkO"]),
            gates=made["gates"][None].gates(PADDLE_GATES, Lstm.gates),
            c=made["c"][None],
            squashed=made["s"][None],
            h=made["h"][None],
        )
        return [sweep]
