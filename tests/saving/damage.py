"""Load and run damaged .nd files. `python -m tests.saving.damage FOLDER FIRST LAST` tries those seeds."""

import collections
import contextlib
import copy
import faulthandler
import json
import os
import random
import resource
import signal
import sys
from pathlib import Path

import nd
from nd.interop.native.encoding import DTYPES, UNREGISTERED
from tests.onnx import damage as onnx_damage
from tests.onnx.damage import MEMORY, ODD_NUMBERS, SECONDS_EACH, outcome, stop_a_loop
from tests.saving.documents import pack, unpack
from tests.saving.reloading import saved
from tests.saving.samples import SAMPLES

ODD_VALUES = [None, True, False, 1.5, 1e300, 10**30, "", "sequence", [], [[]], {}, {"float": "nan"}, ["//", "T", 0]]


def originals():
    """The contents of each file, with inputs that suit it. The small ones, which are quick to try, come twice."""
    files = [(saved(nd.load(model)), inputs) for model, inputs in onnx_damage.originals()]
    return 2 * files + [(sample.file.read_bytes(), sample.stored("in")) for sample in SAMPLES]


def places(tree):
    """Each list or dict within a document, with each of its keys."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


def damage_the_graph(document, dice):
    """Half of the changes go to the ops, or to the nodes that hold subgraphs."""
    holders = [node for node in document["graph"]["nodes"] if "subgraphs" in node]
    every = list(places(dice.choice([document, document, holders or document, document["ops"]])))
    # Most names are only for people.
    tree, key = dice.choice([(t, k) for t, k in every if not isinstance(t[k], str) or dice.random() < 0.3])
    value, chance = tree[key], dice.random()
    if chance < 0.1:
        del tree[key]
    elif chance < 0.2 and isinstance(tree, list):
        tree.insert(key, copy.deepcopy(dice.choice(tree)))
    elif chance < 0.3:
        tree[key] = dice.choice(ODD_VALUES)
    elif type(value) is int:
        tree[key] = dice.choice([value + dice.choice([-2, -1, 1, 2]), dice.randrange(20), dice.choice(ODD_NUMBERS)])
    elif type(value) is bool:
        tree[key] = not value
    elif value is None:
        tree[key] = dice.choice([dice.randrange(20), "name"])
    elif key == "dtype" and isinstance(value, str):
        tree[key] = dice.choice(DTYPES)
    elif key == "name" and "origin" in tree:
        tree.update(name=dice.choice([*nd.registry, *UNREGISTERED]), attributes={})
    else:
        tree[key] = copy.deepcopy(dice.choice([t[k] for t, k in every if k == key and type(t[k]) is type(value)]))


def damaged(original, dice):
    """Most get a valid checksum, so that the damage reaches the reader and the kernels."""
    document, weights = unpack(original)
    if (chance := dice.random()) < 0.75:
        damage_the_graph(document, dice)
        return pack(document, weights)
    contents = bytearray(weights if chance < 0.85 else original)
    at = dice.randrange(len(contents))
    if contents == weights or dice.random() < 0.7:
        contents[at] ^= dice.choice([1 << dice.randrange(8), dice.randrange(1, 256)])
    else:
        contents[at : at + dice.choice([1, 5, len(contents)])] = dice.randbytes(dice.randrange(3))
    return pack(document, contents) if chance < 0.85 else bytes(contents)


def main(folder, first, last):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGVTALRM, stop_a_loop)
    path, files, outcomes = Path(folder, "damaged.nd"), originals(), collections.Counter()
    for contents, inputs in files:
        assert outcome(contents, inputs) == "ran"
    for seed in range(int(first), int(last)):
        print("seed", seed, file=sys.stderr)
        faulthandler.dump_traceback_later(SECONDS_EACH, exit=True)
        contents, inputs = files[seed % len(files)]
        path.write_bytes(damaged(contents, random.Random(seed)))
        # Each change to a cell would compile a kernel. ND_PLATFORM=numba tries that too.
        is_cell = contents == SAMPLES[1].file.read_bytes() and "ND_PLATFORM" not in os.environ
        with nd.use("generic") if is_cell else contextlib.nullcontext():
            outcomes[outcome(path, inputs)] += 1
    print(json.dumps(outcomes))


if __name__ == "__main__":
    with nd.threads(1):
        main(*sys.argv[1:])
