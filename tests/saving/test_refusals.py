"""Files that are damaged, too new or too large."""

import json
import zipfile

import pytest

import nd
from tests.numba.children import run
from tests.saving.documents import pack, unpack
from tests.saving.samples import SAMPLES

CONTENTS = SAMPLES[0].file.read_bytes()


def op(document, name):
    return next(each for each in document["ops"] if each["name"] == name)


def node(document, name):
    return next(each for each in document["graph"]["nodes"] if document["ops"][each["op"]]["name"] == name)


def body(document, name):
    return node(document, name)["subgraphs"][0]


def put(items, position, value):
    items[position] = value


def nest(document):
    holder = node(document, "If")
    for _ in range(16):
        inner = dict(holder, inputs=[], subgraphs=holder["subgraphs"][:1])
        holder["subgraphs"][0] = dict(inputs=[], nodes=[inner], outputs=[])


def wide_formula(document):
    document["inputs"][0]["shape"][0] = ["*", *(["+", f"a{at}", f"b{at}"] for at in range(40))]


CHANGES = {
    "version 2 of the format, and this nd reads up to 1": lambda d: d.update(version=2, graph="anything", more=1),
    "the version is '1', expected a whole number": lambda d: d.update(version="1"),
    "nd.json has the keys": lambda d: d.update(more=1),
    "no op named 'Teleport'; a newer one": lambda d: op(d, "Neg").update(name="Teleport"),
    "'this' is a user's, and is not registered": lambda d: op(d, "Neg").update(name="this", origin="user"),
    "Neg: it has no attribute 'twice'; a newer nd": lambda d: op(d, "Neg")["attributes"].update(twice=True),
    "a dtype is 'object'": lambda d: d["tensors"][0].update(dtype="object"),
    "too large for the": lambda d: d["tensors"][0].update(shape=[2**40, 0, 2**20]),
    "weights.bin has .* bytes, expected the": lambda d: d["tensors"].pop(),
    "platform is 'abacus'": lambda d: node(d, "lstmLayer").update(platform="abacus"),
    "value 9999 is read": lambda d: put(node(d, "lstmLayer")["inputs"], 0, 9999),
    "value -1 is read": lambda d: put(d["graph"]["outputs"], 0, -1),
    "expected a different name for each": lambda d: put(d["graph"]["inputs"], 1, "gain"),
    "past the limit of 100,000 nodes": lambda d: d["graph"].update(nodes=[0] * 100_001),
    "nested past the limit of 16": nest,
    "formula is past the limit": wide_formula,
    "ReduceMax: there are 3 inputs, expected at most 2": lambda d: node(d, "ReduceMax")["inputs"].append(0),
    "ReduceMax: there are 1 subgraphs": lambda d: node(d, "ReduceMax").update(subgraphs=[body(d, "If")]),
    "If: there are 1 subgraphs, expected 2": lambda d: node(d, "If")["subgraphs"].pop(),
    "If: input 0 is missing": lambda d: put(node(d, "If")["inputs"], 0, None),
    "If: there are 1 outputs of the second branch, expected 2": lambda d: body(d, "If")["outputs"].append(0),
    "Loop: there are .* inputs of its subgraph": lambda d: node(d, "Loop")["inputs"].append(0),
    "Loop: there are 2 outputs of the body, expected 3": lambda d: body(d, "Loop")["outputs"].pop(),
    "Loop: the body's output 2 is a tensor, expected a sequence": lambda d: put(body(d, "Loop")["outputs"], 2, 0),
    "Loop: there are 3 outputs, expected 2": lambda d: node(d, "Loop")["outputs"].append(None),
    "'states' must be >= 0": lambda d: op(d, "Loop")["attributes"].update(states=-1),
    "Scan: it has a trip count": lambda d: put(node(d, "Scan")["inputs"], 0, len(d["constants"]) + 2),
    "Scan: it has a trip count or a condition": lambda d: put(node(d, "Scan")["inputs"], 1, len(d["constants"]) + 3),
    "Scan: it has a trip count or a condition that is not": lambda d: d["defaults"][0].update(
        constant=node(d, "Scan")["inputs"][1]
    ),
    "Scan: there is no scanned input": lambda d: op(d, "Scan")["attributes"].update(scanned=[]),
    "Scan: scanned is": lambda d: op(d, "Scan")["attributes"].update(scanned=[["time", False]]),
    "Scan: axis .*7": lambda d: op(d, "Scan")["attributes"].update(scanned=[[7, False]]),
    "input 0 is a tensor, expected a sequence": lambda d: put(node(d, "ConcatFromSequence")["inputs"], 0, 0),
}


@pytest.mark.parametrize("message", CHANGES)
def test_a_file_with_a_valid_checksum_is_checked_at_load(message):
    document, weights = unpack(CONTENTS)
    CHANGES[message](document)
    with pytest.raises(nd.Error, match=message):
        nd.load(pack(document, weights))


def test_a_changed_byte_of_the_graph_or_of_a_weight_is_refused():
    weights = unpack(CONTENTS)[1]
    start = CONTENTS.index(weights)
    for at in (CONTENTS.index(b'"version":1') + 10, CONTENTS.index(b"0.25") + 2, start, start + len(weights) - 1):
        with pytest.raises(nd.ArgumentError, match=r"the file is damaged.*CRC"):
            nd.load(CONTENTS[:at] + bytes([CONTENTS[at] ^ 2]) + CONTENTS[at + 1 :])


def test_a_size_that_divides_by_zero_is_refused_at_the_call():
    document, weights = unpack(CONTENTS)
    document["inputs"][1]["shape"] = [["//", 24, "T"]]
    model, inputs = nd.load(pack(document, weights)), SAMPLES[0].stored("in")
    with pytest.raises(nd.ShapeError, match="24//T, where T is 0"):
        model.run(inputs | {"x": inputs["x"][:0]})


def test_other_contents_are_refused(tmp_path):
    document, weights = unpack(CONTENTS)
    true = {"dtype": "bool", "shape": []}
    for message, contents in [
        ("damaged or of another kind", b""),
        ("damaged or of another kind", CONTENTS[:-30]),
        ("damaged or of another kind", pack("[" * 100_000, weights)),
        ("the archive has no nd.json", SAMPLES[0].file.with_suffix(".npz").read_bytes()),
        ("nd.json is compressed", pack(document, weights, zipfile.ZIP_DEFLATED)),
        ("past the limit of 32 MiB", pack(" " * (32 * 2**20 + 1), weights)),
        ("neither 0 nor 1", pack(document | {"tensors": [*document["tensors"], true]}, weights + b"\2")),
    ]:
        (path := tmp_path / "m.nd").write_bytes(contents)
        with pytest.raises(nd.Error, match=f"m.nd: .*{message}"):
            nd.load(path)


def test_a_thousand_damaged_files_each_run_or_are_refused(tmp_path):
    code = f"import nd, tests.saving.damage as damage\nwith nd.threads(1): damage.main({str(tmp_path)!r}, 0, 1000)"
    outcomes = json.loads(run(code, OPENBLAS_NUM_THREADS=1))  # each thread's buffer would count against the cap
    assert sum(outcomes.values()) == 1000
    assert min(outcomes[each] for each in ("ran", "refused at load", "refused at run")) >= 15
