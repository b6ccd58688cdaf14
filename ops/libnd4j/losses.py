"""Losses, and their `_grad` ops, which take no incoming gradient."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import attrs
import numpy as np

from nd._core.declaration import Example, Op, attributes, op
from nd.errors import ArgumentError
from nd.ops.tensor.rules import FLOAT, NUMBER, Outputs, Sizes, need_broadcast_to, need_rank, need_shape
from nd.ops.tensor.terms import F, Term, pull_back
from nd.positional import Convention, required
from nd.shapes import Spec

from .backward import Derived
from .rules import Indexed, cast, is_single, one_hot, reshaped, vector, working_dtype


@attributes
class _Loss(Op):
    """The weighted loss of predictions against labels. It has the dtype of the predictions."""

    mode: Literal["none", "sum", "mean_by_weight", "mean_by_count"] = "mean_by_count"
    examples: ClassVar[tuple[Example, ...]] = (
        Example((2, 3, 4), (2, 1, 4), (2, 3, 4)),
        Example((5,), (), (5,), mode="none"),
    )

    def errors(self, predictions: Term, labels: Term) -> Term:
        """The unweighted losses."""
        raise NotImplementedError

    def errors_shape(self, predictions: Spec, weights: Spec) -> Sizes:
        return predictions.shape

    def infer(self, predictions: Spec, weights: Spec, labels: Spec) -> Outputs:
        dtype, shape = FLOAT.shared(predictions=predictions), self.errors_shape(predictions, weights)
        need_shape("labels", labels, predictions.shape, "that of predictions")
        if not is_single(weights.shape):
            if weights.ndim != len(shape):
                need_shape(
                    "weights", weights, shape, "a single value, or one for each loss, with 1 for axes that share"
                )
            need_broadcast_to("weights", weights, shape, "the losses")
        return {"loss": Spec(dtype, shape if self.mode == "none" else ())}

    def define(self, predictions: Term, weights: Term, labels: Term) -> Term:
        dtype, shape = working_dtype(predictions.dtype), self.errors_shape(predictions.spec, weights.spec)
        errors = reshaped(self.errors(cast(predictions, dtype), cast(labels, dtype)), shape)
        weights = cast(reshaped(weights, ()) if is_single(weights.shape) else weights, dtype)
        loss = weights * errors
        if self.mode != "none":
            loss = _total(loss)
        if self.mode.startswith("mean"):
            shares = weights if self.mode == "mean_by_weight" else cast(weights != 0, dtype)
            divisor = _total(F.Expand(shares, vector(shape)))
            loss = F.Where(divisor == 0, 0, loss / F.Where(divisor == 0, 1, divisor))
        return cast(loss, predictions.dtype)


def _total(x: Term) -> Term:
    return F.ReduceSum(x, keepdims=False)


@op("log_loss")
class LogLoss(_Loss):
    """The binary cross-entropy E = -labels * log(p + epsilon) - (1 - labels) * log(1 - p + epsilon) of probabilities p.

    weights is a single value, or has the rank of E and broadcasts to it. By `mode`, the result is

        none            weights * E
        sum             the sum of that
        mean_by_weight  the sum, divided by that of the broadcast weights, or 0 if that is 0
        mean_by_count   the sum, divided by how many of them are not 0, or 0 if all are
    """

    epsilon: float = 1e-7
    convention = Convention(iargs=required("mode"), targs=required("epsilon"))
    examples = (
        Example([[0.1, 0.7, 0.4], [0.9, 0.5, 0.2]], (2, 1), [[0, 1, 1], [1, 0, 0]]),
        Example([0.3, 0.6], (), (2,), mode="none"),
    )

    def errors(self, predictions: Term, labels: Term) -> Term:
        return -labels * F.Log(predictions + self.epsilon) - (1 - labels) * F.Log(1 - predictions + self.epsilon)


@op("mean_sqerr_loss")
class MeanSquaredError(_Loss):
    """The squared error E = (predictions - labels)² of each element, weighted and reduced as in log_loss."""

    convention = Convention(iargs=required("mode"))

    def errors(self, predictions: Term, labels: Term) -> Term:
        difference = predictions - labels
        return difference * difference


@op("softmax_cross_entropy_loss")
class SoftmaxCrossEntropy(_Loss):
    """The cross-entropy E of logits along their last axis, weighted and reduced as in log_loss.

        E = -sum(((1 - smoothing) * labels + smoothing / n) * log_softmax(predictions))

    n is the size of axis 1, which is the number of classes only in a matrix. For logits (B, C), E has shape (B, 1),
    though the modes that give a scalar also take weights of shape (B,).
    """

    smoothing: float = 0.0
    convention = Convention(iargs=required("mode"), targs=required("smoothing"))
    examples = (
        Example((2, 3, 4), (2, 1), (2, 3, 4), smoothing=0.25),
        Example((5, 3), (5,), (5, 3)),
        Example((5, 3), (), (5, 3), mode="none"),
    )

    def errors_shape(self, predictions: Spec, weights: Spec) -> Sizes:
        need_rank("predictions", predictions, 1)
        if self.smoothing and predictions.ndim == 1:
            raise ArgumentError(f"smoothing is {self.smoothing}, expected 0, as predictions has no axis 1")
        is_column = predictions.ndim == 2 and (self.mode == "none" or weights.ndim != 1)
        return (*predictions.shape[:-1], *[1] * is_column)

    def errors(self, predictions: Term, labels: Term) -> Term:
        if self.smoothing:
            count = cast(F.Shape(labels, start=1, end=2), labels.dtype)
            labels = (1 - self.smoothing) * labels + self.smoothing / count
        return -F.ReduceSum(labels * F.LogSoftmax(predictions), [-1], keepdims=False)


class _LossGradient(Derived):
    def infer(self, predictions: Spec, weights: Spec, labels: Spec) -> Outputs:
        self._scalar_loss().infer(predictions, weights, labels)
        inputs = dict(dp=predictions, dw=weights, dl=labels)
        return {name: Spec(predictions.dtype, spec.shape) for name, spec in inputs.items()}

    def define(self, predictions: Term, weights: Term, labels: Term) -> Sequence[Term]:
        dtype = working_dtype(predictions.dtype)
        inputs = [cast(each, dtype) for each in (predictions, weights, labels)]
        return [
            cast(each, predictions.dtype)
            for each in pull_back(self._scalar_loss().define, inputs, [np.ones((), dtype)])
        ]

    def _scalar_loss(self) -> Any:
        return attrs.evolve(self.forward, mode="sum") if self.forward.mode == "none" else self.forward


@op("log_loss_grad")
class LogLossGrad(_LossGradient):
    """The gradients of log_loss, in the dtype of the predictions. The mode `none` counts as `sum`."""

    of = LogLoss
    examples = LogLoss.examples


@op("mean_sqerr_loss_grad")
class MeanSquaredErrorGrad(_LossGradient):
    """The gradients of mean_sqerr_loss, in the dtype of the predictions. The mode `none` counts as `sum`."""

    of = MeanSquaredError
    examples = MeanSquaredError.examples


@op("softmax_cross_entropy_loss_grad")
class SoftmaxCrossEntropyGrad(_LossGradient):
    """The gradients of softmax_cross_entropy_loss, in the dtype of the predictions. The mode `none` counts as `sum`.

    For logits (B, C), weights is a single value or has shape (B,).
    """

    of = SoftmaxCrossEntropy
    examples = SoftmaxCrossEntropy.examples

    def infer(self, predictions: Spec, weights: Spec, labels: Spec) -> Outputs:
        if predictions.ndim == 2 and not is_single(weights.shape):
            need_shape("weights", weights, predictions.shape[:1], "one for each row of predictions, or a single value")
        return super().infer(predictions, weights, labels)


class _Sparse(Indexed, Op):
    convention = Convention()
    examples = (Example([[1, 0, 2], [2, 2, 0]], (2, 3, 5)), Example(np.array(1), (4,)), Example([1.0, 0.0], (2, 6)))

    def _check(self, labels: Spec, logits: Spec) -> None:
        NUMBER.shared(labels=labels)
        FLOAT.shared(logits=logits)
        need_rank("logits", logits, 1)
        need_shape("labels", labels, logits.shape[:-1], "that of logits without its last axis")

    def _losses(self, labels: Term, logits: Term) -> Term:
        chosen = F.Where(one_hot(labels, logits.shape[-1], labels.ndim), F.LogSoftmax(logits), 0)
        return -F.ReduceSum(chosen, [-1], keepdims=False)

    def bounds(self, *inputs: Any) -> tuple[int, str, Any, Any, str]:
        classes = inputs[1].shape[-1]
        return 0, "labels", 0, classes - 1, f"logits has {classes} classes"


@op("sparse_softmax_cross_entropy_loss_with_logits")
class SparseCrossEntropy(_Sparse):
    """-log_softmax(logits)[label] for each label, along the last axis of logits."""

    def infer(self, labels: Spec, logits: Spec) -> Outputs:
        self._check(labels, logits)
        return {"loss": Spec(logits.dtype, labels.shape)}

    def define(self, labels: Term, logits: Term) -> Term:
        return self._losses(labels, logits)


@op("sparse_softmax_cross_entropy_loss_with_logits_grad")
class SparseCrossEntropyGrad(_Sparse):
    """The gradient of the sum of those losses for the logits: softmax(logits) - onehot(labels)."""

    def infer(self, labels: Spec, logits: Spec) -> Outputs:
        self._check(labels, logits)
        return {"dlogits": Spec(logits.dtype, logits.shape)}

    def define(self, labels: Term, logits: Term) -> Sequence[Term]:
        return pull_back(lambda x: _total(self._losses(labels, x)), [logits], [np.ones((), logits.dtype)])
