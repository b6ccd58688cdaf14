"""libnd4j's simple recurrent units. They differ in the order of inputs, in layout, and in where the mask acts."""

from collections.abc import Mapping

from nd._core.declaration import Signature, op
from nd.positional import Convention
from nd.shapes import Float, Size

from .axes import Layout
from .cells import Sru
from .recurrence import Order, RecurrentOp, Sweep
from .streaming import CarryingState
from .views import ABSENT, View


@op("sruCell")
class SruCell(RecurrentOp):
    """One step of a simple recurrent unit.

        (z | af | ar) = x @ W        (bf | br) = b
        f = σ(af + bf)      r = σ(ar + br)
        c = f * c0 + (1 - f) * z
        h = r * tanh(c) + (1 - r) * x

    The input and the state have the same width, K.
    """

    convention = Convention()

    def signature(self, B: Size, K: Size) -> Signature:
        state = Float[B, K]
        return dict(x=state, c0=state, W=Float[K, 3 * K], b=Float[2 * K]), dict(h=state, c=state)

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        sweep = Sweep(
            cell=Sru(),
            x=given["x"][None],
            c0=given["c0"],
            Wx=given["W"].split(3),
            b=(ABSENT, *given["b"].split(2)),
            h=made["h"][None],
            c=made["c"][None],
        )
        return [sweep]


@op("sru")
class SruSequence(CarryingState, RecurrentOp):
    """sruCell over a whole sequence whose last axis is time. W is the transpose of sruCell's.

    x is first multiplied by `mask`, the same at every step, and the masked x is used throughout.
    """

    convention = Convention()
    carried = (("c0", "c"),)

    def signature(self, T: Size, B: Size, K: Size) -> Signature:
        sequence, state = Float[B, K, T], Float[B, K]
        inputs = dict(x=sequence, W=Float[3 * K, K], b=Float[2 * K], c0=state, mask=state | None)
        return inputs, dict(h=sequence, c=sequence)

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        sweep = Sweep(
            cell=Sru(),
            x=Layout.NST.time_major(given["x"]),
            mask=given["mask"],
            c0=given["c0"],
            Wx=given["W"].transpose(1, 0).split(3),
            b=(ABSENT, *given["b"].split(2)),
            h=Layout.NST.time_major(made["h"]),
            c=Layout.NST.time_major(made["c"]),
        )
        return [sweep]


@op("sru_bi")
class SruBidirectional(RecurrentOp):
    """A simple recurrent unit whose first K features run forward in time, and whose last K run backward.

    x is first multiplied by `mask`. Feature j takes z, af and ar from the columns 3j, 3j+1 and 3j+2 of x @ W, bf from
    b[j] and br from b[2K+j]. The step is sruCell's, but for a second use of the mask:

        h = r * mask * tanh(c) + (1 - r) * x
    """

    convention = Convention()

    def signature(self, T: Size, B: Size, K: Size) -> Signature:
        sequence, state = Float[T, B, 2 * K], Float[B, 2 * K]
        inputs = dict(x=sequence, W=Float[2 * K, 6 * K], b=Float[4 * K], c0=state, mask=state | None)
        return inputs, dict(h=sequence, c=sequence)

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        K = given["x"].shape[2] // 2
        return [
            Sweep(
                cell=Sru(highway_start=side * K, masks_output=bool(given["mask"])),
                order=order,
                x=given["x"],
                mask=given["mask"],
                c0=given["c0"].split(2)[side],
                Wx=tuple(given["W"].split(2)[side][:, gate::3] for gate in range(3)),
                b=(ABSENT, *given["b"].split(4)[side::2]),
                h=made["h"].split(2)[side],
                c=made["c"].split(2)[side],
            )
            for side, order in enumerate((Order.FORWARD, Order.REVERSE))
        ]
