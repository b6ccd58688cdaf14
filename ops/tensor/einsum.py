"""Sums of products in Einstein's notation."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from nd._core import traits
from nd._core.declaration import Example, Op, op
from nd.call import Call
from nd.errors import ArgumentError, ShapeError, UnsupportedError
from nd.shapes import Size, Spec, provably_differ, show_shape

from .gradients import products
from .rules import NUMBER, Outputs, broadcast

_TERM = r"[A-Za-z]*(\.\.\.[A-Za-z]*)?"
_EQUATION = re.compile(rf"{_TERM}(,{_TERM})*(->{_TERM})?")
_MOST_INPUTS = 16


class Subscripts(NamedTuple):
    """An equation with its ellipses expanded, so that every axis has a letter."""

    inputs: list[str]
    output: str
    sizes: dict[str, Size]


@op("Einsum")
class Einsum(traits.Differentiable, traits.Separable, Op):
    """The product of the inputs, summed over each letter that the output lacks: "btc,c->bt".

    A letter is an axis, "..." stands for all the others, and a size of 1 broadcasts. Without "->", the output has the
    "..." and then each letter that occurs once, in ASCII order. A call has at most 16 inputs and 52 different axes.
    """

    equation: str
    examples = (
        Example((2, 3, 4), (4,), equation="btc,c->bt"),
        Example((2, 1, 3, 4), (6, 4, 5), equation="...ij,...jk"),
        Example((2, 3, 3), equation="Bii->iB"),
    )

    def infer(self, *inputs: Spec) -> Outputs:
        _, output, sizes = self.subscripts(inputs)
        dtype = NUMBER.shared(**{f"inputs[{at}]": spec for at, spec in enumerate(inputs)})
        return {"output": Spec(dtype, [sizes[letter] for letter in output])}

    def subscripts(self, inputs: Sequence[Spec]) -> Subscripts:
        terms, output = self._terms()
        if len(terms) != len(inputs):
            raise ArgumentError(f"there are {len(inputs)} inputs, expected {len(terms)} for {self.equation!r}")
        hidden = [spec.ndim - len(term.replace("...", "")) for term, spec in zip(terms, inputs, strict=True)]
        spare = "".join(letter for letter in string.ascii_letters if letter not in self.equation)
        if max(hidden) > len(spare) or len(inputs) > _MOST_INPUTS:
            raise UnsupportedError(f"the call is past the limit of 52 different axes and {_MOST_INPUTS} inputs")
        terms = [term.replace("...", spare[: max(count, 0)][::-1]) for term, count in zip(terms, hidden, strict=True)]
        sizes = self._sizes(terms, inputs)
        if max(hidden) and "..." not in output:
            raise ArgumentError(f"equation is {self.equation!r}, expected '...' in its output too")
        return Subscripts(terms, output.replace("...", spare[: max(hidden)][::-1]), sizes)

    def _terms(self) -> tuple[list[str], str]:
        equation = self.equation.replace(" ", "")
        if not _EQUATION.fullmatch(equation):
            raise ArgumentError(f"equation is {self.equation!r}, expected letters in a form such as '...ij,jk->...ik'")
        left, arrow, output = equation.partition("->")
        counts, named = Counter(filter(str.isalpha, left)), output.replace("...", "")
        if len(counts.keys() & set(named)) != len(named):
            raise ArgumentError(f"equation is {self.equation!r}, expected an output of different letters of the inputs")
        return left.split(","), output if arrow else "..." + "".join(sorted(x for x in counts if counts[x] == 1))

    def _sizes(self, terms: list[str], inputs: Sequence[Spec]) -> dict[str, Size]:
        sizes: dict[str, Size] = {}
        for at, (term, spec) in enumerate(zip(terms, inputs, strict=True)):
            found = f"inputs[{at}] has shape {show_shape(spec.shape)}"
            own = dict(zip(term, spec.shape, strict=False))
            if len(term) != spec.ndim or any(map(provably_differ, map(own.__getitem__, term), spec.shape)):
                raise ShapeError(f"{found}, which does not fit its term of {self.equation!r}")
            for letter, size in own.items():
                try:
                    (sizes[letter],) = broadcast(earlier=(sizes.get(letter, 1),), this=(size,))
                except ShapeError:
                    expected = f"{sizes[letter]} or 1 on axis {term.index(letter)}"
                    raise ShapeError(f"{found}, expected {expected}, from an earlier input") from None
        return sizes

    def axis_labels(self, call: Call) -> traits.AxisLabels:
        specs: Any = call.inputs
        inputs, output, _ = self.subscripts(specs)
        return traits.AxisLabels([[x if term.count(x) == 1 else None for x in term] for term in inputs], [output])

    gradient = products.einsum
