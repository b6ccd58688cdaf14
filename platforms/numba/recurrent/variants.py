"""Which steps of the built-in cells are compiled. Rare options share one, so that the kernels stay few."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nd.ops.cells.built_in import Option, Variant, written
from nd.ops.cells.derivation import backward_of
from nd.ops.recurrent.cells import Gru, Lstm, Rnn, Sru

from .program import Program, programs_for_training

_NONE = Option(0)
_PEEPING = Option.PEEPHOLES | Option.CLIPS
_UNIT = _PEEPING | Option.ACTIVATIONS | Option.OUTPUTS

_OPTIONS = {
    Lstm: [
        _NONE,
        Option.MASKS,
        _PEEPING,
        _PEEPING | Option.OUTPUTS,
        _PEEPING | Option.ACTIVATIONS | Option.COUPLED,
        _PEEPING | Option.NORMS,
        ~_NONE,
    ],
    Gru: [_NONE, Option.MASKS, Option.ACTIVATIONS, Option.MASKS | Option.ACTIVATIONS | Option.OUTPUTS],
    Rnn: [_NONE, Option.ACTIVATIONS, Option.MASKS | Option.ACTIVATIONS],
    Sru: [_NONE, Option.MASKS],
}
"""For each cell, from the quickest to the most general."""


def widened(variant: Variant, dtype: np.dtype[Any]) -> Variant:
    """The quickest variant that has all options of this one."""
    return variant._replace(options=next((o for o in _offered(variant, dtype) if variant.options in o), ~_NONE))


def built_in_programs(dtype: np.dtype[Any]) -> Iterator[Program]:
    """Every program that a built-in op can ask for."""
    for variant in _built_in_variants(dtype):
        step, fixed = written(variant).numbered.step, written(variant).fixed
        yield Program(step)
        yield from () if variant.rounds_h else programs_for_training(step, backward_of(step, fixed))


def _built_in_variants(dtype: np.dtype[Any]) -> Iterator[Variant]:
    for cell in _OPTIONS:
        every = (True,) * len(cell.gates)  # type: ignore[attr-defined]
        plain = Variant(cell, _NONE, every, (False,) * 3 if cell is Sru else every)
        others = {Gru: [plain._replace(reset_after=True)], Lstm: [plain._replace(projects=True)]}.get(cell, [])
        others += [plain._replace(Wx=(), Wr=(False,) * 4)] if cell is Lstm else []
        yield from (each._replace(options=o) for each in (plain, *others) for o in _offered(each, dtype))
        if cell is Lstm and dtype == np.float32:
            yield plain._replace(rounds_h=True)


def _offered(variant: Variant, dtype: np.dtype[Any]) -> list[Option]:
    listed = _OPTIONS[variant.cell]
    if variant.cell is Lstm and not variant.Wx:
        return [_UNIT]
    if dtype == np.float64:
        return [listed[0], listed[-1]]
    return [listed[at] for at in (0, 2, 5, 6)] if variant.projects else listed
