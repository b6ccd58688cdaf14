"""Every recurrent op in NumPy, written to be read beside the equations in `ops/recurrent/cells.py`."""

from nd.platforms import sweeping

from .engine import NumpyEngine

sweeping.register("generic", NumpyEngine)
