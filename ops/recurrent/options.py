"""The attributes that choose an op's activations, and their places in libnd4j's convention."""

from collections.abc import Mapping
from typing import Any, ClassVar

from nd._core.declaration import attributes
from nd.positional import Arg

from .activations import LIBND4J_FUNCTIONS, REQUIRED_PARAMETERS, Function, activation_of
from .recurrence import RecurrentOp

LSTM_ROLES = ("gate", "candidate", "output")


def activation_codes(*roles: str) -> list[Arg]:
    return [Arg(f"{role}_activation", required=True, codes=LIBND4J_FUNCTIONS) for role in roles]


def activation_parameters(*roles: str) -> list[Arg]:
    """The tArgs slots of α and β. libnd4j leaves no gaps, so each is there only if its activation takes it."""

    def slot(role: str, parameter: str) -> Arg:
        def taken(values: Mapping[str, Any]) -> bool:
            return parameter in REQUIRED_PARAMETERS.get(values[f"{role}_activation"], ())

        return Arg(f"{role}_{parameter}", required=True, when=taken)

    return [slot(role, parameter) for role in roles for parameter in ("alpha", "beta")]


@attributes
class Activated(RecurrentOp):
    """An op with the attributes `<role>_activation`, `<role>_alpha` and `<role>_beta` for each of its roles."""

    roles: ClassVar[tuple[str, ...]] = ()

    def __attrs_post_init__(self) -> None:
        self.activations()

    def activations(self) -> dict[str, Any]:
        return {role: activation_of(self, role) for role in self.roles}


@attributes
class RnnActivations(Activated):
    roles: ClassVar[tuple[str, ...]] = ("candidate",)

    candidate_activation: Function = Function.TANH
    candidate_alpha: float | None = None
    candidate_beta: float | None = None


@attributes
class GruActivations(RnnActivations):
    roles: ClassVar[tuple[str, ...]] = ("gate", "candidate")

    gate_activation: Function = Function.SIGMOID
    gate_alpha: float | None = None
    gate_beta: float | None = None


@attributes
class LstmActivations(GruActivations):
    roles = LSTM_ROLES

    output_activation: Function = Function.TANH
    output_alpha: float | None = None
    output_beta: float | None = None
