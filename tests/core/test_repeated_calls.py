"""A call that comes again skips binding and planning. It must still mean what it says."""

from decimal import Decimal

import numpy as np
import pytest

import nd

rng = np.random.default_rng(5)
x, Wx, Wr, b, first, second = (rng.normal(size=s) for s in [(5, 3, 4), (4, 24), (6, 24), (24,), (3, 6), (3, 6)])


def test_inputs_follow_their_names_in_any_order():
    expected = nd.ops.lstmLayer(x, Wx, Wr, b, None, first, second).h
    for _ in range(3):
        np.testing.assert_array_equal(nd.ops.lstmLayer(x, Wx, Wr, hI=first, cI=second, b=b).h, expected)
        np.testing.assert_array_equal(nd.ops.lstmLayer(x, Wx, Wr=Wr, cI=second, b=b, hI=first).h, expected)


def test_the_kind_of_result_follows_the_arguments_of_each_call():
    for given, kind in [(x, np.ndarray), (nd.NDArray(x), nd.NDArray), (nd.constant(x), np.ndarray)] * 2:
        assert type(nd.ops.lstmLayer(given, Wx, Wr).h) is kind


def test_values_are_checked_and_read_on_every_call():
    for make in (np.array, tuple, list):
        for _ in range(2):
            assert not nd.ops.lstmLayer(x, Wx, Wr, seqLen=make([5, 0, 3])).h[:, 1].any()
            assert nd.ops.lstmLayer(x, Wx, Wr, seqLen=make([5, 5, 3])).h[:, 1].all()
            with pytest.raises(nd.ArgumentError, match=r"seqLen\[1\] is 7"):
                nd.ops.lstmLayer(x, Wx, Wr, seqLen=make([5, 7, 3]))


def test_an_array_that_gives_a_shape_or_an_attribute_is_read_on_every_call():
    for shape, perm in [((15, 4), (0, 2, 1)), ((2, 30), (2, 1, 0))] * 2:
        assert nd.ops.Reshape(x, np.array(shape))[0].shape == shape
        assert nd.ops.Transpose(x, perm=np.array(perm))[0].shape == x.transpose(perm).shape


def test_attributes_and_absent_inputs_are_read_on_every_call():
    for clip, state in [(0.1, first), (0.3, None), (0.2, first)]:
        made = nd.ops.lstmLayer(x, Wx, Wr, cell_clip=clip, hI=state)
        assert abs(made.cL).max() == clip
        np.testing.assert_array_equal(made.h, nd.ops.lstmLayer(x.tolist(), Wx, Wr, None, None, state, cell_clip=clip).h)
    with pytest.raises(nd.ArgumentError, match="lstmLayer: cell_clip"):
        nd.ops.lstmLayer(x, Wx, Wr, cell_clip=[1.0], hI=first)


@pytest.mark.parametrize("alpha", [Decimal("0.375"), 0.625 + 0j])
def test_a_number_is_read_as_the_equal_float_whose_plan_it_would_share(alpha):
    for given in (alpha, float(alpha.real), alpha):
        assert nd.ops.LeakyRelu(np.array(-1.0), alpha=given)[0] == -alpha


def test_an_input_that_bargs_promise_is_missed_on_every_call():
    lists = dict(iargs=[0, 0, 2, 0, 0], targs=[0.0], bargs=[True, False, False, False, False, True, False, False])
    nd.execute("lstmLayer", [x, Wx, Wr, b], **lists)
    with pytest.raises(nd.ArgumentError, match="bargs say that b is given"):
        nd.execute("lstmLayer", [x, Wx, Wr, None], **lists)


def test_infer_refuses_an_unknown_platform():
    with pytest.raises(nd.ArgumentError, match=r"lstmLayer: platform is 'numbaa'.*did you mean numba"):
        nd.infer("lstmLayer", [x, Wx, Wr], platform="numbaa")
