"""Updaters, which return the step to subtract from a parameter and then their new state, and the clipping of gradients.

Their settings are inputs, which the tArgs fill, so that a new learning rate or iteration runs the same plan.
"""

from collections.abc import Sequence

import numpy as np

from nd._core.declaration import Example, Op, op
from nd.ops.tensor.rules import FLOAT, Outputs, need_shape
from nd.ops.tensor.terms import F, Term
from nd.positional import Arg, Convention
from nd.shapes import Spec

from .backward import Backward
from .rules import axis_set, cast, need_single, scalar, vector, working_dtype

_POSITIVE = [[0.5, 0.1, 2.0], [0.3, 1.0, 0.02]]


def _outputs(g: Spec, **states: Spec) -> Outputs:
    dtype = FLOAT.shared(g=g, **states)
    for name, state in states.items():
        need_shape(name, state, g.shape, "that of g")
    return dict.fromkeys(["u", *states], Spec(dtype, g.shape))


def _average(old: Term, new: Term, decay: Term) -> Term:
    """A moving average. 1 - decay is taken before rounding, as the decay is close to 1."""
    decay = scalar(decay, "float64")
    return cast(decay, new.dtype) * cast(old, new.dtype) + cast(1 - decay, new.dtype) * new


@op("sgd_updater")
class Sgd(Op):
    """The step u = lr * g, to subtract from a parameter whose gradient is g."""

    convention = Convention(targs=["lr"])
    examples = (Example((2, 3), ()),)

    def infer(self, g: Spec, lr: Spec) -> Outputs:
        need_single(lr=lr)
        return _outputs(g)

    def define(self, g: Term, lr: Term) -> Term:
        dtype = working_dtype(g.dtype)
        return cast(scalar(lr, dtype) * cast(g, dtype), g.dtype)


@op("rms_prop_updater")
class RmsProp(Op):
    """RMSProp's step u, to subtract from a parameter whose gradient is g, and its new state.

    v = decay * v + (1 - decay) * g²
    u = lr * g / (sqrt(v) + epsilon)
    """

    convention = Convention(targs=["lr", "decay", "epsilon"])
    examples = (Example((2, 3), _POSITIVE, [0.1], [0.9], [1e-3]), Example((), 0.5, (), [0.5], np.array(1e-8)))

    def infer(self, g: Spec, v: Spec, lr: Spec, decay: Spec, epsilon: Spec) -> Outputs:
        need_single(lr=lr, decay=decay, epsilon=epsilon)
        return _outputs(g, v=v)

    def define(self, g: Term, v: Term, lr: Term, decay: Term, epsilon: Term) -> Sequence[Term]:
        wide = cast(g, dtype := working_dtype(g.dtype))
        v = _average(v, wide * wide, decay)
        u = scalar(lr, dtype) * wide / (F.Sqrt(v) + scalar(epsilon, dtype))
        return cast(u, g.dtype), cast(v, g.dtype)


@op("adam_updater")
class Adam(Op):
    """Adam's step u, to subtract from a parameter whose gradient is g, and its new state. v comes before m.

        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g²
        u = a * m / (sqrt(v) + epsilon)
        a = lr * sqrt(1 - beta2^t) / (1 - beta1^t), where t = iteration + 1

    If a is 0, NaN or infinite, epsilon takes its place. Unlike in PyTorch, epsilon is added to the uncorrected sqrt(v).
    """

    convention = Convention(
        iargs=["iteration"], targs=["lr", "beta1", "beta2", "epsilon"], keyword_inputs=["iteration"]
    )
    examples = (
        Example((2, 3), _POSITIVE, (2, 3), [0.1], [0.9], [0.75], [1e-3]),
        Example((), 0.5, (), (), [0.5], [0.9], np.array(1e-8), np.array(3)),
    )

    def infer(
        self,
        g: Spec,
        v: Spec,
        m: Spec,
        lr: Spec,
        beta1: Spec,
        beta2: Spec,
        epsilon: Spec,
        iteration: Spec | None = None,
    ) -> Outputs:
        need_single(lr=lr, beta1=beta1, beta2=beta2, epsilon=epsilon, iteration=iteration)
        return _outputs(g, v=v, m=m)

    def define(
        self, g: Term, v: Term, m: Term, lr: Term, beta1: Term, beta2: Term, epsilon: Term, iteration: Term = None
    ) -> Sequence[Term]:
        lr, beta1, beta2, epsilon = (scalar(each, "float64") for each in (lr, beta1, beta2, epsilon))
        t = 1.0 if iteration is None else scalar(iteration, "float64") + 1
        a = lr * F.Sqrt(1 - beta2**t) / (1 - beta1**t)
        a = F.Where(F.And(F.Abs(a) > 0, F.Abs(a) < np.inf), a, epsilon)
        wide = cast(g, dtype := working_dtype(g.dtype))
        v, m = _average(v, wide * wide, beta2), _average(m, wide, beta1)
        u = cast(a, dtype) * m / (F.Sqrt(v) + cast(epsilon, dtype))
        return cast(u, g.dtype), cast(v, g.dtype), cast(m, g.dtype)


@op("clipbynorm")
class ClipByNorm(Op):
    """x * limit / n where its 2-norm n over the axes, by default all, exceeds the limit, and x elsewhere."""

    axes: tuple[int, ...] = ()
    convention = Convention(iargs=["*axes"], targs=[Arg("limit", required=True, wins=True)])
    examples = (Example((2, 3), [0.5]), Example((2, 3, 4), np.array(1.0), axes=(0, -1)))

    def infer(self, x: Spec, limit: Spec) -> Outputs:
        need_single(limit=limit)
        axis_set(self.axes, x.ndim)
        return {"y": Spec(FLOAT.shared(x=x), x.shape)}

    def define(self, x: Term, limit: Term) -> Term:
        wide = cast(x, dtype := working_dtype(x.dtype))
        limit, squares = scalar(limit, dtype), F.ReduceSum(wide * wide, vector(axis_set(self.axes, x.ndim)))
        exceeds = F.Sqrt(squares) > limit
        # The inner Where keeps the gradient finite where the norm is 0.
        return cast(wide * F.Where(exceeds, limit / F.Sqrt(F.Where(exceeds, squares, 1)), 1), x.dtype)


@op("clipbynorm_bp")
class ClipByNormBp(Backward):
    """The gradient of clipbynorm for x."""

    of = ClipByNorm
    takes = ("x", "gY", "limit")
    settings = ("limit",)
    examples = (Example((2, 3), (2, 3), [0.5]), Example((2, 3, 4), (2, 3, 4), np.array(1.0), axes=(0, -1)))
