"""NumPy kernels of the tensor ops. Each is prepared once for a call shape, so that a call does little but the maths."""

from . import (  # noqa: F401  (importing a module registers its kernels)
    elementwise,
    indexing,
    layout,
    matrices,
    normalization,
    quantization,
    reductions,
    resizing,
    sampling,
    spectra,
    windows,
)
