"""Find the speech in a recording with Silero VAD, run unchanged from its ONNX file, one frame at a time."""

import argparse
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track
from rich.text import Text

import nd
from examples import speech
from examples.models import SILERO, model_path

BARS = "▁▂▃▄▅▆▇█"
SAMPLE_RATE = np.array(speech.RATE)
LONG = 10_000  # frames, from which a progress bar is worth its cost


def load_silero() -> nd.Model:
    return nd.load(model_path(SILERO, "silero_vad.onnx"))


def speech_probabilities(model: nd.Model, frames: Iterable[np.ndarray]) -> np.ndarray:
    stream = model.stream(state={"state": "stateN"})
    return np.array([stream.run({"input": frame[None], "sr": SAMPLE_RATE})["output"].item() for frame in frames])


def lstm_platform(model: nd.Model, frame: np.ndarray) -> str:
    nodes = model.nodes({"input": frame[None], "sr": SAMPLE_RATE})
    return next(node.platform for node in nodes if node.op.startswith("lstm") and node.platform)


def picture(probabilities: np.ndarray, width: int) -> Text:
    """A bar for each stretch of time, as high as its mean probability."""
    bars = Text()
    for stretch in np.array_split(probabilities, min(width, len(probabilities))):
        level = stretch.mean()
        bars.append(BARS[round(level * (len(BARS) - 1))], "green" if level >= speech.SPEECH else "dim")
    return bars


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.demo", description=__doc__)
    parser.add_argument(
        "recording", nargs="?", type=Path, default=speech.RECORDING, help="a WAV, FLAC, Ogg or MP3 file"
    )
    recording = parser.parse_args(arguments).recording
    try:
        samples = speech.read_audio(recording)
        model = load_silero()
    except speech.UnreadableAudio as error:
        raise SystemExit(str(error)) from None
    except subprocess.CalledProcessError:
        raise SystemExit(f"pip could not fetch {SILERO}, which holds the model") from None

    frames = speech.frames_of(samples)
    start = time.perf_counter()
    model.prepare({"input": nd.Spec("float32", frames[:1].shape), "sr": SAMPLE_RATE})
    preparing = time.perf_counter() - start
    shown = frames if len(frames) < LONG else track(frames, "Listening", console=Console(stderr=True), transient=True)
    start = time.perf_counter()
    probabilities = speech_probabilities(model, shown)
    seconds, duration = time.perf_counter() - start, len(samples) / speech.RATE

    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    name = recording.name if recording.name.isprintable() else ascii(recording.name)
    console.print(f"{name}: {duration:.2f} s\n", style="bold")
    console.print(picture(probabilities, console.width), end="\n\n")
    segments = speech.segments_of(probabilities, len(samples))
    for begin, end in segments:
        console.print(f"Speech from {begin / speech.RATE:.2f} s to {end / speech.RATE:.2f} s")
    if not segments:
        console.print("No speech found")
    console.print(
        f"\nSilero VAD, with its LSTM on {lstm_platform(model, frames[0])}: {len(frames):,} frames in "
        f"{seconds * 1e3:,.1f} ms, {duration / seconds:,.0f} times faster than real time"
    )
    console.print(f"Preparing it took {preparing:.2f} s beforehand", style="dim")


if __name__ == "__main__":
    main()
