"""Models from the zips that Deeplearning4j's ModelSerializer writes, read without a JVM."""

from .archive import holds_model
from .network import read

__all__ = ["holds_model", "read"]
