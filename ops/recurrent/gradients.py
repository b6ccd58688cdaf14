"""The backward ops of libnd4j, caffe2 and Paddle. `nd.vjp` gives the same without redoing the forward pass."""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import evolve

from nd._core.declaration import Ranks, Signature, op, patterns
from nd.positional import Has
from nd.shapes import Float, Pattern
from nd.shapes.patterns import Number, scalar

from .backward import BackwardOp, Saved
from .cells import Lstm
from .gru import GruCell, GruSequence
from .layers import LstmLayer
from .lstm import LstmLayerCell
from .recurrence import Sweep
from .sru import SruSequence
from .units import PADDLE_GATES, LstmUnit, LstmUnitFunctor
from .views import View

Patterns = dict[str, Pattern]


@op("lstmLayer_bp")
class LstmLayerBp(BackwardOp):
    """The gradients of lstmLayer's inputs, from those of its outputs: gh, ghL, gcL and, by keyword only, gc.

    At least one of these is needed. Each has the shape of its output, or is a scalar of any real dtype that fills that
    shape. The bArgs that choose lstmLayer's outputs say here which gradients are given.

    There is an output for each input of lstmLayer that is present, in order: dx, dWx, dWr, db, dSeqLen, dhI, dcI, dWp,
    dWproj, dgateGain, dcellGain and dcellBias. dSeqLen is a placeholder of zeros. At a time that a row does not visit,
    gh is ignored and dx is 0. A cell state that sits on the bound of `cell_clip` passes no gradient.
    """

    of = LstmLayer
    takes = ("h", "hL", "cL", "c")

    convention = evolve(
        LstmLayer.convention,
        bargs=[*map(Has, ["b", "seqLen", "hI", "cI", "Wp", "gh", "ghL", "gcL"])],
        keyword_inputs=("Wproj", "gateGain", "cellGain", "cellBias", "gc"),
    )

    def arrange(self, inputs: Patterns, outputs: Patterns, given: Ranks) -> Patterns:
        gradients = {f"g{name}": outputs[name] | scalar(Float) | None for name in self.takes}
        if given and not gradients.keys() & given.keys():
            gradients["gh"] = outputs["h"] | scalar(Float)
        for name, each in gradients.items():
            if name in given and given[name] < len(each.shapes[0]):
                gradients[name] = evolve(each, kind=Number)
        keywords_last = sorted((inputs | gradients).items(), key=lambda item: item[0] in self.convention.keyword_inputs)
        return dict(keywords_last)

    def returns(self) -> dict[str, str]:
        return {"dSeqLen" if name == "seqLen" else gradient: name for gradient, name in super().returns().items()}


@op("lstmLayerCellBp")
class LstmLayerCellBp(BackwardOp):
    """The gradients of lstmLayerCell's inputs, from gh. There is none for c, which counts as zeros.

    The outputs are dx, dWx, dWr, db, dhI, dcI and dWp, less those of absent inputs.
    """

    of = LstmLayerCell
    takes = ("h",)


@op("gruCell_bp")
class GruCellBp(BackwardOp):
    """The gradients of gruCell's inputs, from those of its four outputs.

    Pass zeros for an output that the loss does not use directly. libnd4j expects gh to be chained into gr, gu and gc
    already; here it must not be.
    """

    of = GruCell
    takes = ("r", "u", "c", "h")


@op("gru_bp")
class GruBp(BackwardOp):
    """The gradients of gru's inputs, from gh. They are the true ones, where libnd4j's are wrong in the reset gate."""

    of = GruSequence
    takes = ("h",)


@op("sru_bp")
class SruBp(BackwardOp):
    """The gradients of sru's inputs, from gh and from gcLast, the gradient of c at the last step.

    The gates are recomputed, but c is used as given. dW holds one gradient for each example: sum over its first axis
    for the gradient of W. b may have a leading axis of 1, as db always does.
    """

    of = SruSequence
    takes = ("cLast", "h")
    shared_by_examples = ("W", "b", "db")

    def signature(self, given: Ranks) -> Signature:
        inputs, outputs = patterns(self.forward, given)
        x, W, b, c0, mask = inputs.values()
        B, row = c0.shapes[0][0], Float[1, *b.shapes[0]]
        return (
            dict(x=x, W=W, b=b | row, c0=c0, c=outputs["c"], gcLast=c0, gh=outputs["h"], mask=mask),
            dict(dx=x, dW=Float[B, *W.shapes[0]], db=row, dc0=c0),
        )

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> Sequence[Sweep]:
        b = given["b"]
        (sweep,) = super().sweeps({**given, "b": b[0] if len(b.shape) == 2 else b}, made)
        return [evolve(sweep, c_last=made["cLast"])]

    def handed(self, inputs: Mapping[str, Any]) -> dict[Saved, Any]:
        return {"c": inputs["c"].transpose(2, 0, 1)}


@op("LSTMUnitGradient")
class LstmUnitGradient(BackwardOp):
    """The gradients of caffe2's LSTMUnit, from gh and gc.

    The gates are recomputed, but c is used as given; h is not read. dh0 is 0 for a row that takes the step. A row that
    takes none passes gh and gc on as dh0 and dc0, or zeros with `drop_states`, and its dGates is 0.
    """

    of = LstmUnit
    takes = ("h", "c")

    def arrange(self, inputs: Patterns, outputs: Patterns, given: Ranks) -> Patterns:
        return super().arrange(inputs | outputs, outputs, given)

    def returns(self) -> dict[str, str]:
        return dict(dh0="h0", dc0="c0", dGates="gates")

    def handed(self, inputs: Mapping[str, Any]) -> dict[Saved, Any]:
        return {"c": inputs["c"]}


@op("LstmUnitGradFunctor")
class LstmUnitGradFunctor(BackwardOp):
    """The gradients of Paddle's LstmUnitFunctor, from its results (the activated gates, c and s) and from gh and gc.

    gateGrad is the gradient of the gates before their activations, and stateGrad the whole gradient that reaches c.
    An absent input counts as zeros, and its gradient is still returned. Where Paddle adds to the gradients of the
    peepholes, this op returns the amounts to add.
    """

    of = LstmUnitFunctor
    takes = ("h", "c")
    cell_gradient = "stateGrad"

    def signature(self, given: Ranks) -> Signature:
        inputs, outputs = patterns(self.forward, given)
        optional = {name: pattern for name, pattern in inputs.items() if pattern.optional}
        gates, c, s, h = outputs.values()
        gradients = {gradient: Float[inputs[name].shapes[0]] for gradient, name in self.returns().items()}
        return dict(gates=gates, c=c, s=s, gh=h, gc=c, **optional), dict(gateGrad=gates, stateGrad=c) | gradients

    def returns(self) -> dict[str, str]:
        return dict(gateGrad="gates") | {f"{name}Grad": name for name in ("prevState", "checkI", "checkF", "checkO")}

    def handed(self, inputs: Mapping[str, Any]) -> dict[Saved, Any]:
        H = inputs["c"].shape[1]
        blocks = {gate: inputs["gates"][None, :, at * H : (at + 1) * H] for at, gate in enumerate(PADDLE_GATES)}
        saved: dict[Saved, Any] = {"c": inputs["c"][None], "squashed": inputs["s"][None]}
        saved.update(enumerate(blocks[gate] for gate in Lstm.gates))
        return saved
