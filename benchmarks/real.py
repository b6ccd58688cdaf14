"""Contests on the public models of `examples.real_models`."""

import contextlib
import functools
from typing import Any

import attrs
import numpy as np

import nd
from examples.real_models import MODELS

from . import peers
from .models import AGREEMENT
from .timing import Contest, Runner

ROUNDING = 0.1  # of a quantised model, where one code that rounds the other way reaches every later layer
SPECTRUM = 0.05  # of Kokoro's waveform, whose phase is ill-conditioned


def spectrum(outputs: list[Any]) -> list[np.ndarray]:
    """The magnitudes in each band, over the whole waveform."""
    waveform = np.ravel(outputs[0])
    frames = waveform[: len(waveform) // 512 * 512].reshape(-1, 512)
    return [np.sqrt(np.square(np.abs(np.fft.rfft(frames * np.hanning(512)))).mean(0))]


def contest(name: str, threads: int) -> Contest:
    model = MODELS[name]
    path, feeds = model.path(), model.feeds()
    tolerance = {"ddddocr-int8": ROUNDING, "kokoro": SPECTRUM}.get(name, AGREEMENT)
    read = spectrum if name == "kokoro" else list
    runners = {"onnxruntime": attrs.evolve(peers.onnxruntime_model(path, feeds, threads), read=read)}
    with contextlib.suppress(RuntimeError):  # OpenVINO cannot run every file
        rival = peers.openvino_model(path, feeds, threads)
        rival.call()
        runners["OpenVINO"] = attrs.evolve(rival, read=None)
    run = functools.partial(nd.load(path).run, feeds)
    runners["nd"] = Runner(run, lambda outputs: read(list(outputs.values())), tolerance)
    return Contest(model.work, runners, most_rounds=3 if name == "kokoro" else None)
