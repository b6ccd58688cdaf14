"""Models from .keras and .h5 files, read with h5py alone."""

from nd.interop.extras import needing as _needing

with _needing("keras", "a Keras file"):
    from .network import read

__all__ = ["read"]
