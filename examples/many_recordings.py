"""Find the speech in many recordings at once with Dask: on this machine's cores, or on a cluster of your own.

The model is loaded once and sent to the workers, and each packs the weights for its own CPU.
Workers on other machines need nd, this folder, and the recordings at the same paths.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from dask.distributed import Client, LocalCluster

import nd
from examples import demo, speech

Segments = list[tuple[int, int]]


def find_speech(recording: Path, model: nd.Model) -> Segments | Exception:
    """A recording that cannot be read gives its error, so that the others go on."""
    try:
        samples = speech.read_audio(recording)
    except speech.UnreadableAudio as error:
        return error
    with nd.threads(1):  # Dask already keeps every core busy
        return speech.segments_of(demo.speech_probabilities(model, speech.frames_of(samples)), len(samples))


def find_speech_in_all(client: Client, model: nd.Model, recordings: list[Path]) -> Iterator[Segments | Exception]:
    """A result for each recording, in order."""
    sent = client.scatter(model, broadcast=True, hash=False)
    for future in client.map(find_speech, [path.resolve() for path in recordings], model=sent, pure=False):
        yield future.result()


def local_cluster(workers: int | None = None) -> LocalCluster:
    """A process for each core, reachable from this machine only."""
    return LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m examples.many_recordings", description=__doc__)
    parser.add_argument("recordings", nargs="+", type=Path)
    parser.add_argument("--scheduler", help="the address of a running Dask scheduler")
    options = parser.parse_args()
    failed = False
    with nullcontext(options.scheduler) if options.scheduler else local_cluster() as cluster, Client(cluster) as client:
        results = find_speech_in_all(client, demo.load_silero(), options.recordings)
        for path, result in zip(options.recordings, results, strict=True):
            if isinstance(result, Exception):
                print(result, file=sys.stderr)
                failed = True
            else:
                times = ", ".join(f"{start / speech.RATE:.2f}-{end / speech.RATE:.2f} s" for start, end in result)
                print(f"{path}: {times or 'no speech'}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
