import gc
import pickle
import weakref

import numpy as np
import pytest

import nd
from nd.constants import derived


def test_views_share_memory_and_dup_does_not():
    base = np.arange(24.0).reshape(2, 3, 4)
    array = nd.NDArray(base)
    copy = array.dup("f")
    array.permute(2, 0, 1)[3, 1, 2].assign(-1)
    array.reshape(6, 4)[0].assign([9, 8, 7, 6])
    assert base[1, 2, 3] == -1 and base[0, 0].tolist() == [9, 8, 7, 6]
    assert np.array_equal(copy, np.arange(24.0).reshape(2, 3, 4))
    assert (array.order, copy.order, array[:, ::2].order) == ("c", "f", None)
    assert array.spec == nd.Spec("float64", (2, 3, 4))


def test_assign_takes_whole_numbers_by_their_values_and_never_wraps_them():
    codes = nd.NDArray(np.zeros(2, "uint8")).assign([3, 200])
    for values in ([1, 300], -1, np.array([1, 2**63], "uint64")):
        with pytest.raises(nd.DTypeError, match="does not fit uint8"):
            codes.assign(values)
    assert np.asarray(codes).tolist() == [3, 200]


def test_permute_takes_its_axes_as_reshape_takes_its_sizes():
    array = nd.NDArray(np.zeros((2, 3, 4)))
    assert array.permute((2, 0, 1)).shape == array.permute(2, 0, 1).shape == (4, 2, 3)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda a: a.permute(0, 0),
        lambda a: a.permute("x"),
        lambda a: a.permute(),
        lambda a: a.reshape(5),
        lambda a: a.assign([1, 2]),
        lambda a: a.assign(1j),
        lambda a: nd.constant(a).assign(0),
        lambda a: nd.NDArray([[1], [2, 3]]),
        lambda a: nd.NDArray(np.ma.masked_array([1])),
        lambda a: nd.constant(np.broadcast_to(0.0, (2**50,))),
    ],
)
def test_misuse_is_an_nd_error(misuse):
    with pytest.raises(nd.Error):
        misuse(nd.NDArray(np.zeros((2, 3))))


def test_dlpack_shares_an_array_both_ways_and_copies_a_constant():
    base = np.zeros(3)

    class OnlyDLPack:
        __dlpack__, __dlpack_device__ = base.__dlpack__, base.__dlpack_device__

    assert np.shares_memory(np.from_dlpack(nd.NDArray(base)), base)
    assert np.shares_memory(np.asarray(nd.NDArray(OnlyDLPack())), base)
    fixed = nd.constant(base)
    assert not np.shares_memory(np.from_dlpack(fixed), np.asarray(fixed))


def test_a_constant_cannot_change():
    base = np.ones((2, 3), ">f4")
    fixed = nd.constant(base)
    base[...] = 2
    assert np.asarray(fixed).tolist() == [[1] * 3] * 2 and fixed.dtype.isnative
    with pytest.raises(ValueError, match="WRITEABLE"):
        np.asarray(fixed).flags.writeable = True
    assert fixed[0].is_constant and pickle.loads(pickle.dumps(fixed)).is_constant and not fixed.dup().is_constant


def test_derived_values_are_kept_for_constants_only_and_go_with_them():
    first, second, third = (np.asarray(nd.constant([value])) for value in (1.0, 2.0, 3.0))
    plain = np.zeros(1)
    assert derived([first, plain], "sum", object) is not derived([first, plain], "sum", object)
    assert derived([first, second], "sum", object) is derived([first, second], "sum", object)
    assert derived([first, second], "sum", object) is not derived([first, third], "sum", object)
    packed = weakref.ref(derived([first], "packed", lambda: np.zeros(9)))
    joined = weakref.ref(derived([first, third], "joined", lambda: np.zeros(9)))
    assert joined() is not None
    del third
    assert packed() is not None and joined() is None
    del first
    gc.collect()
    assert packed() is None
