"""Einsum of two inputs, as a product of stacks of matrices."""

import math
from typing import Any, NamedTuple

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.call import Call

from ..machine import lowers
from .launching import declines_dtype
from .matrices import multiply


class _Term(NamedTuple):
    array: Buffer
    letters: str

    def arranged(self, table: Table, sizes: dict[str, Any], *groups: str) -> Buffer:
        """The array with an axis for each group of letters. It is copied only if the strides do not allow a view."""
        own = dict(zip(self.letters, self.array.strides, strict=True))
        letters = "".join(groups)
        view = self.array.strided([sizes[letter] for letter in letters], [own[letter] for letter in letters])
        return table.reshape(view, tuple(math.prod(sizes[letter] for letter in group) for group in groups))


def _declines(call: Call) -> str | None:
    op: Any = call.op
    terms, output, _ = op.subscripts(call.inputs)
    everything = "".join(terms) + output
    if len(terms) != 2:
        return f"it multiplies two inputs, not {len(terms)}"
    if any(len(set(term)) < len(term) for term in terms) or any(everything.count(each) < 2 for each in everything):
        return "it takes no diagonal, and no sum over an axis of one input alone"
    if not set(terms[0]) & set(terms[1]) - set(output):
        return "there is no sum, so it is no matrix product"
    return declines_dtype(call)


@lowers("Einsum", _declines)
def _lower(table: Table, call: Call, *inputs: Buffer) -> list[Buffer]:
    op: Any = call.op
    terms, output, sizes = op.subscripts(call.inputs)
    left, right = (
        _Term(array.broadcast_to(tuple(sizes[letter] for letter in term)), term)
        for array, term in zip(inputs, terms, strict=True)
    )
    weights = inputs[1]
    if inputs[0].is_constant and not weights.is_constant:  # only the right factor is kept packed
        left, right, weights = right, left, inputs[0]
    stack = [letter for letter in output if letter in left.letters and letter in right.letters]
    rows, columns = ("".join(x for x in output if x not in other.letters) for other in (right, left))
    depth = "".join(letter for letter in left.letters if letter not in output)
    # The output is in C order if the product can write it so, and otherwise as the product makes it.
    order = output if rows in output and output.endswith(columns) and columns else "".join([*stack, rows, columns])
    Y = table.allocate(left.array.dtype, tuple(sizes[letter] for letter in output), list(map(output.index, order)))
    a, b = left.arranged(table, sizes, *stack, rows, depth), right.arranged(table, sizes, *stack, depth, columns)
    out = _Term(Y, output).arranged(table, sizes, *stack, rows, columns)
    assert out.storage is Y.storage
    multiply(table, a, b, out, weights)
    return [Y]
