"""What lies either side of the Silero VAD network: from a sound file to frames, and from probabilities to segments."""

from pathlib import Path

import numpy as np
import soundfile
import soxr

RECORDING = Path(__file__).parent / "audio" / "librivox-0880.wav"

RATE, LOWEST_RATE = 16_000, 4_000
FRAME, CONTEXT = 512, 64  # samples: the network sees each frame with the end of the one before

SPEECH, SILENCE = 0.5, 0.35  # between the two, a frame changes nothing
SHORTEST_PAUSE, SHORTEST_SPEECH, MARGIN = (RATE * ms // 1000 for ms in (100, 250, 30))


class UnreadableAudio(Exception):
    """The message names the file and the cause."""


def read_audio(path: Path) -> np.ndarray:
    """The file's sound as mono float32 samples at 16 kHz."""
    try:
        with open(path, "rb") as file:
            channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
    except OSError as error:
        raise UnreadableAudio(f"{path}: {error.strerror}") from None
    except soundfile.LibsndfileError as error:
        raise UnreadableAudio(f"{path}: cannot be read as sound: {error.error_string}") from None
    if rate < LOWEST_RATE:
        raise UnreadableAudio(f"{path}: has {rate} samples a second, expected at least {LOWEST_RATE} for speech")
    if len(channels) * RATE < rate:
        raise UnreadableAudio(f"{path}: holds no samples, or less than one at 16 kHz")
    if not np.isfinite(channels).all():
        raise UnreadableAudio(f"{path}: holds samples that are NaN or infinite")
    samples = channels.mean(axis=1) / max(1, np.abs(channels).max())  # float files can exceed [-1, 1]
    return samples if rate == RATE else soxr.resample(samples, rate, RATE)


def frames_of(samples: np.ndarray) -> np.ndarray:
    """A row of 576 for every 512 samples. Zeros stand before the first sample and after the last."""
    starts = np.arange(0, len(samples), FRAME)
    return np.pad(samples, (CONTEXT, FRAME))[starts[:, None] + np.arange(CONTEXT + FRAME)]


def segments_of(probabilities: np.ndarray, length: int) -> list[tuple[int, int]]:
    """The start and end of each stretch of speech among `length` samples, by Silero's default rules."""
    found = []
    start = pause = None
    for position, probability in zip(range(0, length, FRAME), probabilities, strict=True):
        if probability >= SPEECH:
            start, pause = position if start is None else start, None
        elif probability < SILENCE and start is not None:
            pause = position if pause is None else pause
            if position - pause >= SHORTEST_PAUSE:
                found.append((start, pause))
                start = pause = None
    if start is not None:
        found.append((start, length))
    return [(max(a - MARGIN, 0), min(b + MARGIN, length)) for a, b in found if b - a > SHORTEST_SPEECH]
