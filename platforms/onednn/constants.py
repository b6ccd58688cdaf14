"""The numbers of oneDNN's C API, under the names that its headers give them. They are the same from 3.2 to 3.13."""

from enum import IntEnum

MAX_NDIMS = 12
ENGINE_CPU = 1
STREAM_IN_ORDER = 1
RUNTIME_OMP = 2
FORMAT_TAG_ANY = 1
SCRATCHPAD_MODE_USER = 1
SCALE_PER_COLUMN = 0b11000  # a mask of the axes g and o, in ldigo


class Status(IntEnum):
    SUCCESS = 0
    OUT_OF_MEMORY = 1
    UNIMPLEMENTED = 3


class DataType(IntEnum):
    F32 = 3
    S8 = 5
    U8 = 6


class Propagation(IntEnum):
    FORWARD_TRAINING = 64
    FORWARD_INFERENCE = 96
    BACKWARD = 128


class Unidirectional(IntEnum):
    LEFT2RIGHT = 1
    RIGHT2LEFT = 2


class Eltwise(IntEnum):
    RELU = 32
    TANH = 33
    LOGISTIC = 41


class Query(IntEnum):
    IMPL_INFO_STR = 8
    EXEC_ARG_MD = 255


class Arg(IntEnum):
    """The role of a tensor in a primitive. A reorder's source and destination are those of a layer."""

    SRC_LAYER = 1
    SRC_ITER = 2
    SRC_ITER_C = 3
    DST_LAYER = 17
    DST_ITER = 18
    DST_ITER_C = 19
    WEIGHTS_LAYER = 33
    WEIGHTS_ITER = 34
    WEIGHTS_PEEPHOLE = 35
    WEIGHTS_PROJECTION = 36
    BIAS = 41
    WORKSPACE = 64
    SCRATCHPAD = 80

    @property
    def diff(self) -> int:
        """The role of this tensor's gradient."""
        return self + 128
