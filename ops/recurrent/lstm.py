"""libnd4j's other LSTMs: lstmLayerCell, lstmBlock, lstmBlockCell, lstm and lstmCell."""

from collections.abc import Mapping

from attrs import evolve, field
from attrs.validators import ge

from nd._core.declaration import Ranks, Signature, attributes, op
from nd.positional import Arg, Convention, Has, required
from nd.shapes import Anything, Float, Pattern, Size, Whole
from nd.shapes.patterns import scalar

from .axes import Layout
from .cells import Lstm
from .options import LSTM_ROLES, LstmActivations, activation_codes, activation_parameters
from .recurrence import RecurrentOp, Sweep
from .streaming import CarryingState
from .views import View, one_step


@op("lstmLayerCell")
class LstmLayerCell(LstmActivations):
    """One step of lstmLayer.

        (zi | zf | zg | zo) = x @ Wx + hI @ Wr + b        (pi | pf | po) = Wp
        c = clip(gate(zf + pf * cI) * cI + gate(zi + pi * cI) * candidate(zg), cell_clip)
        h = gate(zo + po * c) * output(c)

    An absent b or Wp counts as zeros. A clip of 0 is off. If x has no batch axis, the states have none either.
    """

    cell_clip: float = field(default=0.0, validator=ge(0))

    convention = Convention(
        iargs=activation_codes(*LSTM_ROLES),
        targs=[Arg("cell_clip", required=True), *activation_parameters(*LSTM_ROLES)],
        bargs=[Has("b"), Has("Wp")],
    )

    def signature(self, B: Size, I: Size, H: Size, given: Ranks) -> Signature:
        state = Float[H] if given.get("x") == 1 else Float[B, H]
        inputs = dict(
            x=Float[B, I] | Float[I],
            Wx=Float[I, 4 * H],
            Wr=Float[H, 4 * H],
            b=Float[4 * H] | None,
            hI=state,
            cI=state,
            Wp=Float[3 * H] | None,
        )
        return inputs, dict(h=state, c=state)

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        def batched(view: View) -> View:
            return view[None] if len(view.shape) == 1 else view

        sweep = Sweep(
            cell=Lstm(**self.activations(), cell_clip=self.cell_clip),
            x=batched(given["x"])[None],
            h0=batched(given["hI"]),
            c0=batched(given["cI"]),
            Wx=given["Wx"].split(4),
            Wr=given["Wr"].split(4),
            b=given["b"].split(4),
            peepholes=given["Wp"].split(3),
            h_last=batched(made["h"]),
            c_last=batched(made["c"]),
        )
        return [sweep]


@attributes
class FixedLstm(RecurrentOp):
    """An LSTM with sigmoid gates and tanh, whose peephole weights are passed even when they are off."""

    peephole: bool = False
    forget_bias: float = 0.0
    cell_clip: float = 0.0

    def cell(self) -> Lstm:
        return Lstm(forget_bias=self.forget_bias, cell_clip=max(self.cell_clip, 0.0))


_BLOCK_OUTPUTS = "icfozhy"
_BLOCK_TARGS = required("forget_bias", "cell_clip")


@attributes
class Block(FixedLstm):
    def state_and_weights(self, B: Size, I: Size, H: Size) -> dict[str, Pattern]:
        peephole = Float[H] if self.peephole else Anything
        return dict(
            cLast=Float[B, H],
            yLast=Float[B, H],
            W=Float[I + H, 4 * H],
            Wci=peephole,
            Wcf=peephole,
            Wco=peephole,
            b=Float[4 * H],
        )

    def sweep(self, x: View, given: Mapping[str, View], made: Mapping[str, View]) -> Sweep:
        """The Sweep of this op, given time-major Views of x and of the outputs."""
        I = x.shape[2]
        return Sweep(
            cell=self.cell(),
            x=x,
            h0=given["yLast"],
            c0=given["cLast"],
            Wx=given["W"][:I].gates("igfo", Lstm.gates),
            Wr=given["W"][I:].gates("igfo", Lstm.gates),
            b=given["b"].gates("igfo", Lstm.gates),
            peepholes=(given["Wci"], given["Wcf"], given["Wco"]) if self.peephole else (),
            h=made["y"],
            c=made["c"],
            squashed=made["h"],
            gates=(made["i"], made["f"], made["z"], made["o"]),
        )


@op("lstmBlockCell")
class LstmBlockCell(Block):
    """One step of TensorFlow's block LSTM, with every intermediate value as an output.

        (ai | az | af | ao) = (x | yLast) @ W + b
        i = σ(ai + Wci * cLast)      f = σ(af + Wcf * cLast + forget_bias)      z = tanh(az)
        c = clip(i * z + f * cLast, cell_clip)
        o = σ(ao + Wco * c)      h = tanh(c)      y = o * h

    The hidden state is y, not h. A clip of 0 or less is off. Without `peephole`, Wci, Wcf and Wco are not looked at.
    """

    convention = Convention(iargs=required("peephole"), targs=_BLOCK_TARGS)

    def signature(self, B: Size, I: Size, H: Size) -> Signature:
        return dict(x=Float[B, I], **self.state_and_weights(B, I, H)), dict.fromkeys(_BLOCK_OUTPUTS, Float[B, H])

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        return [self.sweep(given["x"][None], given, one_step(made))]


@op("lstmBlock")
class LstmBlock(CarryingState, Block):
    """lstmBlockCell over a whole sequence, with its seven outputs for every step. The hidden state is y.

    As in libnd4j, maxTSLength has no effect. With `stop_at_max_length` the op stops after that many steps, as
    TensorFlow's BlockLSTM does, and every output is 0 from there on.

    The positional formats are 0 `tns`, 1 `nst` and 2 `nts`: the last two are the other way round in lstmLayer.
    """

    layout: Layout = Layout.TNS
    stop_at_max_length: bool = False

    convention = Convention(
        iargs=[*required("peephole"), Arg("layout", required=True, codes=(Layout.TNS, Layout.NST, Layout.NTS))],
        targs=_BLOCK_TARGS,
    )
    carried = ("yLast", "y"), ("cLast", "c")

    def signature(self, T: Size, B: Size, I: Size, H: Size) -> Signature:
        inputs = dict(
            maxTSLength=scalar(Whole).within(0, T) if self.stop_at_max_length else scalar(Whole),
            x=Float[self.layout.arrange(T, B, I)],
            **self.state_and_weights(B, I, H),
        )
        return inputs, dict.fromkeys(_BLOCK_OUTPUTS, Float[self.layout.arrange(T, B, H)])

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        time_major = self.layout.time_major
        sweep = self.sweep(time_major(given["x"]), given, {name: time_major(view) for name, view in made.items()})
        return [evolve(sweep, lengths=given["maxTSLength"].scalar()) if self.stop_at_max_length else sweep]


@attributes
class Projected(FixedLstm):
    projection: bool = False
    projection_clip: float = 0.0

    convention = Convention(
        iargs=required("peephole", "projection"),
        targs=required("cell_clip", "projection_clip", "forget_bias"),
    )

    def signature_over(self, time: tuple[Size, ...], B: Size, I: Size, H: Size, P: Size) -> Signature:
        out = P if self.projection else H
        inputs = dict(
            x=Float[*time, B, I],
            h0=Float[B, out],
            c0=Float[B, H],
            Wx=Float[I, 4 * H],
            Wh=Float[out, 4 * H],
            Wc=Float[3 * H],
            Wp=Float[H, out],
            b=Float[4 * H],
        )
        return inputs, dict(h=Float[*time, B, out], c=Float[*time, B, H])

    def sweep(self, x: View, given: Mapping[str, View], made: Mapping[str, View]) -> Sweep:
        sweep = Sweep(
            cell=self.cell(),
            x=x,
            h0=given["h0"],
            c0=given["c0"],
            Wx=given["Wx"].split(4),
            Wr=given["Wh"].split(4),
            b=given["b"].split(4),
            peepholes=given["Wc"].split(3) if self.peephole else (),
            h=made["h"],
            c=made["c"],
        )
        clipped = evolve(self.cell(), projection_clip=max(self.projection_clip, 0.0))
        return evolve(sweep, cell=clipped, projection=given["Wp"]) if self.projection else sweep


@op("lstmCell")
class LstmCell(Projected):
    """One LSTM step, with optional peepholes and projection.

        (zi | zf | zg | zo) = x @ Wx + h0 @ Wh + b        (pi | pf | po) = Wc, or zeros without `peephole`
        c = clip(σ(zf + pf * c0 + forget_bias) * c0 + σ(zi + pi * c0) * tanh(zg), cell_clip)
        h = σ(zo + po * c) * tanh(c)
        h = clip(h @ Wp, projection_clip)                 with `projection`

    Wc and Wp need their shapes even when they are switched off. A clip of 0 or less is off.
    """

    def signature(self, B: Size, I: Size, H: Size, P: Size) -> Signature:
        return self.signature_over((), B, I, H, P)

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        return [self.sweep(given["x"][None], given, one_step(made))]


@op("lstm")
class LstmSequence(CarryingState, Projected):
    """lstmCell over a whole sequence, forward in time. It returns h and c for every step."""

    carried = ("h0", "h"), ("c0", "c")

    def signature(self, T: Size, B: Size, I: Size, H: Size, P: Size) -> Signature:
        return self.signature_over((T,), B, I, H, P)

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        return [self.sweep(given["x"], given, made)]
