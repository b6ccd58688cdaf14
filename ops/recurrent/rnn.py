"""libnd4j's four plain RNNs."""

from collections.abc import Mapping, Sequence

from nd._core.declaration import Ranks, Signature, op
from nd.positional import Arg, Convention
from nd.shapes import Float, Pattern, Size, Whole

from .axes import Layout
from .cells import Rnn
from .recurrence import Order, RecurrentOp, Sweep
from .streaming import CarryingState
from .views import View


class _TimeMajor(dict[int, Layout]):
    """libnd4j's timeMajor is a flag, so every number but 0 means what 1 does."""

    def __contains__(self, codes: object) -> bool:
        return True

    def __missing__(self, codes: object) -> Layout:
        return self[1]


_TIME_MAJOR = Arg("layout", codes=_TimeMajor({0: Layout.NTS, 1: Layout.TNS}))


def _fifth_by_rank(shapes: Sequence[Sequence[Size]]) -> Sequence[str] | None:
    return ("x", "Wx", "Wh", "b", "lengths") if len(shapes) == 5 and len(shapes[4]) != 2 else None


def _eighth_is_lengths(shapes: Sequence[Sequence[Size]]) -> Sequence[str] | None:
    return ("x", "WxF", "WhF", "bF", "WxB", "WhB", "bB", "lengths") if len(shapes) == 8 else None


def _weights(side: str, I: Size, H: Size) -> dict[str, Pattern]:
    return {f"Wx{side}": Float[I, H], f"Wh{side}": Float[H, H], f"b{side}": Float[2 * H]}


def _one_way(layout: Layout, T: Size, B: Size, I: Size, H: Size) -> Signature:
    inputs = dict(
        x=Float[layout.arrange(T, B, I)],
        **_weights("", I, H),
        h0=Float[B, H] | None,
        lengths=Whole[B].within(0, T) | None,
    )
    return inputs, dict(h=Float[layout.arrange(T, B, H)], hFinal=Float[B, H])


def _two_way_inputs(layout: Layout, T: Size, B: Size, I: Size, HF: Size, HB: Size, given: Ranks) -> dict[str, Pattern]:
    return dict(
        x=Float[layout.arrange(T, B, I)],
        **_weights("F", I, HF),
        **_weights("B", I, HB),
        h0F=Float[B, HF] if "h0B" in given else Float[B, HF] | None,
        h0B=Float[B, HB] if "h0F" in given else Float[B, HB] | None,
        lengths=Whole[B].within(0, T) | None,
    )


def _sweep(side: str, layout: Layout, h: View, given: Mapping[str, View], made: Mapping[str, View]) -> Sweep:
    """The Sweep of one direction. `side` is the suffix of its arrays' names: F, B, or empty if there is only one."""
    b, br = given[f"b{side}"].split(2)
    return Sweep(
        cell=Rnn(),
        order=Order.REVERSE if side == "B" else Order.FORWARD,
        x=layout.time_major(given["x"]),
        h0=given[f"h0{side}"],
        lengths=given["lengths"],
        keep_idle_state=True,
        Wx=(given[f"Wx{side}"],),
        Wr=(given[f"Wh{side}"],),
        b=(b,),
        br=(br,),
        h=layout.time_major(h),
        h_last=made[f"hFinal{side}"],
    )


@op("static_rnn")
class StaticRnn(CarryingState, RecurrentOp):
    """A plain RNN over a time-major sequence.

        h = tanh(x @ Wx + h₀ @ Wh + b[:H] + b[H:])

    An absent h0 counts as zeros. With `lengths`, h is 0 from each row's length on, and hFinal is the last state
    computed: for a row of length 0 that is h0. Of five inputs, the last is h0 if it has rank 2, and else `lengths`.
    """

    convention = Convention(by_shapes=_fifth_by_rank)
    carried = (("h0", "hFinal"),)

    def signature(self, T: Size, B: Size, I: Size, H: Size) -> Signature:
        return _one_way(Layout.TNS, T, B, I, H)

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        return [_sweep("", Layout.TNS, made["h"], given, made)]


@op("dynamic_rnn")
class DynamicRnn(CarryingState, RecurrentOp):
    """static_rnn with a choice of layout. It is batch-major unless `layout` or the iArg timeMajor says otherwise."""

    layout: Layout = Layout.NTS

    convention = Convention(iargs=[_TIME_MAJOR], by_shapes=_fifth_by_rank)
    carried = (("h0", "hFinal"),)

    def signature(self, T: Size, B: Size, I: Size, H: Size) -> Signature:
        return _one_way(self.layout, T, B, I, H)

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        return [_sweep("", self.layout, made["h"], given, made)]


@op("static_bidirectional_rnn")
class StaticBidirectionalRnn(RecurrentOp):
    """Two static_rnn over one sequence: F runs forward, and B backward from each row's own end.

    They may differ in width. h holds the features of F and then those of B. The initial states come together or not
    at all, so of eight inputs the last is `lengths`.
    """

    convention = Convention(by_shapes=_eighth_is_lengths)

    def signature(self, T: Size, B: Size, I: Size, HF: Size, HB: Size, given: Ranks) -> Signature:
        outputs = dict(h=Float[T, B, HF + HB], hFinalF=Float[B, HF], hFinalB=Float[B, HB])
        return _two_way_inputs(Layout.TNS, T, B, I, HF, HB, given), outputs

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        HF, h = given["WhF"].shape[0], made["h"]
        return [_sweep("F", Layout.TNS, h[..., :HF], given, made), _sweep("B", Layout.TNS, h[..., HF:], given, made)]


@op("dynamic_bidirectional_rnn")
class DynamicBidirectionalRnn(RecurrentOp):
    """static_bidirectional_rnn with a sequence output for each direction, and the layouts of dynamic_rnn."""

    layout: Layout = Layout.NTS

    convention = Convention(iargs=[_TIME_MAJOR], by_shapes=_eighth_is_lengths)

    def signature(self, T: Size, B: Size, I: Size, HF: Size, HB: Size, given: Ranks) -> Signature:
        hF, hB = (Float[self.layout.arrange(T, B, width)] for width in (HF, HB))
        outputs = dict(hF=hF, hB=hB, hFinalF=Float[B, HF], hFinalB=Float[B, HB])
        return _two_way_inputs(self.layout, T, B, I, HF, HB, given), outputs

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        return [_sweep(side, self.layout, made[f"h{side}"], given, made) for side in "FB"]
