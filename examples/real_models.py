"""Public ONNX models that nd was not designed around, with inputs for each, for the tests and the benchmarks."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .models import BASIC_PITCH, DDDDOCR, RAPIDOCR, SPEECHMOS, hub_path, model_path

ZOO = Path(__file__).resolve().parents[2] / "shared" / "zoo"
"""Files that their makers publish in no package: GTCRN, DeepFilterNet 3, and a turbofan model through tf2onnx."""


class RealModel(NamedTuple):
    path: Callable[[], Path]
    """Fetches the file if it can be fetched."""
    inputs: dict[str, tuple[int, ...] | np.ndarray]
    """An array, or the shape of random floats."""
    work: str

    def feeds(self) -> dict[str, np.ndarray]:
        random = np.random.default_rng(0)
        return {
            name: random.uniform(-1, 1, given).astype(np.float32) if isinstance(given, tuple) else given
            for name, given in self.inputs.items()
        }


def _zoo(name: str) -> Callable[[], Path]:
    return lambda: ZOO / name


def encoder(frames: int) -> RealModel:
    inputs = dict(feat_erb=(1, 1, frames, 32), feat_spec=(1, 2, frames, 96))
    return RealModel(_zoo("dfn3_enc.onnx"), inputs, f"{frames} frame{'s' * (frames != 1)}")


_GTCRN = dict(mix=(1, 257, 1, 2), conv_cache=(2, 1, 16, 16, 33), tra_cache=(2, 3, 1, 1, 16), inter_cache=(2, 1, 33, 16))
_SKIPS = {f"e{3 - at}": (1, 64, 100, width) for at, width in enumerate((8, 8, 16, 32))}
_IDS = np.random.default_rng(0).integers(3, 60, (1, 40))

RECURRENT = {
    "gtcrn": RealModel(_zoo("gtcrn.onnx"), _GTCRN, "1 frame"),
    "dfn-encoder-frame": encoder(1),
    "dfn-encoder": encoder(100),
    "dfn-erb-decoder": RealModel(_zoo("dfn3_erb_dec.onnx"), dict(emb=(1, 100, 512), **_SKIPS), "100 frames"),
    "dfn-df-decoder": RealModel(_zoo("dfn3_df_dec.onnx"), dict(emb=(1, 100, 512), c0=(1, 64, 100, 96)), "100 frames"),
    "plcmos": RealModel(
        partial(model_path, SPEECHMOS, "plcmos_v2.onnx"),
        dict(degraded_audio=(1, 1, 300, 257), rater_embed=(1, 64)),
        "300 frames",
    ),
    "aecmos": RealModel(
        partial(model_path, SPEECHMOS, "Run_1663915512_Stage_0.onnx"),
        dict(input=(1, 3, 541, 160), h0=(4, 1, 64)),
        "541 frames",
    ),
    "ddddocr-int8": RealModel(
        partial(model_path, DDDDOCR, "common_old.onnx"), dict(input1=(1, 1, 64, 192)), "64 x 192 pixels"
    ),
}
LOOPS = {"turbofan": RealModel(_zoo("turbofan_loop.onnx"), dict(x=(1, 50, 25)), "50 steps of a Loop")}
OTHERS = {
    "basic-pitch": RealModel(
        partial(model_path, BASIC_PITCH, "nmp.onnx"), {"serving_default_input_2:0": (1, 43844, 1)}, "2 seconds"
    ),
    "ocr-recogniser": RealModel(
        partial(model_path, RAPIDOCR, "PP-OCRv6_rec_small.onnx"), dict(x=(1, 3, 48, 320)), "48 x 320 pixels"
    ),
    "ocr-detector": RealModel(
        partial(model_path, RAPIDOCR, "PP-OCRv6_det_small.onnx"), dict(x=(1, 3, 320, 320)), "320 x 320 pixels"
    ),
    "piper": RealModel(
        partial(hub_path, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        dict(input=_IDS, input_lengths=np.array([40]), scales=np.float32([0, 1, 0])),  # no noise
        "40 phonemes",
    ),
    "kokoro": RealModel(
        partial(hub_path, "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
        dict(
            input_ids=_IDS[:, :12],
            style=np.zeros((1, 256), np.float32),
            speed=np.float32([1]),
        ),
        "12 phonemes",
    ),
}
MODELS = RECURRENT | LOOPS | OTHERS
