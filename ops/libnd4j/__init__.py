"""libnd4j's tensor ops, losses and updaters, under its names. Each is defined by other ops, and so has no kernel."""

from . import (  # noqa: F401  (importing a module declares its ops)
    arithmetic,
    convolution,
    indexing,
    joining,
    layers,
    layout,
    losses,
    reductions,
    slicing,
    updaters,
)
