"""Declaring an op: a frozen value whose fields are its attributes, with one method that gives its shapes."""

from __future__ import annotations

import functools
import importlib
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar, dataclass_transform

import attrs

from nd.attributes import alternatives, choices, fixed_length, item_type, plain, with_converters
from nd.errors import ArgumentError, Error, UnknownOpError, suggest
from nd.positional import Arg, Convention, Has
from nd.shapes import Pattern, Spec, symbol

from .registry import built_in_first, is_built_in, registry
from .startup import OnFirstUse
from .traits import Differentiable

Declared = TypeVar("Declared")
Function = TypeVar("Function", bound=Callable[..., Any])
Signature: TypeAlias = tuple[dict[str, Pattern], dict[str, Pattern]]
Ranks: TypeAlias = Mapping[str, int]

_CALL_KEYWORDS = {"iargs", "targs", "bargs", "outputs", "platform", "out"}


def once_per_op(function: Function) -> Function:
    """Cache a function of an op's class. It is `functools.cache`, typed so that mypy takes the class as hashable."""
    return typing.cast(Function, functools.cache(function))


class Input(NamedTuple):
    """One input of an op, as its declaration names it."""

    name: str
    optional: bool
    variadic: bool = False


class Example:
    """A valid call, from which `check_op` draws others: `Example((2, 3), [3, -1], allowzero=True)`.

    An input is a tuple, the shape of random floats; a Spec, for random values of that dtype; a list or an array, for
    exactly those values; or None. The keywords are attributes.
    """

    def __init__(self, *inputs: object, **attributes: object) -> None:
        self.inputs, self.attributes = inputs, attributes


class Op:
    """The base of every op. `@nd.op` adds it to a class that lacks it.

    An op defines one of two methods:

    - `signature(self, T, B, ...)` gets a symbol for each parameter, and returns two dicts of patterns: the inputs and
      the outputs. It lists every input under all attributes. A parameter called `given` gets the rank of each input
      that is present, by name.
    - `infer(self, x, y=None, *more)` gets a Spec for each input, and returns a dict of Specs, or a list if the number
      of outputs varies. It raises an `nd.Error` to refuse a call.

    It needs no kernel and no gradient if it also has `define(self, x, y, ...)`, which gets a traced value or None for
    each input, and returns the outputs: one value, a sequence or a dict.
    """

    name: ClassVar[str]

    convention: ClassVar[Convention] = Convention(ignores_surplus=False)
    """How libnd4j's iArgs, tArgs, bArgs and dArgs map onto the attributes and the inputs."""

    shape_giving: ClassVar[tuple[str, ...]] = ()
    """Inputs whose values decide shapes. `infer` finds these in `Spec.values`, unless the call is symbolic."""

    opt_in: ClassVar[tuple[str, ...]] = ()
    """Outputs of `infer` that are made only when `outputs=` names them."""

    examples: ClassVar[Sequence[Example]] = ()
    """Valid calls for `check_op` to start from, where drawing blindly would seldom find one."""

    random: ClassVar[bool]
    """Set to True if the op draws random numbers, so that a graph runs it on every call. Ask through `is_random`."""

    _numbers_follow_floats: ClassVar[bool] = False
    """Whether a Python number takes the dtype of a float array beside it even though the op would accept its own."""

    def allowed_error(self, output: Spec) -> float:
        """The absolute error in an output that `check_op` allows between platforms, on top of the dtype's rounding."""
        return 0.0

    def check_specs(self, inputs: Mapping[str, Spec]) -> None:
        """Raise an `nd.Error` if the inputs that are present fit the signature, but break a rule it cannot state."""

    @property
    def checks_values(self) -> bool:
        """Whether `check_values` has anything to check under these attributes."""
        return type(self).check_values is not Op.check_values

    def check_values(self, *inputs: Any) -> None:
        """Raise an `nd.Error` if the arrays hold values that no kernel may see. Runs on every call."""

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{name}={value!r}' for name, value in changed_attributes(self).items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        # By name, since a class made from a table or inside a function cannot be imported.
        return _restore, (type(self).__module__, self.name, changed_attributes(self))

    @classmethod
    def _build(cls, values: Mapping[str, object]) -> Self:
        fields = attribute_fields(cls)
        if unknown := [name for name in values if name not in fields]:
            known = [*fields, *input_names(cls)]
            hint = suggest(unknown[0], known) or f"; it takes {', '.join(known)}"
            raise ArgumentError(f"there is no attribute or input named {unknown[0]!r}{hint}")
        if missing := [name for name, field in fields.items() if field.default is attrs.NOTHING and name not in values]:
            raise ArgumentError(f"the attribute {missing[0]} is missing, and has no default")
        try:
            return cls(**values)
        except Error:
            raise
        except (ValueError, TypeError) as error:  # attrs' validators put their message first
            raise ArgumentError(str(error.args[0] if error.args else error)) from None


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(attrs.field,))
def attributes(cls: type[Declared]) -> type[Declared]:
    """Make the annotated fields of a class into attributes. For bases that several ops share."""
    if is_built_in(cls):  # a user is told of a mistake at once
        OnFirstUse(cls, _with_attributes)
    else:
        _with_attributes(cls)
    return cls


def _with_attributes(cls: type[Any]) -> None:
    init: Any = is_built_in(cls) or None  # None leaves a user's own __init__ in place
    attrs.frozen(cls, slots=False, init=init, kw_only=True, repr=False, field_transformer=with_converters)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(attrs.field,))
def op(name: str) -> Callable[[type[Declared]], type[Declared]]:
    """Declare the decorated class as the op `name`, and register it. See `nd.Op` for what the class defines.

    It shadows a built-in op of that name, and replaces an earlier one of the user's, whose kernels it does not inherit.
    """
    if not isinstance(name, str) or not name.isidentifier():
        raise ArgumentError(f"op: name is {name!r}, expected an identifier, as in @nd.op('myOp')")

    def register(cls: type[Any]) -> type[Any]:
        if not issubclass(cls, Op):
            identity = {key: getattr(cls, key) for key in ("__doc__", "__module__", "__qualname__")}
            cls = type(cls.__name__, (attributes(cls), Op), identity)
        cls.name = name
        cls = attributes(cls)
        if hasattr(cls, "signature") == hasattr(cls, "infer"):
            raise ArgumentError(f"{name}: an op defines either signature or infer, and not both")
        if not is_built_in(cls):  # which the tests check, so that no import pays for it
            if taken := _CALL_KEYWORDS.union(["name"]).intersection(attribute_fields(cls)):
                raise ArgumentError(f"{name}: an attribute cannot be called {min(taken)}, which every call uses")
            check_convention(cls)
        registry._add(cls)
        return cls

    return register


def check_convention(declared: type[Op]) -> None:
    """Refuse a convention that names what the op lacks, or has a position after one that takes the rest."""
    convention: object = declared.convention
    if not isinstance(convention, Convention):
        return
    if unknown := [name for name in convention.keyword_inputs if name not in input_names(declared)]:
        expected = f"expected one of {', '.join(input_names(declared))}"
        raise ArgumentError(f"{declared.name}: the convention's keyword_inputs has {unknown[0]!r}, {expected}")
    for label, slots in convention.lists().items():
        is_open = True
        for slot in slots:
            takes_rest = isinstance(slot, Arg) and slot.takes_rest
            if not is_open and not takes_rest:
                raise ArgumentError(f"{declared.name}: {label} goes on after a name with *, which takes the rest")
            is_open = not takes_rest
            known = [*input_names(declared), *(attribute_fields(declared) if isinstance(slot, Arg) else ())]
            for name in slot.names if isinstance(slot, Arg) else [slot.input] if isinstance(slot, Has) else ():
                if name not in known:
                    expected = f"expected one of {', '.join(known)}{suggest(name, known)}"
                    raise ArgumentError(f"{declared.name}: the convention's {label} has {name!r}, {expected}")


def declare(name: str, base: type[Op], doc: str, **members: object) -> None:
    """Declare a built-in op from one row of a table, as a subclass of `base` with these class attributes.

    It reuses the methods of `base`, since attrs is slow to generate them for each op. A `gradient` brings its trait.
    """
    if "__attrs_attrs__" not in vars(base):
        attributes(base)
    bases = (Differentiable, base) if "gradient" in members and not issubclass(base, Differentiable) else (base,)
    registry._add(type(name, bases, {"name": name, "__doc__": doc, "__module__": base.__module__, **members}))


def synonyms(*names: str) -> Callable[[type[Declared]], type[Declared]]:
    """Give a built-in op further names. Each is an op of its own, so that a user's op shadows only its own name."""

    def register(cls: type[Any]) -> type[Any]:
        for name in names:
            declare(name, cls, f"Another name for {cls.name}.", _synonym_of=cls)
        return cls

    return register


def documentation(declared: type[Op]) -> str:
    """The docstring of an op, or of the nearest base that has one, short of `Op` itself."""
    texts = (base.__doc__ for base in declared.__mro__ if base not in Op.__mro__)
    return inspect.cleandoc(next(filter(None, texts), ""))


@once_per_op
def is_defined(declared: type[Op]) -> bool:
    """Whether the op says in other ops what it computes."""
    return callable(getattr(declared, "define", None)) and "define" not in attribute_fields(declared)


def has_rule(declared: type[Op]) -> bool:
    """Whether the op's gradient follows from its declaration."""
    return issubclass(declared, Differentiable) or is_defined(declared)


def is_random(op: Op) -> bool:
    """Whether the op says that it draws random numbers. An attribute or a method called `random` says nothing."""
    return getattr(op, "random", False) is True and "random" not in attribute_fields(type(op))


def attribute_fields(declared: type[Op]) -> dict[str, attrs.Attribute[Any]]:
    return attrs.fields_dict(declared)  # type: ignore[arg-type]


def changed_attributes(op: Op) -> dict[str, object]:
    """The attributes that differ from their defaults, as a user writes them."""
    fields = attribute_fields(type(op))
    return {name: plain(value) for name, field in fields.items() if (value := getattr(op, name)) != field.default}


def patterns(op: Op, given: Ranks) -> Signature:
    """The input and output patterns of an op that has a `signature`, for inputs of these ranks."""
    return _patterns(op, tuple(given.items()))


@functools.lru_cache(maxsize=512)
def _patterns(op: Any, given: tuple[tuple[str, int], ...]) -> Signature:
    names = inspect.signature(op.signature).parameters
    signature: Signature = op.signature(**{name: dict(given) if name == "given" else symbol(name) for name in names})
    for name, pattern in (signature[0] | signature[1]).items():
        if not isinstance(pattern, Pattern):
            raise ArgumentError(f"the signature gives {name} as {pattern!r}, expected a pattern such as nd.Float[B, H]")
    return signature


@once_per_op
def inputs_of(declared: type[Op]) -> tuple[Input, ...]:
    """An op's inputs, in order. Only the last can be variadic."""
    if infer := getattr(declared, "infer", None):
        _, *parameters = inspect.signature(infer).parameters.values()
        return tuple(Input(p.name, p.default is None, p.kind is p.VAR_POSITIONAL) for p in parameters)
    inputs, _ = patterns(typical(declared), {})
    return tuple(Input(name, pattern.optional) for name, pattern in inputs.items())


@once_per_op
def input_names(declared: type[Op]) -> tuple[str, ...]:
    """The inputs that can be given by name."""
    return tuple(entry.name for entry in inputs_of(declared) if not entry.variadic)


@once_per_op
def shape_giving(declared: type[Op]) -> frozenset[int]:
    """The positions of the inputs whose values decide shapes."""
    return frozenset(map(input_names(declared).index, declared.shape_giving))


def label_inputs(declared: type[Op], count: int) -> tuple[str, ...]:
    """A name for each of `count` inputs. Those of a variadic input are `inputs[0]`, `inputs[1]` and so on."""
    named = input_names(declared)
    return named + tuple(f"{inputs_of(declared)[-1].name}[{index}]" for index in range(count - len(named)))


def typical(declared: type[Op]) -> Op:
    """The op with its default attributes, and a stand-in for each that has none."""
    required = {name: f.type for name, f in attribute_fields(declared).items() if f.default is attrs.NOTHING}
    return declared._build({name: _stand_in(annotation) for name, annotation in required.items()})


def _restore(module: str, name: str, values: Mapping[str, object]) -> Op:
    """Unpickle an op. `module` tells nd's own from a user's of the same name."""
    if module.startswith("nd."):
        return built_in_first[name]._build(values)
    if name not in registry or is_built_in(registry[name]):
        importlib.import_module(module)
    if is_built_in(declared := registry[name]):  # which may well mean something else
        raise UnknownOpError(f"the pickled op {name!r} is that of {module}, which has not declared it in this process")
    return declared._build(values)


def _stand_in(annotation: Any) -> object:
    """Some valid value of this annotation."""
    member = alternatives(annotation)[0]
    kind = typing.get_origin(member) or member
    if kind is tuple:
        return tuple(_stand_in(item_type(member, at)) for at in range(fixed_length(member) or 1))
    return next(iter(choices(member)), "" if kind is str else 1 if kind in (bool, int, float, Any) else "float32")
