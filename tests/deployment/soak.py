"""Create, run and drop layers and models of changing sizes from four threads. Prints the memory after each round."""

import gc
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import nd

ROUNDS, EACH_ROUND = 10, 500
GATES = {"lstmLayer": 4, "gruLayer": 3, "rnnLayer": 1}


def use_and_drop(seed):
    random = np.random.default_rng(seed)
    T, B, I, H = map(int, random.integers(1, (12, 6, 70, 70)))
    op = list(GATES)[seed % 3]
    x, Wx, Wr, W = (
        random.random(shape, np.float32) / H
        for shape in [(T, B, I), (I, GATES[op] * H), (H, GATES[op] * H), (I, H, 1 + seed % 3)]
    )

    def network(x, h):
        layer = nd.execute(op, [x, Wx, Wr], hI=h)
        features = nd.ops.Conv(nd.ops.Transpose(layer.h, perm=(1, 2, 0))[0], W, pads=(1, 1))[0]
        return {"y": nd.ops.Softmax(nd.ops.Relu(features)[0] * features + features)[0], "hN": layer.hL}

    if seed % 4 == 0:
        model = nd.trace(network, nd.Spec("float32", ("T", "B", I)), nd.Spec("float32", ("B", H)))
        stream = model.stream({"h": "hN"})
        results = [stream.run({"x": x})["y"] for _ in range(3)]
    elif seed % 4 == 1:
        outputs, backward = nd.vjp(op, [x, Wx, Wr], outputs=("h",))
        results = backward([outputs.h])[:3]
    else:
        with nd.use("onednn" if seed % 4 == 2 else "numba"):
            results = nd.execute(op, [x, nd.constant(Wx), nd.constant(Wr)])
    assert all(np.isfinite(result).all() for result in results)


def held():
    gc.collect()
    (resident,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmRSS"))
    return dict(megabytes=int(resident.split()[1]) / 1024, blocks=sys.getallocatedblocks())


def main():
    for start in range(0, ROUNDS * EACH_ROUND, EACH_ROUND):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(use_and_drop, range(start, start + EACH_ROUND)))
        print(json.dumps(held()), flush=True)
