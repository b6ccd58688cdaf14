"""Silero VAD on real speech, from the sound file to the printed segments."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile
from scipy.signal import resample_poly

from examples import demo, speech
from examples.models import SILERO, model_path

AUDIO = Path(__file__).parents[3] / "shared" / "audio"
SEGMENTS = {  # from Silero's own get_speech_timestamps
    "librivox-0870.wav": (3104, 110048),
    "librivox-0880.wav": (3616, 45536),
    "librivox-0890.wav": (4128, 82400),
    "librivox-0920.wav": (4640, 94176),
    "librivox-0930.wav": (4128, 49632),
}
CLEAN, _ = soundfile.read(speech.RECORDING)


def onnxruntime_probabilities(samples):
    session = onnxruntime.InferenceSession(model_path(SILERO, "silero_vad.onnx"))
    window, state = np.zeros((1, 576), np.float32), np.zeros((2, 1, 128), np.float32)
    for frame in np.pad(samples, (0, -len(samples) % 512)).reshape(-1, 1, 512):
        window = np.hstack([window[:, -64:], frame])
        probability, state = session.run(None, dict(input=window, state=state, sr=np.array(16000)))
        yield probability.item()


@pytest.mark.parametrize("name", SEGMENTS)
def test_recordings_give_onnxruntimes_probabilities_and_sileros_segments(silero, name):
    path = speech.RECORDING if name == speech.RECORDING.name else AUDIO / name
    if not path.exists():
        pytest.skip(f"{path} is not part of the repository, and is absent")
    samples = speech.read_audio(path)
    probabilities = demo.speech_probabilities(silero, speech.frames_of(samples))
    np.testing.assert_allclose(probabilities, list(onnxruntime_probabilities(samples)), rtol=0, atol=1e-4)
    assert speech.segments_of(probabilities, len(samples)) == [SEGMENTS[name]]


def test_the_demo_prints_segments_a_picture_and_the_platform(capsys):
    demo.main([])
    shown = capsys.readouterr().out
    assert "Speech from 0.23 s to 2.85 s" in shown and "LSTM on numba" in shown and "▁" in shown and "█" in shown
    assert "Preparing it took" in shown


def test_a_moment_of_silence_has_no_speech(tmp_path, capsys):
    path = tmp_path / "[bold] :smile:.wav"
    soundfile.write(path, np.zeros(3), 48_000)
    demo.main([str(path)])
    shown = capsys.readouterr().out
    assert path.name in shown and "No speech found" in shown
    demo.main([str(path.rename(tmp_path / "\x1b[2J.wav"))])
    assert r"\x1b[2J.wav" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("rate", "channels", "container", "encoding"),
    [
        (16_000, 1, "WAV", "PCM_U8"),
        (16_000, 1, "WAV", "ULAW"),
        (22_050, 1, "WAV", "PCM_32"),
        (44_100, 2, "WAV", "PCM_24"),
        (48_000, 2, "WAV", "FLOAT"),
        (96_000, 6, "WAVEX", "PCM_24"),
        (32_000, 1, "RF64", "DOUBLE"),
        (44_100, 2, "FLAC", "PCM_16"),
    ],
)
def test_a_file_gives_the_same_sound_however_it_was_saved(tmp_path, rate, channels, container, encoding):
    sound = resample_poly(CLEAN, rate, speech.RATE)[:, None].repeat(channels, axis=1)
    soundfile.write(tmp_path / "saved", sound, rate, encoding, format=container)
    samples = speech.read_audio(tmp_path / "saved")
    assert samples.dtype == np.float32 and abs(len(samples) - len(CLEAN)) <= 1
    np.testing.assert_allclose(samples[: len(CLEAN)], CLEAN, atol=0.01)


def test_sound_above_the_new_rate_does_not_fold_into_speech(tmp_path):
    soundfile.write(tmp_path / "whistle.wav", 0.5 * np.sin(2 * np.pi * 15_000 * np.arange(48_000) / 48_000), 48_000)
    assert np.abs(speech.read_audio(tmp_path / "whistle.wav")[200:-200]).max() < 1e-3


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "Is a directory"),
        (lambda path: path.write_text("not sound at all"), "cannot be read as sound"),
        (lambda path: soundfile.write(path, np.zeros(0), 16_000), "holds no samples"),
        (lambda path: soundfile.write(path, np.zeros(1), 48_000), "less than one at 16 kHz"),
        (lambda path: soundfile.write(path, np.zeros(9), 1), "has 1 samples a second"),
        (lambda path: soundfile.write(path, np.full(9, np.nan), 16_000, "FLOAT"), "NaN"),
    ],
)
def test_an_unusable_file_is_refused_with_its_cause(tmp_path, write, cause):
    write(tmp_path / "bad.wav")
    with pytest.raises(SystemExit, match=rf"bad\.wav: .*{cause}"):
        demo.main([str(tmp_path / "bad.wav")])


@pytest.mark.parametrize(
    ("frames", "expected"),  # a frame is 32 ms: S is speech, ? is between the thresholds, and . is silence
    [
        ("..SSSSSSSS.....", [(2, 10)]),
        ("..SSSSSSS.....", []),
        ("..SSSS....SSSS.....", [(2, 14)]),
        ("..SSSSSSSS.....SSSSSSSS.....", [(2, 10), (15, 23)]),
        ("..??SSSSSSSS??.???.", [(4, 14)]),
    ],
)
def test_segments_follow_sileros_rules(frames, expected):
    probabilities = [{"S": 0.5, "?": 0.35, ".": 0.34}[frame] for frame in frames]
    padded = [(start * 512 - 480, end * 512 + 480) for start, end in expected]
    assert speech.segments_of(probabilities, len(frames) * 512) == padded


def test_speech_at_either_end_stays_inside_the_recording():
    assert speech.segments_of(np.ones(10), 5000) == [(0, 5000)]
