"""The gradients of matrix products and of Einsum."""

import string
from typing import Any

from ..terms import F, Term, Terms, identity, moved


def _transposed(stack: Term) -> Term:
    return moved(stack, [stack.ndim - 1], stack.ndim - 2)


def _summed_outer(a: Term, b: Term) -> Term:
    """The sum of the outer products of the rows of a and b, over all their leading axes, as one product."""
    a, b = (each if each.ndim == 2 else F.Flatten(each, axis=-1) for each in (a, b))
    return F.MatMul(_transposed(a), b)


def matmul(op: Any, g: Term, y: Term, A: Term, B: Term) -> Terms:
    if B.ndim == 1:
        dA, dB = matmul(op, F.Unsqueeze(g, [-1]), y, A, F.Unsqueeze(B, [-1]))
        return dA, F.Squeeze(dB, [-1])
    if B.ndim == 2:
        return F.MatMul(g, _transposed(B)), _summed_outer(A, g)
    if A.ndim == 1:  # its axis for the one row is summed away with those of the stack
        A, g = F.Unsqueeze(A, [0]), F.Unsqueeze(g, [-2])
    return F.MatMul(g, _transposed(B)), F.MatMul(_transposed(A), g)


def gemm(op: Any, g: Term, y: Term, A: Term, B: Term, C: Term = None) -> Terms:
    scaled, is_flipped = g if op.alpha == 1 else g * op.alpha, op.trans_a and A.ndim > 1
    dA = F.MatMul(scaled, B if op.trans_b else _transposed(B))
    a = _transposed(A) if is_flipped else A
    dB = _summed_outer(scaled, a) if op.trans_b else _summed_outer(a, scaled)
    return _transposed(dA) if is_flipped else dA, dB, g if op.beta == 1 else g * op.beta


def einsum(op: Any, g: Term, y: Term, *inputs: Term) -> Terms:
    terms, output, sizes = op.subscripts([each.spec for each in inputs])
    found = []
    for at, (term, x) in enumerate(zip(terms, inputs, strict=True)):
        factors = [(output, g), *((terms[other], each) for other, each in enumerate(inputs) if other != at)]
        spare, letters = (letter for letter in string.ascii_letters if letter not in sizes), ""
        for letter, size in zip(term, x.shape, strict=True):
            if letter in letters:  # a diagonal: an identity matrix ties a new letter to the old
                factors.append((letter + (letter := next(spare)), identity(size, g.dtype)))
            letters += letter
        written, arrays = zip(*factors, strict=True)
        known = [letter for letter in letters if letter in "".join(written)]
        dx = F.Einsum(*arrays, equation=f"{','.join(written)}->{''.join(known)}")
        if lacking := [axis for axis, letter in enumerate(letters) if letter not in known]:
            dx = F.Unsqueeze(dx, lacking)
        # Where the others broadcast along a letter that is summed, the product has only one entry for it.
        found.append(dx if dx.shape == x.shape else F.Expand(dx, [*x.shape]))
    return tuple(found)
