"""Choosing a platform for a call, and saying why."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any

from nd import kernels
from nd.call import Call
from nd.errors import UnsupportedError, blaming
from nd.kernels import Kernel, Purpose, Runner
from nd.settings import preferred_platform

from . import limits, plugins, startup
from .declaration import Op, is_defined

_DERIVING = ("numba", "generic")
"""The platforms that run a defined op by its definition."""


@startup.frozen(repr=False)
class Explanation:
    """Which platform runs a call, and each one's answer. `chosen` is None if the call would be refused."""

    op: str
    chosen: str | None
    accepted: tuple[str, ...]
    declined: Mapping[str, str]

    def __repr__(self) -> str:
        answers = {name: "chosen" if name == self.chosen else "accepts" for name in self.accepted}
        answers |= {name: f"declines: {reason}" for name, reason in self.declined.items()}
        width = max(map(len, answers))
        headline = f"{self.op} runs on {self.chosen}" if self.chosen else f"{self.op} cannot run"
        return "\n".join([headline, *(f"  {name:{width}}  {answer}" for name, answer in answers.items())])


def check_sizes(call: Call) -> None:
    """Refuse a call whose arrays are past the limits."""
    with blaming(call.op.name):
        limits.check_fit(dict(zip(call.input_names, call.inputs, strict=True)))
        limits.check_fit(call.outputs)


def prepare(call: Call, platform: str | None = None, purpose: Purpose = "kernel") -> Runner:
    """A function that runs this call on arrays of exactly its Specs. It checks the value rules and nothing else."""
    check_sizes(call)
    kernel = choose(call, platform, purpose)
    if kernel.lower:
        from .executor.single import as_runner  # a plan's Python steps are prepared here in turn

        return as_runner(call, kernel)
    run = kernel.prepare(call)
    if not call.checks_values:
        return run

    def checked(*inputs: Any) -> Any:
        call.check_values(inputs)
        return run(*inputs)

    return checked


def choose(call: Call, platform: str | None = None, purpose: Purpose = "kernel") -> Kernel:
    """The kernel of the named platform, else of the preferred one, else a user's in place of nd's, else nd's first."""
    with blaming(call.op.name):
        if platform is not None:
            plugins.require_platform(platform)
            if isinstance(answer := _ask(platform, call, purpose), Kernel):
                return answer
            raise UnsupportedError(f"the platform {platform} declines: {answer}")
        for name in _in_order(type(call.op), purpose):
            if isinstance(answer := _ask(name, call, purpose), Kernel):
                return answer
        accepted, declined = _ask_all(call, purpose)
        if len(accepted) == 1:
            return accepted[0]
        if accepted:
            names = ", ".join(kernel.platform for kernel in accepted)
            raise UnsupportedError(f"several outside platforms accept this call ({names}); name one with platform=")
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in declined.items())
        raise UnsupportedError(f"every platform declines this call{reasons}")


def choose_compiled(call: Call, platform: str | None) -> Kernel | None:
    """The compiled kernel that `choose` gives, unless it would first ask one in Python, which needs real sizes."""
    with blaming(call.op.name):
        for name in [platform] if platform else _in_order(type(call.op), "kernel"):
            kernel = None if plugins.load_platform(name) else kernels.find("kernel", name, type(call.op))
            if kernel and not (kernel.lower and kernel.declines(call)):
                return kernel if kernel.lower else None
            if name == plugins.COMPILED_PLATFORM:
                break
    return None


def outside_kernel(declared: type[Op]) -> Kernel | None:
    """The kernel from outside nd that is asked for this op before nd's own, if there is one."""
    if not kernels.revision() and not preferred_platform():  # there is none at all
        return None
    for name in _in_order(declared, "kernel"):
        is_loaded = name in plugins.DEFAULT_PLATFORMS or not plugins.load_platform(name)
        if kernel := is_loaded and kernels.find("kernel", name, declared):
            return None if kernel.built_in else kernel
    return None


def _in_order(declared: type[Op], purpose: Purpose) -> list[str]:
    if preferred := preferred_platform():
        plugins.require_platform(preferred, "ND_PLATFORM")
    overridden = [name for name in plugins.DEFAULT_PLATFORMS if kernels.find_override(purpose, name, declared)]
    own = own_platforms(declared, purpose) if is_defined(declared) else ()  # a kernel comes before a definition
    return [*filter(None, (preferred, *overridden, *own, *plugins.DEFAULT_PLATFORMS))]


def own_platforms(declared: type[Op], purpose: Purpose) -> list[str]:
    """Those that have registered a kernel, or a gradient, for the op."""
    loaded = [name for name in plugins.platform_names() if not plugins.load_platform(name)]
    return [name for name in loaded if kernels.find(purpose, name, declared)]


def explain(call: Call, platform: str | None = None, purpose: Purpose = "kernel") -> Explanation:
    try:
        chosen = choose(call, platform, purpose).platform
    except UnsupportedError:
        chosen = None
    accepted, declined = _ask_all(call, purpose)
    return Explanation(call.op.name, chosen, tuple(kernel.platform for kernel in accepted), declined)


def accepts(platform: str, call: Call, purpose: Purpose = "kernel") -> bool:
    """Whether the platform has a kernel, or a gradient, that does not decline this call."""
    return isinstance(_ask(platform, call, purpose), Kernel)


def _ask(platform: str, call: Call, purpose: Purpose) -> Kernel | str:
    """The platform's kernel, or its reason for declining."""
    if failure := plugins.load_platform(platform):
        return failure
    kernel = kernels.find(purpose, platform, type(call.op))
    if kernel is None and purpose == "kernel" and platform in _DERIVING and is_defined(type(call.op)):
        kernel = importlib.import_module("nd.graph.derived").derived_kernel(platform)
    if kernel is None:
        return f"it has no {purpose} for {call.op.name}"
    return kernel.declines(call) or kernel


def _ask_all(call: Call, purpose: Purpose) -> tuple[list[Kernel], dict[str, str]]:
    answers = {name: _ask(name, call, purpose) for name in plugins.platform_names()}
    declined = {name: answer for name, answer in answers.items() if isinstance(answer, str)}
    return [answer for answer in answers.values() if isinstance(answer, Kernel)], declined
