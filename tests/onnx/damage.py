"""Load and run damaged copies of small models. `python -m tests.onnx.damage FOLDER FIRST LAST` tries those seeds."""

import collections
import faulthandler
import json
import random
import resource
import signal
import sys
from pathlib import Path
from traceback import walk_stack

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.helper import make_node as node

import nd
from nd.interop.onnx.control import CONTROL
from nd.ops.control import Loop

MEMORY = 3 * 2**30
SECONDS_EACH = 60  # the first may have to compile
SECONDS_TO_LOOP = 0.5  # of CPU time, after which a loop counts as endless
ODD_NUMBERS = [0, 1, 2, 3, 7, -1, -2, -5, 64, 1000, 2**31 - 1, 2**31, 2**40, 2**63 - 1, -(2**63)]


def build(nodes, inputs, outputs, **weights):
    declared = [helper.make_tensor_value_info(name, code, shape) for name, (code, shape) in inputs.items()]
    stored = [numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()]
    return helper.make_graph(nodes, "g", declared, [onnx.ValueInfoProto(name=name) for name in outputs], stored)


def originals():
    """Each model, with inputs that suit it."""
    generator = np.random.default_rng(0)

    def floats(*shape):
        return generator.standard_normal(shape, np.float32)

    FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
    tagger = build(
        [
            node("Gather", ["table", "tokens"], ["a"]),
            node("Cast", ["lengths"], ["n"], to=onnx.TensorProto.INT32),
            node("LSTM", ["a", "W", "R", "B", "n"], ["b", "h"], hidden_size=1, direction="bidirectional", clip=3.0),
            node("Transpose", ["b"], ["c"], perm=[0, 2, 1, 3]),
            node("Reshape", ["c", "shape"], ["d"]),
            node("GRU", ["d", "V", "U"], ["e"], activations=["HardSigmoid", "Tanh"], activation_alpha=[0.3]),
            node("Softmax", ["e"], ["y"], axis=0),
        ],
        dict(tokens=(INT64, ["T", "B"]), lengths=(INT64, ["B"])),
        ["y", "h"],
        **dict(table=floats(3, 2), W=floats(2, 4, 2), R=floats(2, 4, 1), B=floats(2, 8), shape=[0, 0, -1]),
        **dict(V=floats(1, 3, 2), U=floats(1, 3, 1)),
    )
    picture = build(
        [
            node("Pad", ["x", "pads"], ["a"], mode="reflect"),
            node("Conv", ["a", "W", "b"], ["c"], strides=[1, 2], pads=[1, 0, 1, 0], dilations=[1, 1], group=1),
            node("MaxPool", ["c"], ["d"], kernel_shape=[2, 2], strides=[2, 1]),
            node("Slice", ["d", "one", "far", "one"], ["e"]),
            node("Flatten", ["e"], ["f"], axis=2),
            node("TopK", ["f", "one"], ["g", "where"]),
            node("Gemm", ["g", "b2"], ["y"], transB=1, alpha=0.5),
        ],
        dict(x=(FLOAT, ["B", 1, 4, "W"])),
        ["y", "where"],
        **dict(pads=[0, 0, 1, 1] * 2, W=floats(2, 1, 2, 2), b=floats(2), one=[1], far=[9], b2=floats(2, 1)),
    )
    filled = [node("ConstantOfShape", ["s"], ["t"], value=numpy_helper.from_array(np.float32([2])))]
    tiled = [node("Tile", ["x", "twice"], ["u"]), node("Split", ["u"], ["v", "w"], axis=1)]
    branching = build(
        [
            node("Shape", ["x"], ["s"]),
            node("Constant", [], ["k"], value_int=8),
            node("Equal", ["rate", "k"], ["is"]),
            node("If", ["is"], ["a"], then_branch=build(filled, {}, ["t"]), else_branch=build(tiled, {}, ["w"])),
            node("Range", ["zero", "k", "rate"], ["r"]),
            node("Expand", ["a", "s"], ["b"]),
            node("ReduceMean", ["b"], ["y"], axes=[1]),
        ],
        dict(x=(FLOAT, [None, 3]), rate=(INT64, [])),
        ["y", "r"],
        **dict(twice=[1, 2], zero=0),
    )
    steps = [
        node("SequenceAt", ["rows", "i"], ["row"]),
        node("Add", ["sum", "row"], ["next"]),
        node("SequenceInsert", ["list", "next"], ["longer"]),
        node("Add", ["count", "one"], ["counted"]),
        node("Less", ["counted", "n"], ["on"]),
    ]
    taken = dict(i=(INT64, []), go=(onnx.TensorProto.BOOL, []), sum=(FLOAT, None), list=(0, None), count=(INT64, []))
    body = build(steps, taken, ["on", "next", "longer", "counted", "row"])
    product = build([node("Mul", ["p", "q"], ["r"])], dict(p=(FLOAT, None), q=(FLOAT, None)), ["r", "r"])
    walks = dict(num_scan_inputs=1, scan_input_axes=[0], scan_output_axes=[1], scan_input_directions=[1])
    looping = build(
        [
            node("SplitToSequence", ["x"], ["rows"], keepdims=0),
            node("SequenceEmpty", [], ["empty"]),
            node("Loop", ["", "yes", "start", "empty", "zero"], ["a", "b", "c", "d"], body=body),
            node("ConcatFromSequence", ["b"], ["y"], axis=0, new_axis=1),
            node("Scan", ["a", "d"], ["e", "z"], body=product, **walks),
        ],
        dict(x=(FLOAT, ["T", 2]), n=(INT64, [])),
        ["y", "z"],
        **dict(yes=True, start=floats(2), zero=0, one=1),
    )
    graphs = [
        (looping, dict(x=floats(4, 2), n=np.array(3))),
        (tagger, dict(tokens=np.array([[0, 1], [2, 1], [1, 0]]), lengths=np.array([3, 1]))),
        (picture, dict(x=floats(2, 1, 4, 5))),
        (branching, dict(x=floats(2, 3), rate=np.array(8))),
        (branching, dict(x=floats(2, 3), rate=np.array(2))),
    ]
    return [(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), fed) for graph, fed in graphs]


def fields_within(message):
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from fields_within(inner)


def damage_a_field(model, dice):
    """The file still parses, so the damage reaches the importer and the kernels."""
    fields = list(fields_within(model))
    message, field = dice.choice(fields)
    value = getattr(message, field.name)
    if dice.random() < 0.1:
        message.ClearField(field.name)
    elif field.name == "raw_data" and message.data_type == onnx.TensorProto.INT64:
        numbers = np.frombuffer(value, np.int64).copy()
        numbers[dice.randrange(len(numbers))] = dice.choice(ODD_NUMBERS)
        message.raw_data = numbers.tobytes()
    elif field.message_type or field.type == field.TYPE_ENUM:
        if field.is_repeated:
            del value[dice.randrange(len(value))]
    else:
        alike = [getattr(other, field.name) for other, same in fields if same == field]
        options = [each for values in alike for each in values] if field.is_repeated else alike
        if field.type == field.TYPE_INT64:
            options = ODD_NUMBERS
        elif field.type == field.TYPE_INT32:
            options = range(-1, 30)
        elif field.type == field.TYPE_FLOAT:
            options = [0.0, -1.0, np.inf, np.nan]
        elif field.name == "op_type":
            options = [*nd.registry, *CONTROL]
        if field.is_repeated:
            value[dice.randrange(len(value))] = dice.choice(options)
        else:
            setattr(message, field.name, dice.choice(options))


def damaged(original, dice):
    if dice.random() < 0.6:
        model = onnx.ModelProto.FromString(original.SerializeToString())
        for _ in range(dice.choice([1, 1, 2])):
            damage_a_field(model, dice)
        return model.SerializeToString()
    content = bytearray(original.SerializeToString())
    at = dice.randrange(len(content))
    if dice.random() < 0.8:
        content[at] ^= dice.choice([1 << dice.randrange(8), dice.randrange(1, 256)])
    else:
        content[at : at + dice.choice([1, 5, len(content)])] = dice.randbytes(dice.randrange(3))
    return bytes(content)


def stop_a_loop(_, frame):
    """Ctrl-C, for a run that is going round a loop. One that is compiling may go on."""
    if any(each.f_code is Loop.run.__code__ and each.f_locals.get("trip", 0) > 99 for each, _ in walk_stack(frame)):
        raise KeyboardInterrupt


def outcome(path, inputs):
    try:
        model = nd.load(path)
    except nd.Error:
        return "refused at load"
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_TO_LOOP, SECONDS_TO_LOOP)
        outputs = model.run(inputs)
    except nd.Error:
        return "refused at run"
    except KeyboardInterrupt:
        return "stopped"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    for spec, array in zip(model.infer(inputs).values(), outputs.values(), strict=True):
        assert (
            spec is None or not spec.is_concrete or isinstance(array, list) or spec == nd.Spec(array.dtype, array.shape)
        )
    return "ran"


def main(folder, first, last):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGVTALRM, stop_a_loop)
    path, models, outcomes = Path(folder, "damaged.onnx"), originals(), collections.Counter()
    for model, inputs in models:
        onnx.save(model, path)
        assert outcome(path, inputs) == "ran"
    for seed in range(int(first), int(last)):
        print("seed", seed, file=sys.stderr)
        faulthandler.dump_traceback_later(SECONDS_EACH, exit=True)
        model, inputs = models[seed % len(models)]
        path.write_bytes(damaged(model, random.Random(seed)))
        outcomes[outcome(path, inputs)] += 1
    print(json.dumps(outcomes))


if __name__ == "__main__":
    with nd.threads(1):
        main(*sys.argv[1:])
