"""Finding the plan for a call among those that were made for earlier ones."""

from __future__ import annotations

from typing import Any

from .plan import Instance, Plan

MOST_PLANS = 64
"""Kept for one model or one kind of call. Each serves all the sizes that meet its guards."""


class Plans:
    """The plans of one computation, the latest first. Any number of threads may use it."""

    def __init__(self) -> None:
        self._instances: list[Instance] = []

    def run(self, arrays: tuple[Any, ...], times: Any = None) -> Any:
        """The outputs of the first plan that takes these arrays, or None."""
        for instance in self._instances:
            if (made := instance.run(arrays, times)) is not None:
                return made
        return None

    def find(self, arrays: tuple[Any, ...]) -> Instance | None:
        """The first plan that takes these arrays, without running it."""
        return next((instance for instance in self._instances if instance.plan.takes(arrays)), None)

    def add(self, instance: Instance, is_likely: bool = True) -> Instance:
        """Keep a plan, to be tried first or last."""
        others = [each for each in self._instances if each is not instance][: MOST_PLANS - 1]
        self._instances = [instance, *others] if is_likely else [*others, instance]
        return instance

    def run_new(self, plan: Plan, arrays: tuple[Any, ...], times: Any = None) -> Any:
        """The outputs of a plan that was made for these arrays, which is kept."""
        return run_first(self.add(Instance(plan)), arrays, times)


def run_first(instance: Instance, arrays: tuple[Any, ...], times: Any = None) -> Any:
    """The outputs for the arrays that the plan was made for."""
    if (made := instance.run(arrays, times)) is None:
        raise RuntimeError("an input changed while the call was being planned")
    return made
