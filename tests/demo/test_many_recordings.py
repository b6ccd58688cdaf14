import numpy as np
import soundfile
from dask.distributed import Client

from examples import many_recordings, speech


def test_a_cluster_gives_the_serial_results(silero, tmp_path):
    sound, rate = soundfile.read(speech.RECORDING)
    recordings = [tmp_path / f"{count}.wav" for count in (1, 2, 3, 4)]
    for count, path in enumerate(recordings, 1):
        soundfile.write(path, np.tile(np.pad(sound, (count * 4000, 0)), count), rate)
    serial = [many_recordings.find_speech(path, silero) for path in recordings]
    assert [len(segments) for segments in serial] == [1, 2, 3, 4]

    with many_recordings.local_cluster(2) as cluster, Client(cluster) as client:
        absent, *found = many_recordings.find_speech_in_all(client, silero, [tmp_path / "absent.wav", *recordings])
    assert found == serial
    assert isinstance(absent, speech.UnreadableAudio)
