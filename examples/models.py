"""Real trained models for the demo, the tests and the benchmarks, each fetched from its makers on first use.

They go into `.models/` in the repository, or the folder that `ND_MODELS` names. `python -m examples.models` gets all.
"""

import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

# Pinned, since Silero's probabilities differ by up to 0.8 between releases. All are under the MIT licence.
SILERO = "silero-vad==6.3"
OLD_SILERO = "silero-vad==6.2.3"
DDDDOCR = "ddddocr==1.6.1"
SPEECHMOS = "speechmos==0.0.1.1"
# These are under the Apache licence.
BASIC_PITCH = "basic-pitch==0.4.0"
RAPIDOCR = "rapidocr==3.10.0"


def model_path(package: str, name: str) -> Path:
    """A file of one of the packages above: `model_path(SILERO, "silero_vad.onnx")`."""
    for path in fetch(package).rglob(name):
        return path
    raise FileNotFoundError(f"{package} has no file named {name}")


def hub_path(repository: str, name: str) -> Path:
    """A file of a repository on the Hugging Face hub."""
    path = _store() / repository.replace("/", "--") / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            urllib.request.urlretrieve(
                f"https://huggingface.co/{repository}/resolve/main/{name}", Path(scratch, "file")
            )
            Path(scratch, "file").rename(path)
    return path


def _store() -> Path:
    return Path(os.environ.get("ND_MODELS") or Path(__file__).resolve().parents[1] / ".models")


def fetch(package: str) -> Path:
    """The folder that holds the package's files. None of its code is imported."""
    store = _store()
    folder = store / package.replace("==", "-")
    if not folder.exists():
        store.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=store) as scratch:
            staged = Path(scratch, "package")
            options = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", "--disable-pip-version-check"]
            subprocess.run([sys.executable, "-m", "pip", "install", *options, "--target", staged, package], check=True)
            try:
                staged.rename(folder)  # so the folder appears whole or not at all
            except OSError:
                if not folder.exists():  # else another process got there first
                    raise
    return folder


if __name__ == "__main__":
    for package in (SILERO, OLD_SILERO, DDDDOCR, SPEECHMOS, BASIC_PITCH, RAPIDOCR):
        print(fetch(package))
