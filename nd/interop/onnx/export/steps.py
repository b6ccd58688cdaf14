"""Any Sweep as a Scan, whose body has the terms of the step that nd's own platforms run."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd._core.traits import Walk
from nd.graph.structure import Builder, Graph, Node, Value, constant, present
from nd.ops.cells.built_in import recurrence_of, variant_of
from nd.ops.cells.recurrence import Weights
from nd.ops.cells.step import LEAVES, Step, Term
from nd.ops.control import Scan
from nd.ops.recurrent.precision import LARGEST_CODE
from nd.ops.recurrent.recurrence import Sweep
from nd.ops.recurrent.views import View

from .elementwise import step
from .products import dynamic_product, product
from .views import Arrays, in_step_order


class SweepScan:
    """Writes one sweep. A term is a Value, or a float where the op's attributes settle it."""

    def __init__(self, arrays: Arrays, sweep: Sweep) -> None:
        self._arrays, self._outside, self._body = arrays, arrays.build, Builder(arrays.build.name)
        self._recurrence, self._x = recurrence_of(sweep, variant_of(sweep)), arrays.read(sweep.x)
        self._lengths = arrays.lengths(sweep, self._x) if sweep.lengths else None
        self._scanned: dict[Value, Value] = {}
        """The body's slice of each sequence."""

    def write(self) -> None:
        recurrence, apply, zero = self._recurrence, self._outside.apply, self._arrays.dtype.type(0)
        states = [Value(f"{self._body.name}/state") for _ in recurrence.firsts]
        values = self._terms(states)
        outputs = {
            view: values[at] for view, at in zip(recurrence.outputs, recurrence.step.outputs, strict=True) if view
        }
        following, rows = [values[at] for at in recurrence.step.states], list(outputs.values())
        if self._lengths:
            is_live = self._scanned[apply("SequenceMask", self._lengths, self._x)] = Value("live")
            following = [self._body.apply("Where", is_live, *pair) for pair in zip(following, states, strict=True)]
            rows = [self._body.apply("Where", is_live, row, zero) for row in rows]
        made = self._scan(states, [*following, *rows])
        for view, last in zip(recurrence.lasts, made, strict=False):
            if not recurrence.keeps_idle_state:
                last = apply("Where", apply("Unsqueeze", apply("Equal", self._lengths, 0), [1]), zero, last)
            self._write(view, last)
        for view, sequence in zip(outputs, made[len(states) :], strict=True):
            self._write(view, in_step_order(self._outside, sequence, recurrence.order, self._lengths))

    def _terms(self, states: Sequence[Value]) -> list[Any]:
        """The value of each term in the body. What no state reaches is computed before the loop, for all steps."""
        recurrence, terms = self._recurrence, self._recurrence.step.terms
        within = recurrence.step.descendants(recurrence.step.having("State"))
        sequences = [at for at in recurrence.step.having("Input") if self._is_sequence(terms[at].index)]
        timed, values = recurrence.step.descendants(sequences) - within, list[Any]()

        def in_body(at: int) -> Any:
            if at not in timed or not isinstance(values[at], Value):
                return values[at]
            whole = in_step_order(self._outside, values[at], recurrence.order, self._lengths)
            return self._scanned.setdefault(whole, Value(whole.name))

        sliced = functools.cache(in_body)
        for at, term in enumerate(terms):
            if term.op in LEAVES:
                values.append(states[term.index] if term.op == "State" else self._leaf(term))
            elif at in within:
                values.append(self._term(self._body, term, list(map(sliced, term.operands))))
            else:
                values.append(self._term(self._outside, term, [values[each] for each in term.operands]))
        return list(map(sliced, range(len(terms))))

    def _is_sequence(self, input: int) -> bool:
        view = self._recurrence.inputs[input]
        return bool(view) and view.shape[0] == self._recurrence.steps

    def _leaf(self, term: Term) -> Any:
        if term.op == "Input":
            view = self._recurrence.inputs[term.index]
            return self._read(view if self._is_sequence(term.index) else view[0]) if view else 0.0
        parts = self._recurrence.vectors[term.index] if term.op == "Vector" else [term.index]
        addends = [self._read(each) if isinstance(each, View) else float(each) for each in parts if each]
        return functools.reduce(functools.partial(self._sum, self._outside), addends, 0.0)

    def _term(self, build: Builder, term: Term, given: list[Any]) -> Any:
        def cast(value: Any) -> Value:
            return build.apply("Cast", value, to=self._arrays.dtype)

        match term.op, *given:
            case ("Spread", v) | ("Through", _, v):
                return v
            case "Where", float(condition), yes, no:
                return yes if condition else no
            case "Limit", v, float(bound):
                return v if math.isnan(bound) else build.apply("Clip", v, cast(-bound), cast(bound))
            case "Switch", float(code), *inputs:
                return self._branch(build, term.index[int(code)], inputs)
            case "Add", a, b:
                return self._sum(build, a, b)
            case "Fma", a, b, c:
                return self._sum(build, build.apply("Mul", cast(a), cast(b)), c)
            case "Expm1", v:
                return build.apply("Sub", build.apply("Exp", v), cast(1))
            case "RowSum" | "RowMax", v:
                return build.apply(term.op.replace("Row", "Reduce"), v, [-1])
            case "Product", a:
                return self._product(build, a, self._recurrence.matrices[term.index[0]], term.index[1])
        return step(build, term.op, list(map(cast, given)), cast)

    def _branch(self, build: Builder, branch: Step, inputs: Sequence[Any]) -> Any:
        values: list[Any] = []
        for term in branch.terms:
            if term.op in LEAVES:
                values.append(inputs[term.index] if term.op == "Input" else float(term.index))
            else:
                values.append(self._term(build, term, [values[each] for each in term.operands]))
        return values[branch.outputs[0]]

    def _sum(self, build: Builder, a: Any, b: Any) -> Any:
        if not (a and b) or not (isinstance(a, Value) or isinstance(b, Value)):
            return a + b if a and b else a or b
        return build.apply("Add", *(build.apply("Cast", each, to=self._arrays.dtype) for each in (a, b)))

    def _product(self, build: Builder, a: Any, matrix: Weights, gate: int) -> Value:
        read = self._arrays.read
        weights = read(matrix.gates[gate])
        if matrix.linear:
            return dynamic_product(build, a, weights, *map(read, matrix.linear[gate :: len(matrix.gates)]))
        if matrix.scales:
            weights = self._outside.apply("Div", weights, read(matrix.scales[gate]))
        return product(build, a, weights, matrix.precision)

    def _scan(self, states: Sequence[Value], results: Sequence[Value]) -> Sequence[Value]:
        """The last states, and the stacks of the other results."""
        recurrence, apply, nodes = self._recurrence, self._outside.apply, self._body.nodes
        rows, firsts = apply("Shape", self._x, start=1, end=2), []
        for view, at in zip(recurrence.firsts, recurrence.step.states, strict=True):
            shape = apply("Concat", rows, [recurrence.widths[recurrence.step.terms[at].width]], axis=0)
            firsts.append(self._read(view) if view else apply("ConstantOfShape", shape, dtype=self._arrays.dtype))
        read = dict.fromkeys([*(value for node in nodes for value in present(node.inputs)), *results])
        own = {*states, *self._scanned.values(), *(value for node in nodes for value in node.outputs)}
        scanned = {whole: part for whole, part in self._scanned.items() if part in read}
        outer, true = [v for v in read if v not in own and v.data is None], constant("true", np.array(True))
        body = Graph((Value("trip"), *states, *scanned.values(), *outer), nodes, (true, *results))
        op = Scan(
            states=len(states), scanned=(Walk(),) * len(scanned), stacked=(Walk(),) * (len(results) - len(states))
        )
        made = tuple(Value(each.name) for each in results)
        self._outside.nodes.append(
            Node(self._outside.name, op, (None, true, *firsts, *scanned, *outer), made, None, (body,))
        )
        return made

    def _read(self, view: View) -> Value:
        """The values that a View holds, or that its codes stand for."""
        value, coding, apply = self._arrays.read(view), self._recurrence.coding, self._outside.apply
        if coding and self._arrays.dtype_of(view) == np.uint8:
            return apply("Div", apply("Sub", value, np.float32(coding.shift)), np.float32(coding.scale))
        return value

    def _write(self, view: View, value: Value) -> None:
        coding, apply = self._recurrence.coding, self._outside.apply
        if view and coding and self._arrays.dtype_of(view) == np.uint8:
            codes = apply("Add", apply("Mul", value, np.float32(coding.scale)), np.float32(coding.shift))
            value = apply("Clip", apply("Round", codes), np.float32(0), np.float32(LARGEST_CODE))
        self._arrays.write(view, value)
