"""ddddocr's quantised model on images of text."""

import numpy as np

import nd
from examples.models import DDDDOCR, model_path
from tests.onnx.files import onnxruntime_session

STROKES = {  # each a line through points on a grid that is 4 wide and 8 high
    "2": "01 10 30 41 43 08 48",
    "3": "01 10 30 41 43 24 45 47 38 18 07",
    "4": "38 30 06 46",
    "5": "40 00 04 33 45 47 38 08",
    "7": "00 40 18",
    "E": "40 00 04 34 04 08 48",
    "H": "00 08 04 44 40 48",
    "K": "00 08 04 40 04 48",
    "N": "08 00 48 40",
}


def draw(text, rng):
    """Dark strokes, a little askew, on a noisy ground."""
    pixels = np.stack(np.meshgrid(np.arange(40 * len(text) + 24), np.arange(64)), axis=-1)
    distance = np.full(pixels.shape[:2], np.inf)
    for place, character in enumerate(text):
        points = np.array([[*map(int, point)] for point in STROKES[character].split()], float)
        points = points @ (np.diag([6, 4.8]) + rng.normal(0, 0.25, (2, 2))) + [20 + 40 * place, 12]
        for start, step in zip(points, np.diff(points, axis=0), strict=False):
            along = ((pixels - start) @ step / (step @ step)).clip(0, 1)
            distance = np.minimum(distance, np.linalg.norm(pixels - start - along[..., None] * step, axis=-1))
    image = 0.15 + 0.75 * (distance - 2).clip(0, 1) + rng.normal(0, 0.03, distance.shape)
    return image.clip(0, 1).astype(np.float32)[None, None]


def classes(scores):
    """By greedy CTC decoding, in which class 0 is the blank."""
    best = scores[:, 0].argmax(axis=1)
    return best[(best != 0) & (np.diff(best, prepend=0) != 0)].tolist()


def test_it_reads_what_onnxruntime_reads():
    path, rng = model_path(DDDDOCR, "common_old.onnx"), np.random.default_rng(0)
    ours, theirs = nd.load(path), onnxruntime_session(path)
    for text in ("2574", "HEN37", "K42E57N"):
        fed = {"input1": draw(text, rng)}
        (found,), (expected,) = ours.run(fed).values(), theirs.run(None, fed)
        assert classes(found) == classes(expected) and len(classes(found)) == len(text)
        assert abs(found - expected).max() < 0.05 * abs(expected).max()
    assert {node.platform for node in ours.nodes(fed)} == {"numba"}
