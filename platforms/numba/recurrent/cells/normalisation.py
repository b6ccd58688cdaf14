"""Layer normalisation over whole rows, in place."""

from collections.abc import Callable

from ...language import Area, Int, Matrix, Variable, Vector, each, splat, subroutine
from ..kernels.job import Job


@subroutine
def normalise(job: Job, out: Matrix, values: Matrix, gain: Matrix, bias: Matrix, saved: Matrix, area: Area) -> None:
    """Normalise each row of `values` into `out`.

    `saved` gets two blocks for the backward pass: the standardised values, and the reciprocal of their deviation.
    """
    for row in each(0, area.rows):
        _normalise_row(job, out.from_(row), values.from_(row), gain, bias, saved.from_(row), area)


@subroutine
def backpropagate_norm(job: Job, gradient: Matrix, gain: Matrix, d_gain: Matrix, saved: Matrix, area: Area) -> None:
    """Turn the gradient of the result into that of the values, and add to the gain's."""
    for row in each(0, area.rows):
        _backpropagate_row(job, gradient.from_(row), gain, d_gain, saved.from_(row), area)


def _normalise_row(
    job: Job, out: Matrix, values: Matrix, gain: Matrix, bias: Matrix, saved: Matrix, area: Area
) -> None:
    mean = _mean(area, lambda unit: values[0, unit])
    variance = _mean(area, lambda unit: (values[0, unit] - mean) * (values[0, unit] - mean))
    saved[0, job.block] = scale = 1.0 / (variance + job.norm_epsilon).sqrt()
    for unit in area.columns():
        saved[0, unit] = standard = (values[0, unit] - mean) * scale
        out[0, unit] = standard * gain[0, unit] + bias[0, unit]


def _backpropagate_row(job: Job, gradient: Matrix, gain: Matrix, d_gain: Matrix, saved: Matrix, area: Area) -> None:
    for unit in area.columns():
        d_gain[0, unit] += gradient[0, unit] * saved[0, unit]
        gradient[0, unit] *= gain[0, unit]
    mean = _mean(area, lambda unit: gradient[0, unit])
    alignment = _mean(area, lambda unit: gradient[0, unit] * saved[0, unit])
    for unit in area.columns():
        gradient[0, unit] = (gradient[0, unit] - mean - saved[0, unit] * alignment) * saved[0, job.block]


def _mean(area: Area, term: Callable[[Int], Vector]) -> Vector:
    total = Variable(splat(0.0))
    for unit in area.columns():
        total.value += term(unit).first(area.stop - unit)
    return total.value.fold(Vector.__add__) / splat(area.stop)
