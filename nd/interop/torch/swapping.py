"""Changes to every recurrent module of a model at once."""

import warnings
from typing import TypeVar

from torch import nn

from nd.errors import ArgumentError, UnsupportedError

from .cells import GRUCell, LSTMCell, RNNCell
from .layers import GRU, LSTM, RNN
from .recurrent import Recurrent

Model = TypeVar("Model", bound=nn.Module)

_OURS: dict[type, type] = {getattr(nn, ours.__name__): ours for ours in (LSTM, GRU, RNN, LSTMCell, GRUCell, RNNCell)}
_TORCHS = {ours: theirs for theirs, ours in _OURS.items()}


def swap(model: Model, *, back: bool = False) -> Model:
    """Turn torch's recurrent layers and cells in `model` into nd's, or `back` again, and return the model.

    Only each module's class changes, so its parameters, hooks and any optimiser stay as they are.
    """
    classes = _TORCHS if back else _OURS
    chosen = []
    for name, module in _modules("swap", model):
        if not isinstance(module, tuple(classes)) or isinstance(module, Recurrent) is not back:
            continue
        if isinstance(module, Recurrent) and (options := module._added_options()):
            raise UnsupportedError(f"swap: {name} has {', '.join(options)}, which torch's own layer lacks")
        if type(module) in classes:
            chosen.append(module)
        else:
            warnings.warn(f"swap: {name} is of the subclass {type(module).__name__}, and stays as it is", stacklevel=2)
    for module in chosen:
        if isinstance(module, Recurrent):
            module.unfreeze()
        module.__class__ = classes[type(module)]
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
