"""`check_op`: draw calls, check each, and shrink the first that fails."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Sequence

import attrs
import numpy as np

from nd._core import plugins
from nd._core.declaration import Op, has_rule, is_random
from nd._core.registry import registry
from nd.call import Call
from nd.errors import ArgumentError, Error, UnsupportedError, blaming
from nd.shapes import is_float

from . import checks, drawing
from .case import Case
from .comparing import Fault
from .gradients import check_gradients
from .sampler import Sampler, shrink

_DRAWS_PER_CALL = 60
_CALLS_PER_RULE = 25  # only one call in so many has a rule's gradient checked, as each takes new plans


@attrs.define
class Report:
    """How much `check_op` checked."""

    op: str
    valid: int = 0
    """Valid calls that ran."""
    refused: int = 0
    """Invalid calls, each refused."""
    ran: Counter[str] = attrs.Factory(Counter)
    """The calls that each platform ran."""
    differentiated: Counter[str] = attrs.Factory(Counter)
    """The calls whose gradients each platform gave."""
    slopes: int = 0
    """The gradients that finite differences confirmed."""


def check_op(name: str, *, platforms: Sequence[str] | None = None, calls: int = 40, seed: int = 0) -> Report:
    """Check an op and its kernels on `calls` valid calls drawn from its declaration, and on invalid ones.

    Inferred shapes equal real ones; each platform that accepts a call agrees with generic; inputs are untouched and
    their strides do not matter; positional arguments round-trip; invalid calls are refused; and gradients match finite
    differences. `platforms` limits the check to those named, and then each must accept some of the calls.

    Raises AssertionError with the smallest failing call, or if too few valid calls can be found.
    """
    declared = registry[name]
    with blaming("check_op"):
        if isinstance(platforms, str) or (platforms is not None and not platforms):
            raise ArgumentError(f"platforms is {platforms!r}, expected a list of one or more names")
        for platform in platforms or ():
            plugins.require_platform(platform, "an entry of platforms")
        if not isinstance(calls, int) or calls < 1:
            raise ArgumentError(f"calls is {calls!r}, expected a whole number of at least 1")
    with np.errstate(all="ignore"):
        return _Checker(declared, platforms).check(calls, random.Random(f"{name} {seed}"))


def _has_rule_for(case: Case, call: Call) -> bool:
    """Whether the call has floats to differentiate, and a rule or a definition that does not refuse it."""
    sides = call.inputs, call.outputs.values()
    if not has_rule(type(call.op)):
        return False
    if not all(any(spec and is_float(spec.dtype) and spec.size for spec in side) for side in sides):
        return False
    with checks.no_exception("vjp"):
        try:
            case.vjp(None)
        except UnsupportedError:
            return False
    return True


class _Checker:
    """The state of one run of `check_op`."""

    def __init__(self, declared: type[Op], named: Sequence[str] | None) -> None:
        self.declared, self.named = declared, named
        self.platforms = list(dict.fromkeys(["generic", *(named or plugins.platform_names())]))
        self.report = Report(declared.name)
        self.last_refusal = ""
        self.measurable = 0  # differentiated calls to which finite differences apply
        self.rules_to_check = 0  # calls still to be differentiated by the op's rule or definition
        self.case = Case(declared.name, (), {})  # the call being checked

    def check(self, calls: int, source: random.Random) -> Report:
        for number, example in enumerate(self.declared.examples):
            sampler = Sampler({}, source)
            case = drawing.as_written(sampler, self.declared, example)
            try:
                if (call := self._validate(case)) is None:
                    raise Fault(f"examples[{number}] is refused", self.last_refusal)
                self._check_valid(sampler, case, call)
            except Fault as fault:
                raise AssertionError(f"{case.name}: {fault}\n{case}") from fault.__cause__
        found: dict[str, dict[str, int]] = {}
        self.rules_to_check = -(-calls // _CALLS_PER_RULE)
        for _ in range(calls * _DRAWS_PER_CALL):
            sampler = Sampler(self._starting_choices(list(found.values()), source), source)
            try:
                if case_that_ran := self._attempt(sampler):
                    found[case_that_ran.outline()] = sampler.made
            except Fault as first:
                last, case = self._smallest(sampler, first)
                raise AssertionError(f"{case.name}: {last}\nThe smallest failing call is {case}") from last.__cause__
            enough = self.report.valid >= calls and len(found) >= calls / 2
            if (enough and not self._underused(calls)) or self.report.valid >= 8 * calls:
                break
        self._require_enough(len(found), calls)
        return self.report

    def _starting_choices(self, finds: Sequence[dict[str, int]], source: random.Random) -> dict[str, int]:
        """The choices to start a draw from. Where valid calls are rare, half the draws vary an earlier valid one."""
        if not finds or self.report.refused < 8 * self.report.valid or source.random() < 0.5:
            return {}
        return {name: choice for name, choice in source.choice(finds).items() if source.random() < 0.7}

    def _attempt(self, sampler: Sampler) -> Case | None:
        """Check one drawn call and a mutated copy. Returns the call if it ran and its outputs are not all empty."""
        self.case = case = drawing.draw(sampler, self.declared)
        if (call := self._validate(case)) is None or not self._check_valid(sampler, case, call):
            return None
        self.report.valid += 1
        self.case = mutated = drawing.mutate(sampler, self.declared, case)
        if mutated_call := self._validate(mutated):
            self._check_valid(sampler, mutated, mutated_call)
        return case if any(spec.size != 0 for spec in call.outputs.values()) else None

    def _validate(self, case: Case) -> Call | None:
        """The call if it is valid. If not, every platform must refuse it."""
        with checks.no_exception("the declaration"):
            try:
                call = case.validate()
            except Error as error:
                self.last_refusal = str(error)
            else:
                if case.flaw:
                    raise Fault("an invalid call is accepted", case.flaw)
                return call
        checks.check_refusal(case, self.platforms)
        self.report.refused += 1
        return None

    def _check_valid(self, sampler: Sampler, case: Case, call: Call) -> bool:
        """Run every check on a valid call. Returns whether a platform under test accepted it."""
        with checks.no_exception("asking the platforms"):
            runners, differentiators = (
                case.accepting_platforms("kernel", self.platforms),
                case.accepting_platforms("gradient", self.platforms),
            )
        if not set(runners).intersection(self.named or self.platforms):
            self.last_refusal = f"no platform under test accepts {case.outline()}"
            return False
        checks.check_symbolic(case, call)
        checks.check_round_trip(case, call)
        checks.check_platforms(sampler, case, call, runners)
        self.report.ran.update(runners)
        if is_by_rule := not differentiators and self.rules_to_check > 0 and _has_rule_for(case, call):
            differentiators, self.rules_to_check = runners, self.rules_to_check - 1
        if differentiators:
            with checks.no_exception("vjp"):
                self.report.slopes += check_gradients(sampler, case, call, differentiators)
            self.report.differentiated.update(differentiators)
            self.measurable += not is_random(call.op) and not is_by_rule
        return True

    def _underused(self, calls: int) -> list[str]:
        """The named platforms that have accepted too few calls."""
        return [platform for platform in self.named or () if self.report.ran[platform] < calls / 4]

    def _require_enough(self, different: int, calls: int) -> None:
        name, report = self.declared.name, self.report
        if underused := self._underused(calls):
            counted = f"{underused[0]} accepted only {report.ran[underused[0]]} calls"
            raise AssertionError(f"{name}: {counted}, too few to check it. The last refusal was:\n{self.last_refusal}")
        if report.valid < calls / 2 or different < min(calls / 4, 4):
            raise AssertionError(
                f"{name}: only {different} different valid calls were found, too few to check it. Give the declaration "
                f"`examples = [nd.Example(...)]`. The last refusal was:\n{self.last_refusal}"
            )
        if self.measurable and report.differentiated.total() >= 8 and not report.slopes:
            raise AssertionError(f"{name}: finite differences could confirm none of its gradients")

    def _smallest(self, sampler: Sampler, fault: Fault) -> tuple[Fault, Case]:
        """Shrink a failing call. Returns the smallest that fails the same check, and its Fault."""
        smallest = (fault, self.case)

        def still_fails(simpler: Sampler) -> bool:
            nonlocal smallest
            try:
                self._attempt(simpler)
            except Fault as again:
                if again.check == fault.check:
                    smallest = (again, self.case)
                    return True
            return False

        shrink(sampler.made, still_fails)
        return smallest
