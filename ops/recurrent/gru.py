"""libnd4j's GRUs. They differ in where the reset gate acts, so gru is not gruCell in a loop."""

from collections.abc import Mapping

from nd._core.declaration import Signature, op
from nd.positional import Convention
from nd.shapes import Float, Size

from .cells import Gru
from .recurrence import RecurrentOp, Sweep
from .streaming import CarryingState
from .views import View


@op("gruCell")
class GruCell(RecurrentOp):
    """One step of TensorFlow's block GRU, which resets before the recurrent product.

        (r | u) = σ((x | h0) @ Wru + bru)
        c = tanh((x | r * h0) @ Wc + bc)
        h = u * h0 + (1 - u) * c

    For a whole sequence, use gruLayer with `reset_after=False`.
    """

    convention = Convention()

    def signature(self, B: Size, I: Size, H: Size) -> Signature:
        inputs = dict(
            x=Float[B, I], h0=Float[B, H], Wru=Float[I + H, 2 * H], Wc=Float[I + H, H], bru=Float[2 * H], bc=Float[H]
        )
        return inputs, dict.fromkeys("ruch", Float[B, H])

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        I, Wru, Wc = given["x"].shape[1], given["Wru"], given["Wc"]
        sweep = Sweep(
            cell=Gru(reset_after=False),
            x=given["x"][None],
            h0=given["h0"],
            Wx=(*Wru[:I].split(2), Wc[:I]),
            Wr=(*Wru[I:].split(2), Wc[I:]),
            b=(*given["bru"].split(2), given["bc"]),
            gates=tuple(made[name][None] for name in "ruc"),
            h_last=made["h"],
        )
        return [sweep]


@op("gru")
class GruSequence(CarryingState, RecurrentOp):
    """A GRU over a whole sequence, which resets after the recurrent product, unlike gruCell.

        (ar | au | ac) = x @ Wx + b        (sr | su | sc) = h₀ @ Wh
        r = σ(ar + sr)      u = σ(au + su)      c = tanh(ac + r * sc)
        h = u * h₀ + (1 - u) * c

    This is PyTorch's GRU with no recurrent bias. gruLayer adds that bias, directions and lengths.
    """

    convention = Convention()
    carried = (("hI", "h"),)

    def signature(self, T: Size, B: Size, I: Size, H: Size) -> Signature:
        inputs = dict(x=Float[T, B, I], hI=Float[B, H], Wx=Float[I, 3 * H], Wh=Float[H, 3 * H], b=Float[3 * H])
        return inputs, dict(h=Float[T, B, H])

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        Wx, Wr, b = (given[name].split(3) for name in ("Wx", "Wh", "b"))
        return [Sweep(cell=Gru(), x=given["x"], h0=given["hI"], Wx=Wx, Wr=Wr, b=b, h=made["h"])]
