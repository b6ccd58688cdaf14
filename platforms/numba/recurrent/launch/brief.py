"""`Plan.run_alone`, written out with the making of the outputs, for a call so brief that Python would be most of it.

def run(v0, v1, v2):
    v3 = empty(k0, k1)
    workspace = take(k2, None) or k2.new_spare()
    parameters = find_derived((k3, id(v1), id(v2))) or k2.parameters((v0, v1, v2))
    k4(k5, (v0[k6], None, v3), parameters, workspace, None, 0, k7, 0)
    spares[k2] = workspace
    return v3,
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nd._core.writing import function_from
from nd.constants import find_derived
from nd.kernels import Runner
from nd.ops.recurrent.views import View

from .plan import Plan
from .spares import spares


def write_out(plans: Sequence[Plan], inputs: int, outputs: Sequence[tuple[Any, Any]]) -> Runner:
    """For plans that keep their workspace and have no lengths. `outputs` has the shape and dtype of each."""
    namespace: dict[str, Any] = dict(empty=np.empty, find_derived=find_derived, spares=spares, take=spares.pop)

    def known(value: object) -> str:
        namespace[name := f"k{len(namespace)}"] = value
        return name

    def operand(view: View) -> str:
        steps = [f"[{known(by)}]" if kind == "index" else f".transpose({known(by)})" for kind, by in view.steps]
        return "".join([f"v{view.source}", *steps]) if view else "None"

    given = _listed("v{}", range(inputs))
    lines = [f"def run({given}):"]
    lines += [f"v{at} = empty({known(shape)}, {known(dtype)})" for at, (shape, dtype) in enumerate(outputs, inputs)]
    for plan in plans:
        own, kernel, job, steps = map(known, (plan, plan.kernel, plan.job, plan.steps))
        operands = _listed("{}", map(operand, plan.operand_views))
        entry = f"{known(plan.layout.key)}, {_listed('id(v{})', plan.layout.sources)}"
        lines += [
            f"workspace = take({own}, None) or {own}.new_spare()",
            f"parameters = find_derived(({entry})) or {own}.parameters(({given}))",
            f"{kernel}({job}, ({operands}), parameters, workspace, None, 0, {steps}, 0)",
            f"spares[{own}] = workspace",
        ]
    lines.append(f"return ({_listed('v{}', range(inputs, inputs + len(outputs)))})")
    return function_from("\n    ".join(lines), namespace)


def _listed(form: str, values: Iterable[object]) -> str:
    return "".join(f"{form.format(value)}, " for value in values)
