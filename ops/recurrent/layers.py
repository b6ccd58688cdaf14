"""The whole layers, lstmLayer, gruLayer and rnnLayer, and what they share: layouts, directions and lengths."""

from collections.abc import Iterator, Mapping
from typing import Any

from attrs import evolve, field
from attrs.validators import ge, gt

from nd._core.declaration import Ranks, Signature, attributes, op
from nd._core.traits import AddedInputs, CheckingWeights
from nd.errors import ArgumentError, DTypeError
from nd.positional import Arg, Convention, Has, Returns
from nd.shapes import Float, Pattern, Size, Spec, Typed, Whole

from .axes import Direction, Layout
from .cells import Gru, Lstm, Rnn
from .options import (
    LSTM_ROLES,
    Activated,
    GruActivations,
    LstmActivations,
    RnnActivations,
    activation_codes,
    activation_parameters,
)
from .precision import Precision, check_fits_float16
from .recurrence import Sweep
from .streaming import CarryingState
from .views import ABSENT, View

_LAYOUTS = (Layout.TNS, Layout.NTS, Layout.NST)
_DIRECTIONS = (Direction.FORWARD, Direction.BACKWARD, Direction.SUM, Direction.CONCAT)
MODES = Arg(
    ("layout", "direction"),
    required=True,
    codes={(f, d): (layout, direction) for f, layout in enumerate(_LAYOUTS) for d, direction in enumerate(_DIRECTIONS)}
    | {(3, 4): (Layout.TNS, Direction.STACK)},
)


@attributes
class Layer(CarryingState, Activated):
    layout: Layout = Layout.TNS
    direction: Direction = Direction.FORWARD
    keep_idle_state: bool = False
    carried = ("hI", "hL"), ("cI", "cL")

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.direction is Direction.STACK and self.layout is not Layout.TNS:
            raise ArgumentError(f"layout is {self.layout.value!r}, expected 'tns' with direction='stack'")

    @property
    def direction_axis(self) -> tuple[int, ...]:
        """The leading axis of every weight and state: `(2,)` if bidirectional, and otherwise none."""
        return (2,) if self.direction.is_bidirectional else ()

    def sequence(self, T: Size, B: Size, width: Size) -> Pattern:
        """The pattern of an output with a value for every step."""
        if self.direction is Direction.STACK:
            return Float[T, 2, B, width]
        return Float[self.layout.arrange(T, B, 2 * width if self.direction is Direction.CONCAT else width)]

    def each_direction(
        self, given: Mapping[str, View], made: Mapping[str, View]
    ) -> Iterator[tuple[dict[str, View], dict[str, Any]]]:
        """Yield, for each direction, its slice of every weight and state, and the Sweep fields common to all cells."""
        for side, order in enumerate(self.direction.orders):
            both = self.direction.is_bidirectional
            own = {n: view[side] if both else view for n, view in {**given, **made}.items() if n not in _WHOLE}
            yield (
                own,
                dict(
                    order=order,
                    x=self.layout.time_major(given["x"]),
                    lengths=given["seqLen"],
                    keep_idle_state=self.keep_idle_state,
                    h0=own["hI"],
                    resets=given.get("resets", ABSENT).transpose(*self.layout.time_and_batch(0, 1)),
                    recurrent_mask=own.get("recurrentMask", ABSENT),
                    h=self.share_of(made["h"], side, self.direction),
                    adds_to_h=self.direction is Direction.SUM and side == 1,
                    h_last=own["hL"],
                ),
            )

    def share_of(self, sequence: View, side: int, joined: Direction) -> View:
        """One direction's part of a sequence output, time-major."""
        if joined is Direction.STACK:
            return sequence[:, side]
        sequence = self.layout.time_major(sequence)
        return sequence.split(2)[side] if joined is Direction.CONCAT else sequence


_WHOLE = ("x", "seqLen", "resets", "h", "c")  # these have no leading axis of directions


@attributes
class FloatLayer(AddedInputs, CheckingWeights, Layer):
    """A layer whose first inputs are x, Wx and Wr, in floats. `Sweep` defines the precisions."""

    weight_precision: Precision = Precision.FULL
    checked_inputs = (1, 2)
    added_inputs = ("resets", "recurrentMask")

    def masks(self, T: Size, B: Size, width: Size) -> dict[str, Pattern]:
        """The patterns of the added inputs, for an h of this width."""
        resets = Typed("bool")[self.layout.time_and_batch(T, B)]
        return dict(resets=resets | None, recurrentMask=Float[*self.direction_axis, B, width] | None)

    @property
    def why_no_gradient(self) -> str | None:
        if self.weight_precision is Precision.FULL:
            return None
        return f"weight_precision={self.weight_precision.value!r} is for inference only"

    def check_specs(self, inputs: Mapping[str, Spec]) -> None:
        if self.weight_precision is not Precision.FULL and inputs["x"].dtype == "float64":
            expected = f"float32 or narrower with weight_precision={self.weight_precision.value!r}"
            raise DTypeError(f"x is float64, expected {expected}; cast the inputs with astype('float32')")

    @property
    def checks_values(self) -> bool:
        return self.weight_precision is Precision.FLOAT16

    def check_values(self, *inputs: Any) -> None:
        if self.checks_values:
            check_fits_float16("Wx", inputs[1])
            check_fits_float16("Wr", inputs[2])

    def allowed_error(self, output: Spec) -> float:
        """The extra error of integers: a tie may round either way, and later steps inherit the difference."""
        return {Precision.INT8: 0.02, Precision.INT16: 5e-4}.get(self.weight_precision, 0.0)


@op("lstmLayer")
class LstmLayer(LstmActivations, FloatLayer):
    """An LSTM over a whole sequence, in one direction or both.

        (zi | zf | zg | zo) = x @ Wx + h₀ @ Wr + b        (pi | pf | po) = Wp
        i = gate(zi + pi * c₀)      f = gate(zf + pf * c₀ + forget_bias)      g = candidate(zg)
        c = clip(f * c₀ + i * g, cell_clip)
        h = gate(zo + po * c) * output(c)

    An absent b, Wp, hI or cI counts as zeros. A clip of 0 is off.

    With `seqLen`, a row of length L visits the times 0..L-1: upwards for direction `forward`, downwards for `reverse`.
    `backward` is libnd4j's mode 1, which takes the row as right-aligned and visits T-1 down to T-L. `sum`, `concat`
    and `stack` run forward and reverse. h is 0 at the other times, and x is not read there. A row of length 0 ends
    in a zero state, or with `keep_idle_state` in its initial one.

    Beyond libnd4j, and by keyword only:

    - `Wproj` projects h: h = clip(h @ Wproj, projection_clip).
    - `gate_clip` limits the argument of each of the four gates' activations, as onnxruntime does.
    - `coupled_gates` makes f = 1 - i.
    - `gateGain` turns on layer normalisation of each gate: its sum, peephole included, is standardised over the
      units and multiplied by the gain, and then b is added.
    - `cellGain` and `cellBias` do the same for c on its way into the output activation. The c carried on is untouched.
    - Where `resets` holds, that row's h₀ and c₀ are zeroed before that step, as at the start of an episode.
    - `recurrentMask` multiplies h₀ in its product with Wr, at every step. Draw it at random for recurrent dropout.
    - The output `c` is the cell state of every step. Under `sum` its directions are joined as under `concat`.
    - `weight_precision` holds Wx and Wr in `float16` or `int8`, for faster inference in float32 or narrower.
    """

    cell_clip: float = field(default=0.0, validator=ge(0))
    gate_clip: float = field(default=0.0, validator=ge(0))
    projection_clip: float = field(default=0.0, validator=ge(0))
    forget_bias: float = 0.0
    coupled_gates: bool = False
    norm_epsilon: float = field(default=1e-5, validator=gt(0))

    convention = Convention(
        iargs=[MODES, *activation_codes(*LSTM_ROLES)],
        targs=[Arg("cell_clip", required=True), *activation_parameters(*LSTM_ROLES)],
        bargs=[*map(Has, ["b", "seqLen", "hI", "cI", "Wp"]), *map(Returns, ["h", "hL", "cL"])],
        keyword_inputs=("Wproj", "gateGain", "cellGain", "cellBias", *FloatLayer.added_inputs),
    )

    def signature(self, T: Size, B: Size, I: Size, H: Size, P: Size, given: Ranks) -> Signature:
        D = self.direction_axis
        out = P if "Wproj" in given else H
        projection, gain = Float[*D, H, P], Float[*D, H]
        inputs = dict(
            x=Float[self.layout.arrange(T, B, I)],
            Wx=Float[*D, I, 4 * H],
            Wr=Float[*D, out, 4 * H],
            b=Float[*D, 4 * H] | None,
            seqLen=Whole[B].within(0, T) | None,
            hI=Float[*D, B, out] | None,
            cI=Float[*D, B, H] | None,
            Wp=Float[*D, 3 * H] | None,
            Wproj=projection if self.projection_clip else projection | None,
            gateGain=Float[*D, 4 * H] | None,
            cellGain=gain if "cellBias" in given else gain | None,
            cellBias=Float[*D, H] | None,
            **self.masks(T, B, out),
        )
        inputs |= {name: evolve(inputs[name], quantized_op="quantizedLstmLayer") for name in ("x", "Wx", "Wr", "hI")}
        cells = self.sequence(T, B, 2 * H if self.direction is Direction.SUM else H)
        return inputs, dict(h=self.sequence(T, B, out), hL=Float[*D, B, out], cL=Float[*D, B, H], c=cells | None)

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        cell = Lstm(
            **self.activations(),
            forget_bias=self.forget_bias,
            gate_clip=self.gate_clip,
            cell_clip=self.cell_clip,
            projection_clip=self.projection_clip,
            coupled=self.coupled_gates,
            norm_epsilon=self.norm_epsilon,
        )
        cells_joined = Direction.CONCAT if self.direction is Direction.SUM else self.direction
        return [
            Sweep(
                cell=cell,
                weight_precision=self.weight_precision,
                c0=own["cI"],
                Wx=own["Wx"].split(4),
                Wr=own["Wr"].split(4),
                b=own["b"].split(4),
                peepholes=own["Wp"].split(3),
                projection=own["Wproj"],
                gate_gain=own["gateGain"].split(4),
                cell_gain=own["cellGain"],
                cell_bias=own["cellBias"],
                c=self.share_of(made["c"], side, cells_joined),
                c_last=own["cL"],
                **common,
            )
            for side, (own, common) in enumerate(self.each_direction(given, made))
        ]


@attributes
class SingleStateLayer(FloatLayer):
    """A layer whose only state is h."""

    gate_clip: float = field(default=0.0, validator=ge(0))

    def cell(self) -> Gru | Rnn:
        raise NotImplementedError

    def signature(self, T: Size, B: Size, I: Size, H: Size) -> Signature:
        D, width = self.direction_axis, len(self.cell().gates) * H
        inputs = dict(
            x=Float[self.layout.arrange(T, B, I)],
            Wx=Float[*D, I, width],
            Wr=Float[*D, H, width],
            b=Float[*D, width] | None,
            seqLen=Whole[B].within(0, T) | None,
            hI=Float[*D, B, H] | None,
            br=Float[*D, width] | None,
            **self.masks(T, B, H),
        )
        return inputs, dict(h=self.sequence(T, B, H), hL=Float[*D, B, H])

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        cell = self.cell()
        sweeps = []
        for own, common in self.each_direction(given, made):
            Wx, Wr, b, br = (own[name].split(len(cell.gates)) for name in ("Wx", "Wr", "b", "br"))
            sweeps.append(Sweep(cell=cell, weight_precision=self.weight_precision, Wx=Wx, Wr=Wr, b=b, br=br, **common))
        return sweeps


@op("gruLayer")
class GruLayer(GruActivations, SingleStateLayer):
    """A GRU over a whole sequence, with the layouts, directions, lengths and activations of lstmLayer.

        (ar | au | an) = x @ Wx + b        (sr | su | sn) = h₀ @ Wr + br
        r = gate(ar + sr)      u = gate(au + su)      n = candidate(an + r * sn)
        h = u * h₀ + (1 - u) * n

    That is PyTorch's and Keras's GRU. With `reset_after=False`, ONNX's default, the reset gate acts before the
    product: n = candidate(an + (r * h₀) @ Wr[n] + br[n]).

    An absent b, br or hI counts as zeros. `gate_clip` limits the argument of each activation; 0 is off.
    `resets`, `recurrentMask` and `weight_precision` are as in lstmLayer.
    """

    reset_after: bool = True

    def cell(self) -> Gru:
        return Gru(**self.activations(), gate_clip=self.gate_clip, reset_after=self.reset_after)


@op("rnnLayer")
class RnnLayer(RnnActivations, SingleStateLayer):
    """A plain RNN over a whole sequence, with the layouts, directions, lengths and activations of lstmLayer.

        h = candidate(x @ Wx + b + h₀ @ Wr + br)

    An absent b, br or hI counts as zeros. `gate_clip` limits the argument of the activation; 0 is off.
    `resets`, `recurrentMask` and `weight_precision` are as in lstmLayer.
    """

    def cell(self) -> Rnn:
        return Rnn(**self.activations(), gate_clip=self.gate_clip)
