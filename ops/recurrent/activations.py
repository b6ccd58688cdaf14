"""The activation functions of recurrent ops."""

import enum

import attrs

from nd.errors import ArgumentError

__all__ = ["SIGMOID", "TANH", "Activation", "Function"]


class Function(enum.StrEnum):
    """The activation functions by name. The first eleven are libnd4j's, in the order of its codes."""

    TANH = "tanh"
    RELU = "relu"
    SIGMOID = "sigmoid"
    AFFINE = "affine"  # αv + β
    LEAKY_RELU = "leaky_relu"  # v if v ≥ 0, else αv
    THRESHOLDED_RELU = "thresholded_relu"  # v if v > α, else 0
    SCALED_TANH = "scaled_tanh"  # α tanh(βv)
    HARD_SIGMOID = "hard_sigmoid"  # αv + β limited to [0, 1]
    ELU = "elu"  # v if v ≥ 0, else α(e^v − 1)
    SOFTSIGN = "softsign"
    SOFTPLUS = "softplus"
    IDENTITY = "identity"
    CLAMPED_SIGMOID = "clamped_sigmoid"  # Paddle's: σ(v limited to [−40, 13]), with the slope y(1 − y) throughout


LIBND4J_FUNCTIONS = tuple(Function)[:11]

REQUIRED_PARAMETERS = {
    Function.AFFINE: ("alpha", "beta"),
    Function.LEAKY_RELU: ("alpha",),
    Function.THRESHOLDED_RELU: ("alpha",),
    Function.SCALED_TANH: ("alpha", "beta"),
    Function.ELU: ("alpha",),
}
_DEFAULT_PARAMETERS = {Function.HARD_SIGMOID: {"alpha": 0.2, "beta": 0.5}}


@attrs.frozen
class Activation:
    """An activation function with its parameters α and β."""

    function: Function
    alpha: float = 0.0
    beta: float = 0.0


TANH = Activation(Function.TANH)
SIGMOID = Activation(Function.SIGMOID)


def activation_of(op: object, role: str) -> Activation:
    """The activation that an op's attributes `<role>_activation`, `<role>_alpha` and `<role>_beta` describe."""
    function: Function = getattr(op, f"{role}_activation")
    required = REQUIRED_PARAMETERS.get(function, ())
    values = dict(_DEFAULT_PARAMETERS.get(function, {}))
    for parameter in ("alpha", "beta"):
        name = f"{role}_{parameter}"
        value = getattr(op, name)
        if value is None and parameter in required:
            raise ArgumentError(f"{name} is missing, and {role}_activation={function.value!r} has no default for it")
        if value is not None:
            if parameter not in required and parameter not in values:
                raise ArgumentError(f"{name} is {value}, but {role}_activation={function.value!r} takes no {parameter}")
            values[parameter] = value
    return Activation(function, **values)
