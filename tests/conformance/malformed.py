"""Send seeded malformed calls to every op. Run as a child process: it caps its own memory and time."""

import collections
import faulthandler
import json
import random
import resource
import sys

import attrs
import numpy as np
from numpy.lib.stride_tricks import as_strided

import nd
from nd._core.binding import BY_NAME, bind
from nd._core.declaration import attribute_fields
from nd._core.operands import unwrap
from nd.positional import LISTS
from nd.shapes import is_float
from nd.testing import checks, drawing
from nd.testing.comparing import Expectation
from nd.testing.sampler import Sampler

JUNK = [None, "", "junk", b"x", -1, 0, 2**31, -(2**31), 2**63, 10**30, 1e300, 0.5, float("nan"), float("inf"), 1j]
JUNK += [[], [[1], [2, 3]], [None], [-1] * 3, [2**62] * 2, [2**31], [1] * 70, {}, {1}, object(), range(10**12), ...]
ODD_DTYPES = ["bool", "int8", "uint64", "float16", "longdouble", "complex64", "object", "U1", "M8[s]", "V4"]
EXTREMES = [-(2**63), -(2**31) - 1, -100, -1, 100, 2**31, 2**40, 2**63 - 1]


def spoil_input(rng, array):
    match rng.randrange(6):
        case 0:
            return rng.choice(JUNK)
        case 1:
            return np.zeros(array.shape, rng.choice(ODD_DTYPES))
        case 2:  # past 2^31 elements, in no memory
            shape = [*array.shape] or [1]
            shape[rng.randrange(len(shape))] = rng.choice([2**32 + 1, 2**40])
            return np.broadcast_to(np.zeros((), array.dtype), shape)
        case 3:
            return np.zeros([rng.randrange(4) for _ in range(rng.randrange(6))], array.dtype)
    spoilt = array.copy()
    if array.size:
        extreme = rng.choice(EXTREMES if array.dtype.kind in "iub" else [np.nan, np.inf, -np.inf])
        spoilt.flat[rng.randrange(array.size)] = np.asarray(extreme).astype(array.dtype)
    return spoilt


def spoil_out(rng, inputs, outputs):
    out = [np.ones_like(array) for array in outputs]
    at = rng.randrange(len(out))
    alike = [a for a in (*inputs, *out) if a is not None and (a.shape, a.dtype) == (out[at].shape, out[at].dtype)]
    read_only = np.broadcast_to(out[at], out[at].shape)
    folded = as_strided(out[at], strides=[0] * out[at].ndim)
    wrong = [read_only, folded, out[at][None], out[at].astype("complex64"), rng.choice(JUNK)]
    out[at] = rng.choice([alike[0], alike[0][::-1] if alike[0].ndim else alike[0], rng.choice(alike), *wrong])
    return out if rng.random() < 0.9 else out[1:]


def spoil(rng, case, outputs):
    """The inputs and keywords of a call with one thing wrong."""
    inputs = [None if array is None else array.copy() for array in case.inputs]
    keywords = {**case.attributes, "outputs": case.outputs}
    fields = list(attribute_fields(nd.registry[case.name]))
    match rng.choice(["input"] * 5 + ["attribute"] * 3 + ["out", "out", "option", "count"]):
        case "input" if case.present:
            at = rng.choice(case.present)
            inputs[at] = spoil_input(rng, inputs[at])
        case "attribute" if fields:
            name, old = (name := rng.choice(fields)), keywords.get(name)
            extreme = rng.choice(EXTREMES)
            near = (*old[:-1], extreme) if isinstance(old, tuple) else extreme
            keywords[name] = rng.choice([near, rng.choice(JUNK)])
        case "option":
            keywords[rng.choice([*LISTS, "outputs", "platform", "out", "nonsense"])] = rng.choice(JUNK)
        case "count":
            inputs = rng.choice([inputs[1:], inputs * 2, inputs[::-1], []])
        case _:
            keywords["out"] = spoil_out(rng, inputs, outputs)
    return inputs, keywords


def judge(case, inputs, keywords):
    """A refusal writes nothing. A result is what generic gives for clean copies, in the inferred shapes."""
    out = keywords.get("out")
    arrays = [a for a in (*inputs, *(out if isinstance(out, list) else ())) if isinstance(a, np.ndarray)]
    before = [(array, array.tobytes()) for array in arrays if array.size < 10**6]
    clean, held = (
        [a.copy() if isinstance(a, np.ndarray) and a.size < 10**6 else a for a in each]
        for each in (inputs, out if isinstance(out, list) else ())
    )
    try:
        made = nd.execute(case.name, inputs, **keywords)
    except nd.Error as error:
        assert str(error).startswith(case.name), f"the message does not name the op: {error}"
        assert all(array.tobytes() == content for array, content in before), "a refused call wrote to an array"
        return "refused"
    if sum(array.size for array in made) < 10**6:
        rest = {name: value for name, value in keywords.items() if name not in ("out", "platform", "outputs")}
        binding, clean = bind(case.name, clean, BY_NAME, None, dict(case.attributes))
        binding.accumulate(clean, held)
        unwrap(binding, clean)  # which gives a Python number the dtype of the arrays beside it
        while clean and clean[-1] is None:  # a positional call has no place for an input that is a keyword only
            clean.pop()
        plain = attrs.evolve(case, inputs=clean, attributes=rest, outputs=keywords["outputs"])
        if all(array is None or array.size < 10**6 for array in clean):
            op = nd.registry[case.name]._build(case.attributes)
            expected, found = Expectation(plain, run_generic, op), made._asdict()
            if any(array is not None and is_float(array.dtype) and not np.isfinite(array).all() for array in clean):
                found = {name: but_for_nan(found[name], array) for name, array in expected.results.items()}
            expected.require(found, "the result is wrong")
    return "ran"


def but_for_nan(found, expected):
    """Generic skips an absent term, where others multiply by zeros and so spread a NaN further. None may hide one."""
    return np.where(np.isnan(found), expected, found)


def run_generic(case):
    made = case.execute("generic")
    for spec, array in zip(case.infer(), made, strict=True):
        assert spec.dtype == array.dtype and not checks._conflict(spec.shape, array.shape), "inference is wrong"
    return made._asdict()


def valid_call(rng, declared):
    while True:
        case = drawing.draw(Sampler({}, rng), declared)
        try:
            return case, case.execute(None)
        except nd.Error:
            continue


def main(total, names):
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    np.seterr(all="ignore")
    names, counts, faults = names or list(nd.registry), collections.Counter(), []
    for name in names:
        rng = random.Random(name)
        for number in range(-(-total // len(nd.registry))):
            faulthandler.dump_traceback_later(120, exit=True)  # long enough for a first compile
            if number % 8 == 0:
                case, outputs = valid_call(rng, nd.registry[name])
            inputs, keywords = spoil(rng, case, outputs)
            try:
                counts[judge(case, inputs, keywords)] += 1
            except Exception as error:
                shown = [nd.call.spec_of(a) if isinstance(a, np.ndarray) else a for a in inputs]
                faults.append(f"{name} {shown} {keywords | {'out': 'out' in keywords}}: {error!r}")
    print(json.dumps({**counts, "faults": faults}, indent=0))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
