"""check_op fails when it should. The faulty platforms run generic, and spoil one thing."""

import attrs
import numpy as np
import pytest

import nd
from nd import kernels
from nd._core import dispatch, plugins
from nd._core.declaration import changed_attributes
from nd.positional import Arg, Convention
from nd.testing import check_op


@pytest.fixture(autouse=True)
def _keep_faults_to_this_file():
    registers = (nd.registry._ops, plugins.declared_platforms)
    before = [set(register) for register in registers]
    yield
    for register, kept in zip(registers, before, strict=True):
        for key in set(register) - kept:
            if not getattr(register[key], "__module__", "").startswith("nd."):
                del register[key]


def generic(call, purpose="kernel"):
    return dispatch.prepare(call, "generic", purpose)


def swapped_gates(call):
    def swap(weights):
        i, f, g, o = np.split(weights, 4, axis=-1)
        return np.concatenate([f, i, g, o], axis=-1)

    return lambda x, Wx, Wr, b, *rest: generic(call)(x, swap(Wx), swap(Wr), b if b is None else swap(b), *rest)


def ignored_activation(call):
    kept = {name: value for name, value in changed_attributes(call.op).items() if not name.startswith("output_")}
    return generic(attrs.evolve(call, op=type(call.op)(**kept)))


def wrong_shape(call):
    return lambda *inputs: [y.swapaxes(0, 1) for y in generic(call)(*inputs)]


def changed_input(call):
    def run(x, *rest):
        outputs = generic(call)(x, *rest)
        if x.flags.writeable:
            x[-1:] = 0
        return outputs

    return run


def ignored_strides(call):
    return lambda x, *rest: generic(call)(x.ravel("K").reshape(x.shape), *rest)


@pytest.mark.parametrize(
    ("prepare", "complaint"),
    [
        (swapped_gates, "disagrees with generic"),
        (ignored_activation, r"(?s)disagrees with generic.*output_activation="),
        (wrong_shape, "contradicts inference"),
        (changed_input, "changes an input: x"),
        (ignored_strides, "depends on how its inputs are stored.*when x is column-major\n"),
    ],
)
def test_a_faulty_kernel_is_caught(prepare, complaint):
    kernels.kernel("lstmLayer", platform=prepare.__name__, prepared=True)(prepare)
    with pytest.raises(AssertionError, match=complaint):
        check_op("lstmLayer", platforms=[prepare.__name__])


def test_a_wrong_gradient_is_caught_and_the_call_is_the_smallest():
    nd.kernel("lstmLayer", platform="wrong_gradient", prepared=True)(generic)

    @nd.gradient("lstmLayer", platform="wrong_gradient", prepared=True)
    def prepare(call):
        def run(*inputs):
            outputs, backward = generic(call, "gradient")(*inputs)
            return outputs, lambda *seeds: [-g if at == 1 else g for at, g in enumerate(backward(*seeds))]

        return run

    smallest = r"lstmLayer\(float32\[1, 1, 1\], float32\[1, 4\], float32\[1, 4\]\)"
    with pytest.raises(AssertionError, match=f"gradient of Wx.*\nThe smallest failing call is {smallest}"):
        check_op("lstmLayer", platforms=["wrong_gradient"])


def test_a_backward_pass_that_ignores_strides_is_caught():
    nd.kernel("lstmLayer", platform="dense_backward", prepared=True)(generic)

    @nd.gradient("lstmLayer", platform="dense_backward", prepared=True)
    def prepare(call):
        def run(*inputs):
            outputs, backward = generic(call, "gradient")(*inputs)
            return outputs, lambda *seeds: backward(*[g if g is None else g.ravel("K").reshape(g.shape) for g in seeds])

        return run

    with pytest.raises(
        AssertionError, match=r"depends on how its arrays are stored.*the gradient of \w+ is column-major"
    ):
        check_op("lstmLayer", platforms=["dense_backward"])


def declare_relu(name, slope):
    @nd.op(name)
    class Relu:
        def signature(self, M, N):
            return dict(x=nd.Float[M, N]), dict(y=nd.Float[M, N])

    def relu(op, x):
        return np.where(x > 0, x, x.dtype.type(0))

    nd.kernel(name, platform="generic")(relu)
    nd.gradient(name, platform="generic")(lambda op, x: (relu(op, x), lambda g: (g * slope(x)).astype(x.dtype)))


def test_finite_differences_pass_a_kink_and_catch_a_slope_that_is_slightly_off():
    declare_relu("rightRelu", lambda x: x > 0)
    assert check_op("rightRelu").slopes > 20
    declare_relu("wrongRelu", lambda x: (x > 0) * 1.0001)
    with pytest.raises(AssertionError, match="finite differences"):
        check_op("wrongRelu")


def test_rare_valid_calls_fail_the_check_until_there_is_an_example():
    @nd.op("picky")
    class Picky:
        def infer(self, x):
            if x.ndim != 6:
                raise nd.ShapeError("x must have rank 6")
            return dict(y=x)

    nd.kernel("picky", platform="generic")(lambda op, x: x.copy())
    with pytest.raises(AssertionError, match=r"(?s)too few.*rank 6"):
        check_op("picky", calls=8)
    Picky.examples = [nd.Example((1, 2, 1, 3, 1, 2))]
    assert check_op("picky").valid >= 40


def test_a_declaration_that_lets_too_much_through_is_caught():
    @nd.op("careless")
    class Careless:
        def infer(self, a, b):
            return dict(y=nd.Spec(a.dtype, a.shape))

    nd.kernel("careless", platform="generic")(lambda op, a, b: (a + b.reshape(a.shape)).astype(a.dtype))
    with pytest.raises(AssertionError, match="generic raises ValueError"):
        check_op("careless")


def test_positions_that_lose_an_attribute_are_caught():
    @nd.op("lossy")
    class Lossy:
        count: int = 0
        convention = Convention(iargs=[Arg("count", convert=bool)])

        def signature(self, N):
            return dict(x=nd.Float[N]), dict(y=nd.Float[N])

    nd.kernel("lossy", platform="generic")(lambda op, x: x.copy())
    with pytest.raises(AssertionError, match=r"round-trip|convention"):
        check_op("lossy")


def test_a_platform_that_declines_everything_does_not_pass():
    nd.kernel("Relu", platform="idle", declines=lambda op, x: "it is idle")(lambda op, x: x)
    with pytest.raises(AssertionError, match="idle accepted only 0 calls"):
        check_op("Relu", platforms=["idle"], calls=4)


def test_an_op_can_allow_a_larger_error():
    @nd.op("rough")
    class Rough:
        def signature(self, N):
            return dict(x=nd.Typed("int32")[N]), dict(y=nd.Typed("int32")[N])

    nd.kernel("rough", platform="generic")(lambda op, x: x.copy())
    nd.kernel("rough", platform="rounds_up")(lambda op, x: x + 1)
    with pytest.raises(AssertionError, match="rounds_up disagrees"):
        check_op("rough")
    Rough.allowed_error = lambda self, output: 1
    assert check_op("rough") == check_op("rough")
