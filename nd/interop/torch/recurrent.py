"""What layers and cells share: freezing, and the choice between nd's kernels and torch's code."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch._C import _is_tracing
from torch._dynamo import config as dynamo
from torch.compiler import is_dynamo_compiling
from torch.fx import Proxy
from torch.nn.utils.rnn import PackedSequence

from nd import ArgumentError, UnsupportedError
from nd.errors import blaming
from nd.interop.weights.layouts import TORCH_NAMES
from nd.settings import preferred_platform

from .checks import check_alike
from .costs import Gradients, Route
from .options import Options
from .tensors import are_observed, obstacle
from .weights import Constants, Weights

_TORCHS_ERRORS = (RuntimeError, ValueError, TypeError, AttributeError, IndexError, AssertionError)


class Recurrent(Options):
    """Goes in front of a `torch.nn` class, and replaces its arithmetic where nd can do it and is faster.

    All that it adds has a default on the class, so one of torch's modules becomes one of these by a change of class.
    """

    _namesake: ClassVar[type[nn.Module]]
    _state_names: ClassVar[tuple[str, ...]] = ("h_0",)
    _constants: Constants | None = None
    """None unless frozen."""

    def freeze(self) -> Self:
        """Give the parameters no gradient, and keep them packed for as long as they do not change."""
        self._constants = Constants()
        return self

    def unfreeze(self) -> Self:
        """Let the parameters learn again."""
        vars(self).pop("_constants", None)
        return self

    def extra_repr(self) -> str:
        return super().extra_repr() + ("" if self._constants is None else ", frozen=True")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if self._constants is not None:  # a pickle of version 0.1 has a dict of weights here
            self.freeze()

    def __prepare_scriptable__(self) -> nn.Module:
        """TorchScript compiles only torch's own class. This one shares the module's parameters and settings."""
        if refusal := self._cell().refusal:
            raise UnsupportedError(f"{refusal}, so it cannot be scripted")
        warnings.warn(
            f"torch.jit.script leaves torch's {self._namesake.__name__} in the place of nd's inside the model that it "
            "is given; script a copy, or swap the model again",
            stacklevel=2,
        )
        twin = object.__new__(self._namesake)
        twin.__dict__ = self.__dict__
        return twin

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        if self._constants is not None:
            self.freeze()  # frees the packed weights, which a module on another device would never replace
        return super()._apply(fn, recurse)  # type: ignore[no-untyped-call]

    # What a layer or a cell supplies.

    def _fastest(self, input: Any) -> Route:
        """By the estimates of `costs`. The input is not checked yet."""
        raise NotImplementedError

    def _call_torch(self, input: Any, hx: Any, route: Route) -> Any:
        """torch's forward. A usual call goes straight to torch's function, which makes up for the time of choosing."""
        raise NotImplementedError

    def _check_shapes(self, input: Any, state: Sequence[Tensor]) -> None:
        raise NotImplementedError

    def _run(self, input: Any, state: Sequence[Tensor], weights: Weights, on_kernels: bool, **keywords: Any) -> Any:
        """A checked call, on nd's kernels or in torch's operations."""
        raise NotImplementedError

    # A call.

    def _forward(self, input: Any, hx: Any, keywords: dict[str, Any]) -> Any:
        """`keywords` are those of the call that torch lacks.

        Every line before torch's forward shows in the time of a loop over a small cell.
        """
        has_options = self.peepholes or self.layer_norm or self.gate_clip or self.cell_clip or self.projection_clip
        is_like_torch = not (keywords or has_options or (self.training and self.recurrent_dropout))
        data = input.data if type(input) is PackedSequence else input
        if is_dynamo_compiling():
            # torch.compile traces torch's cells but not its layers. Strict export sets allow_rnn, and traces both.
            if is_like_torch and self._constants is None and (dynamo.allow_rnn or isinstance(self, nn.RNNCellBase)):
                return self._namesake.forward(self, input, hx)
            if is_like_torch and dynamo.allow_rnn:
                return self._run(input, self._state(hx), self._weights(), False)
        elif is_like_torch and type(data) is Tensor and not torch.is_autocast_enabled("cpu"):
            route: Route | None = None
            if data.is_cpu and not _is_tracing():  # the tracer gives sizes as tensors
                route = "kernels" if preferred_platform() else self._fastest(input)
            if route == "kernels" or (self._constants is not None and self._must_detach()):
                return self._forward_with_checks(input, hx, keywords, route)
            return self._leave_to_torch(input, hx, route)
        return self._forward_with_checks(input, hx, keywords, None)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _forward_with_checks(self, input: Any, hx: Any, keywords: dict[str, Any], route: Route | None) -> Any:
        """`route` is None if it is yet to be chosen."""
        if isinstance(input, Proxy):
            return self._record_in_fx(input, hx, keywords)
        weights = self._weights()
        if weights.are_detached and self.training:
            warnings.warn(
                f"{type(self).__name__} is frozen, so it learns nothing although it is in training mode; "
                "call unfreeze() to train it, or eval() or requires_grad_(False) if that is meant",
                stacklevel=1,
            )
        state = self._checked_state(input, hx, weights)
        tensors = [_data(input), *state, *weights.tensors]
        reason, refusal = obstacle(tensors), weights.cell.refusal
        if reason and refusal:
            raise UnsupportedError(f"{refusal}, so it cannot run {reason}")
        if not reason and torch.is_autocast_enabled("cpu"):
            data, *state = [each.to(weights.tensors[0].dtype) for each in (_data(input), *state)]
            input = input._replace(data=data) if isinstance(input, PackedSequence) else data
            with torch.autocast("cpu", enabled=False):
                return self._forward_with_checks(input, _hx(state), keywords, route)
        if refusal:
            route = "kernels"
        elif reason or are_observed(tensors):
            route = "torch"
        elif route is None:
            route = "kernels" if keywords or preferred_platform() else self._fastest(input)
        if route != "kernels" and not keywords and not weights.are_detached:
            return self._namesake.forward(self, input, hx)
        with blaming(type(self).__name__):
            return self._run(input, state, weights, route == "kernels", **keywords)

    def _leave_to_torch(self, input: Any, hx: Any, route: Route | None) -> Any:
        try:
            return self._call_torch(input, hx, route) if route else self._namesake.forward(self, input, hx)
        except _TORCHS_ERRORS:
            self._checked_state(input, hx, self._weights())  # a bad call gets one error, whoever was to run it
            raise

    def _record_in_fx(self, input: Proxy, hx: Any, keywords: dict[str, Any]) -> Any:
        """Become one node of the graph, as torch's own modules do."""
        tracer: Any = input.tracer
        if tracer.root is self or self._forward_hooks or self._forward_pre_hooks:  # hooks would be applied twice
            raise UnsupportedError(
                f"{type(self).__name__}: torch.fx can trace it only inside a model and without hooks; "
                "call swap(model, back=True) first"
            )
        return tracer.create_proxy("call_module", tracer.path_of_module(self), (input, hx), keywords)

    def _gradients(self, input: Tensor) -> Gradients:
        if not torch.is_grad_enabled():
            return "none"
        if self._constants is None and self._is_trainable():
            return "all"
        return "inputs" if input.requires_grad else "none"

    def _is_trainable(self) -> bool:
        for parameter in self.parameters() if self._modules else self._parameters.values():
            if parameter is not None and parameter.requires_grad:
                return True
        return False

    def _must_detach(self) -> bool:
        """For a frozen module. torch.jit.trace checks its graph against one made without gradients."""
        return torch.is_grad_enabled() and self._is_trainable() and not torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]

    def _weights(self) -> Weights:
        """They are read by name, so pruning and parametrizations apply."""
        cell, own = self._cell(), self._parameters
        names = [TORCH_NAMES[name] + suffix for suffix in self._suffixes() for name in cell.weights]
        tensors: list[Any] = [own[name] if name in own else getattr(self, name) for name in names]
        if self._constants is None:
            return Weights(cell, names, tensors)
        are_stored = all(type(each) is nn.Parameter for each in tensors)
        # Tensors that functional_call lends in place of the parameters are the caller's to differentiate.
        are_own = are_stored or all(isinstance(each, nn.Parameter) for each in self.parameters())
        detaches = are_own and self._must_detach()
        if detaches:
            tensors = [each.detach() for each in tensors]
        return Weights(cell, names, tensors, self._constants if are_stored else None, detaches)

    def _state(self, hx: Any) -> list[Tensor]:
        """h_0, and c_0 for an LSTM. Empty if there is no `hx`."""
        if hx is None or len(self._state_names) == 1:
            return [] if hx is None else [hx]
        if not isinstance(hx, (tuple, list)) or len(hx) != 2:  # torch 2.6 cannot trace a union
            raise ArgumentError(f"hx is a {type(hx).__name__}, expected the pair (h_0, c_0)")
        return [*hx]

    def _checked_state(self, input: Any, hx: Any, weights: Weights) -> list[Tensor]:
        """Check the whole call, and return the parts of `hx`."""
        with blaming(type(self).__name__):
            state = self._state(hx)
            names = ["input", *self._state_names[: len(state)], *weights.names]
            check_alike(names, [_data(input), *state], weights.tensors)
            if not _is_tracing():  # the tracer would warn of each size that is compared
                self._check_shapes(input, state)
        return state


def _data(input: Any) -> Any:
    return input.data if isinstance(input, PackedSequence) else input


def _hx(state: Sequence[Tensor]) -> Any:
    return (tuple(state) if len(state) > 1 else state[0]) if state else None
