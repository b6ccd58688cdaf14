"""The recurrent ops on oneDNN, through its C API. The library is loaded by the first call that it could run."""

import functools

from nd.platforms import sweeping

from .engine import Engine
from .support import declines

sweeping.register("onednn", Engine, declines, functools.partial(declines, training=True))
