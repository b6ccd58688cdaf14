"""Changes to every recurrent module of a model at once."""

import warnings
from typing import TypeVar

from torch import nn
from torch.nn.utils.parametrize import is_parametrized, type_before_parametrizations

from nd import ArgumentError, UnsupportedError

from .cells import GRUCell, LSTMCell, RNNCell
from .layers import GRU, LSTM, RNN
from .recurrent import Recurrent

Model = TypeVar("Model", bound=nn.Module)

_OURS: dict[type, type] = {ours._namesake: ours for ours in (LSTM, GRU, RNN, LSTMCell, GRUCell, RNNCell)}
_TORCHS = {ours: theirs for theirs, ours in _OURS.items()}


def swap(model: Model, *, back: bool = False) -> Model:
    """Turn torch's recurrent layers and cells in `model` into nd's, or `back` again, and return the model.

    Only each module's class changes, so its parameters, hooks and any optimiser stay as they are.
    """
    classes = _TORCHS if back else _OURS
    found = [(name, module) for name, module in _modules("swap", model) if isinstance(module, tuple(_OURS))]
    if not found:
        warnings.warn(f"swap: {type(model).__name__} holds no LSTM, GRU or RNN, nor a cell of one", stacklevel=2)
    chosen = []
    for name, module in found:
        if isinstance(module, Recurrent) is not back:
            continue
        if isinstance(module, Recurrent) and (options := module._added_options()):
            raise UnsupportedError(f"swap: {name} has {', '.join(options)}, which torch's own layer lacks")
        if (kind := type_before_parametrizations(module)) in classes:
            chosen.append((module, classes[kind]))
        else:
            warnings.warn(f"swap: {name} is of the subclass {kind.__name__}, and stays as it is", stacklevel=2)
    for module, kind in chosen:
        if isinstance(module, Recurrent):
            module.unfreeze()
        if is_parametrized(module):
            # torch keeps parametrized weights as properties of a subclass, which the module's copies share.
            kind = type(type(module).__name__, (kind,), dict(vars(type(module))))
        module.__class__ = kind
    return model


def freeze(model: Model) -> Model:
    """Call `freeze()` on each of nd's layers and cells in `model`, and return the model."""
    for _, module in _modules("freeze", model):
        if isinstance(module, Recurrent):
            module.freeze()
    return model


def _modules(caller: str, model: nn.Module) -> list[tuple[str, nn.Module]]:
    if not isinstance(model, nn.Module):
        raise ArgumentError(f"{caller}: model is a {type(model).__name__}, expected a torch.nn.Module")
    return list(model.named_modules(prefix="model"))
