"""The four cells, as values. Their docstrings are the equations that every platform follows.

Names in the equations are fields of `recurrence.Sweep`; an absent one counts as zeros. h₀ and c₀ enter the step.
clip(v, k) limits v to [−k, k] when k > 0. A value that sits on such a bound passes no gradient.
"""

from typing import ClassVar, TypeAlias

from nd._core import startup

from .activations import SIGMOID, TANH, Activation

__all__ = ["Cell", "Gru", "Lstm", "Rnn", "Sru"]


@startup.frozen(kw_only=True)
class Lstm:
    """
    a(k, peep) = clip(norm(x @ Wx[k] + h₀ @ Wr[k] + peep) + b[k], gate_clip)    b[f] includes forget_bias
    i = gate(a(i, peepholes[i] * c₀))
    f = gate(a(f, peepholes[f] * c₀))             or 1 − i, if coupled
    g = candidate(a(g, 0))
    c = clip(f * c₀ + i * g, cell_clip)
    o = gate(a(o, peepholes[o] * c))
    squashed = output(c)                          or output(standardise(c) * cell_gain + cell_bias), given cell_gain
    h = o * squashed                              or clip((o * squashed) @ projection, projection_clip)

    norm(v) is v, or standardise(v) * gate_gain[k] given gate_gain.
    standardise(v) = (v − mean v) / sqrt(variance v + norm_epsilon), over the H units of one row.
    """

    gates: ClassVar[str] = "ifgo"

    gate: Activation = SIGMOID
    candidate: Activation = TANH
    output: Activation = TANH
    forget_bias: float = 0.0
    gate_clip: float = 0.0
    cell_clip: float = 0.0
    projection_clip: float = 0.0
    coupled: bool = False
    norm_epsilon: float = 1e-5


@startup.frozen(kw_only=True)
class Gru:
    """
    r = gate(clip(x @ Wx[r] + b[r] + h₀ @ Wr[r] + br[r], gate_clip)), and u likewise
    n = candidate(clip(x @ Wx[n] + b[n] + r * (h₀ @ Wr[n] + br[n]), gate_clip))      if reset_after
    n = candidate(clip(x @ Wx[n] + b[n] + (r * h₀) @ Wr[n] + br[n], gate_clip))      otherwise
    h = u * h₀ + (1 − u) * n
    """

    gates: ClassVar[str] = "run"

    gate: Activation = SIGMOID
    candidate: Activation = TANH
    gate_clip: float = 0.0
    reset_after: bool = True


@startup.frozen(kw_only=True)
class Rnn:
    """h = candidate(clip(x @ Wx + b + h₀ @ Wr + br, gate_clip))"""

    gates: ClassVar[str] = "h"

    candidate: Activation = TANH
    gate_clip: float = 0.0


@startup.frozen(kw_only=True)
class Sru:
    """
    x stands for x * mask, and `own` for the H features from highway_start on.
    z = x @ Wx[z]      f = σ(x @ Wx[f] + b[f])      r = σ(x @ Wx[r] + b[r])
    c = f * c₀ + (1 − f) * z
    squashed = tanh(c)
    h = r * squashed + (1 − r) * x[own]           squashed is first multiplied by mask[own], if masks_output
    """

    gates: ClassVar[str] = "zfr"

    highway_start: int = 0
    masks_output: bool = False


Cell: TypeAlias = Lstm | Gru | Rnn | Sru
