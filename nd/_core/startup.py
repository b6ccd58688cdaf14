"""Keeping down what a new process pays before its first result."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import attrs

_lock = threading.RLock()
_SELDOM = 100_000  # new objects between collections, where Python's own number is 700 or 2,000


class OnFirstUse:
    """Applies a decorator of attrs, in place, when the class is first instantiated or asked for its fields.

    attrs compiles each class's methods, which takes a millisecond or more, and a program uses few of the classes.
    """

    def __init__(self, cls: type[Any], decorate: Callable[[type[Any]], object]) -> None:
        """`decorate` must pass `slots=False` and `init=True`."""
        self._cls, self._decorate = cls, decorate

        def initialise(instance: object, /, *arguments: Any, **keywords: Any) -> None:
            self._apply()
            cls.__init__(instance, *arguments, **keywords)

        def unpickle(instance: object, state: dict[str, Any]) -> None:
            self._apply()
            vars(instance).update(state)

        cls.__attrs_attrs__, cls.__init__, cls.__setstate__ = self, initialise, unpickle

    def __get__(self, instance: object, owner: type) -> Any:
        self._apply()
        return self._cls.__attrs_attrs__

    def _apply(self) -> None:
        with _lock:
            if vars(self._cls)["__attrs_attrs__"] is self:
                self._decorate(self._cls)
                del self._cls.__setstate__


def _on_first_use(decorator: Callable[..., Any], cls: type | None = None, /, **options: Any) -> Any:
    if cls is None:
        return functools.partial(_on_first_use, decorator, **options)
    OnFirstUse(cls, decorator(slots=False, init=True, **options))
    return cls


# attrs' decorators, for a class of which many programs make no instance. It gets no slots.
if TYPE_CHECKING:
    from attrs import define as define
    from attrs import frozen as frozen
else:
    define, frozen = (functools.partial(_on_first_use, decorator) for decorator in (attrs.define, attrs.frozen))


@contextlib.contextmanager
def collecting_seldom() -> Iterator[None]:
    """For code that makes many objects and keeps them, which the garbage collector would go through again and again."""
    first, *others = gc.get_threshold()
    if not 0 < first < _SELDOM:  # it is off, or another block has seen to it
        yield
        return
    gc.set_threshold(_SELDOM, *others)
    modules = len(sys.modules)
    try:
        yield
    finally:
        # Modules last, so they go to the oldest generation unexamined. What a program has frozen must stay so.
        if len(sys.modules) > modules and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        gc.set_threshold(first, *others)
