"""What a declaration can tell the passes and the planner about its op. It says so by inheriting from these."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from nd.errors import UnsupportedError
from nd.shapes import Size, Spec

if TYPE_CHECKING:
    from nd.call import Call

    from .executor.buffers import Buffer
    from .timing import Chunks


class Viewing:
    """The outputs can be strided views of the first input, so that a plan moves no element for them."""

    always_views: ClassVar[bool] = True
    """Whether they can be for every call, at least where that input is in C order without gaps."""

    def view(self, call: Call, data: Buffer) -> Sequence[Buffer] | None:
        """The outputs of this call, or None if it needs a kernel."""
        raise NotImplementedError


class MayBeIdle:
    """The op can give its first input back unchanged."""

    def is_idle_if_alike(self, *inputs: Any) -> bool:
        """Whether it does so for these Specs, provided that the output has that input's dtype and shape."""
        return True


class Reshaping(Viewing, MayBeIdle):
    """The output holds the elements of the first input in the same order."""

    def view(self, call: Call, data: Buffer) -> Sequence[Buffer] | None:
        (output,) = call.outputs.values()
        return None if (reshaped := data.reshape(output.shape)) is None else [reshaped]


class AxisLabels(NamedTuple):
    """A label for each axis of each input and each output, as in Einsum.

    Where every output has a label, each place along it is computed from that place in the inputs alone.
    """

    inputs: Sequence[Sequence[Any]]
    outputs: Sequence[Sequence[Any]]


class Separable:
    """The op treats some axes place by place. By default it treats all so, and lines up the last axes of its inputs."""

    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        """The axes of the first input along which it does not, for these Specs."""
        return ()

    def axis_labels(self, call: Call) -> AxisLabels:
        """None is the label of an axis whose places are mixed. An input that is a mere setting has no labels."""
        first, op = call.inputs[0], call.op
        rank = first.ndim if first else 0
        mixed = {axis % rank - rank for axis in self.mixed_axes(*call.inputs)} if rank else set()

        def labels(spec: Spec | None) -> list[int | None]:
            return [None if axis in mixed else axis for axis in range(-spec.ndim if spec else 0, 0)]

        inputs = zip(call.input_names, call.inputs, strict=True)
        given = [() if name in op.shape_giving else labels(spec) for name, spec in inputs]
        return AxisLabels(given, list(map(labels, call.outputs.values())))


class Temporal:
    """The op can run along time one chunk after another, where it does not treat time place by place."""

    reads_borders: ClassVar[bool] = False
    """Whether it passes its first input on to `Chunks.pad` or `Chunks.windows`, so that it may have a `border`."""

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        """Each declared output as a `Timed`, a `Last`, a Value or a Spec with its values. Raises `Unstreamable`.

        `call` is that for the whole sequence. Each input is a `Timed`, a Value without time, or None.
        """
        raise NotImplementedError


class Permuting(Viewing, Separable):
    """The output is the only input with its axes in another order."""

    def permutation(self, rank: int) -> Sequence[int]:
        """For each axis of the output, that of the input."""
        raise NotImplementedError

    def view(self, call: Call, data: Buffer) -> Sequence[Buffer] | None:
        return [data.transpose(self.permutation(data.ndim))]

    def axis_labels(self, call: Call) -> AxisLabels:
        (output,) = call.outputs.values()
        return AxisLabels([range(output.ndim)], [self.permutation(output.ndim)])


class Broadcasting(Separable):
    """The op broadcasts shapes against one another, as an elementwise op does."""

    def broadcast_shapes(self, *inputs: Any) -> Sequence[Sequence[Size]]:
        """The shape that each of these Specs brings."""
        return [spec.shape for spec in inputs]


class Extended:
    """The op takes more than kernels from outside nd were written for. They decline such a call without being asked."""

    def extension(self) -> str | None:
        """What those kernels would not know in this op, if anything."""
        raise NotImplementedError


class AddedInputs:
    """The op's last inputs are more than kernels from outside nd were written for, and those are never given them."""

    added_inputs: ClassVar[tuple[str, ...]]


class Epilogue(NamedTuple):
    chain: Any
    """An Elementwise op, or None."""
    inputs: Sequence[Buffer | None]
    """Those of the chain, with None for the output that it finishes."""
    pool: Call | None
    """A MaxPool of the result."""


class TakesEpilogue:
    """The op's compiled kernel takes the keyword `epilogue`, an `Epilogue`, and then returns the result of that."""


class Differentiable:
    """The op has a gradient rule, which is written in other ops and is run on traced values."""

    def gradient(self, *arguments: Any, **_: Any) -> Sequence[Any]:
        """`gradient(g, y, *inputs)` gives that of each input, or None for zero, from the output y and its gradient g.

        If the op declares several outputs, `g` and `y` are tuples, in which any may be None. A gradient may have any
        shape that its input broadcasts to, and any float dtype: the caller sums and casts it. What nobody wants is
        dropped unrun. The rule of an elementwise op uses only operators and other elementwise ops, asks for no shape
        or dtype, and reads `y` in place of an input where it can, so that less is saved.
        """
        raise NotImplementedError


class NeedsSizes(UnsupportedError):
    """A gradient rule needs these symbolic sizes as numbers, or if none is named, the values of a shape-giving input.

    The rule is then run for each call's own.
    """

    def __init__(self, *sizes: Any) -> None:
        super().__init__("its gradient depends on sizes or axes that are known only when it runs")
        self.symbols = frozenset(name for size in sizes for name in size.symbols)


class Decoding:
    """The op widens weights that are stored in few bits, so a constant is folded however much it grows."""


class Accumulating:
    """The op can add to what its output held, as BLAS does."""

    @property
    def accumulator(self) -> int | None:
        """The position of the input that holds the earlier values, if they count. By default it is the `out` array."""
        raise NotImplementedError


class Measuring:
    """The op reads only the shape of its input."""


class Range(NamedTuple):
    position: int
    low: Any
    high: Any
    column: int | None = None
    """The place along the input's last axis that it is for, if not for all."""


class RangeChecked:
    """The op's rules on values can be ranges of integers, which a plan checks without Python."""

    def value_ranges(self, *inputs: Any) -> Sequence[Range] | None:
        """All that `check_values` checks for these Specs, or None if that is more than ranges."""
        raise NotImplementedError


class CheckingWeights:
    """The op's rules on values are on its weights alone, so a plan checks constant ones just once."""

    checked_inputs: ClassVar[tuple[int, ...]]
    """Their positions. `check_values` may get None for every other input."""


class Body(Protocol):
    """A subgraph as a function of arrays."""

    def __call__(self, *arrays: Any) -> Sequence[Any]: ...

    def planned(self) -> Callable[[tuple[Any, ...]], Sequence[Any] | None]:
        """A quicker function, for as long as the settings stay. It gives None for arrays that have no plan yet."""

    def infer(self, *specs: Spec) -> Sequence[Spec | None]:
        """The Specs of its results, as far as they can be told without running it."""


class Control:
    """The op needs no kernel: it runs itself, and any subgraphs of its node.

    The node's inputs are the op's own and then some outer values. Each subgraph takes those outer values last.
    """

    @property
    def own_inputs(self) -> int:
        raise NotImplementedError

    @property
    def subgraph_names(self) -> Sequence[str]:
        raise NotImplementedError

    optional_inputs: ClassVar[tuple[int, ...]] = ()
    """The positions of the own inputs that may be None."""

    passes_outputs_on: ClassVar[bool] = False
    """Whether the node's outputs are those of a subgraph, so that one which nobody reads can be left out."""

    keeps_inputs: ClassVar[bool] = False
    """Whether its outputs may refer to its inputs, which then must not lie in memory that the plan uses again."""

    is_selection: bool = False
    """Whether it runs its first subgraph if its one own input holds, and otherwise its second."""

    def chosen(self, *inputs: Spec | None) -> int | None:
        """The subgraph that can take the node's place, where the Specs of its own inputs tell."""
        return None

    def subgraph_inputs(self, *inputs: Spec | None) -> Sequence[Spec | None]:
        """The Specs of what a subgraph takes before the outer values."""
        return ()

    def outputs(self, inputs: Sequence[Spec | None], results: Sequence[Sequence[Spec | None]]) -> Sequence[Spec | None]:
        """The Specs of the outputs, from those of the own inputs and of the results of each subgraph that can run."""
        raise NotImplementedError

    def run(self, bodies: Sequence[Body], *inputs: Any) -> Sequence[Any]:
        """The outputs, from all the node's inputs."""
        raise NotImplementedError

    def pull_back(
        self, runs: Sequence[Callable[..., Any]], gradients: Sequence[Any], inputs: Sequence[Any]
    ) -> Sequence[Any]:
        """The gradient of each input, from those of the outputs and the backward function of each run of a subgraph.

        Any gradient may be None, for zero.
        """
        raise NotImplementedError


class Walk(NamedTuple):
    """The axis of an array that has a slice for each trip of a loop, and whether the first trip's is the last."""

    axis: int = 0
    is_reversed: bool = False


class Iterating(Control):
    """The op runs its one subgraph, the body, trip after trip.

    | Own inputs        | the most trips, or None; whether to start          | first states | scanned arrays  |
    | The body takes    | the number of the trip                             | states       | a slice of each |
    | The body gives    | whether to go on                                   | next states  | slices to stack |
    | Outputs           |                                                    | last states  | stacked arrays  |

    A pass may change these three attributes to suit a node that it has rewritten.
    """

    states: int
    scanned: tuple[Walk, ...]
    stacked: tuple[Walk, ...]

    def makes_no_trip(self, *inputs: Spec | None) -> bool:
        """Whether the Specs of its own inputs tell that the body never runs."""
        raise NotImplementedError

    def widened(
        self, inputs: Sequence[Spec | None], taken: Sequence[Spec | None], given: Sequence[Spec | None]
    ) -> Sequence[Spec | None] | None:
        """Specs for the body's own inputs that also admit the states it has `given`. None if those `taken` do."""
        raise NotImplementedError


class Unstacking:
    """The op can make the sequence of the slices of its first input."""

    def unstacked_axis(self, *inputs: Spec | None) -> int | None:
        """The axis that the slices lack, if that is what it does for these Specs."""
        raise NotImplementedError


class ReadingSequence:
    """The op gives a tensor from a sequence, which is its first input."""

    def on_array(self, apply: Callable[..., Any], array: Any, axis: int, *others: Any) -> Any:
        """The same from an array whose slices along `axis` are the sequence, or None. `apply` is that of a Builder."""
        raise NotImplementedError


class Appending:
    """Given just a sequence and a tensor, the op gives that sequence with the tensor at its end."""
