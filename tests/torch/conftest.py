import contextlib
import weakref

import pytest
import torch

import nd
from nd.settings import thread_limit


@pytest.fixture(autouse=True)
def one_thread():
    """On tensors this small, torch's threads only spin, and crawl when other tests share the cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def on_kernels():
    """Most calls as small as a test's would be left to torch, and torch compared with itself."""
    with nd.use("numba"):
        yield


@pytest.fixture(params=["on kernels", "by cost"])
def either_way(request):
    with nd.use("numba") if request.param == "on kernels" else contextlib.nullcontext():
        yield


@pytest.fixture
def calls(monkeypatch):
    """The inputs, outputs and thread limit of each call that reaches nd, and a weak reference to any backward pass."""
    seen = []

    def execute(op, inputs, **options):
        seen.append(dict(inputs=inputs, outputs=nd.execute(op, inputs, **options), threads=thread_limit()))
        return seen[-1]["outputs"]

    def vjp(op, inputs, **options):
        outputs, backward = nd.vjp(op, inputs, **options)
        seen.append(dict(inputs=inputs, outputs=outputs, threads=thread_limit(), backward=weakref.ref(backward)))
        seen[-1]["wrt"] = options.get("wrt")
        return outputs, backward

    monkeypatch.setattr("nd.interop.torch.sweep.execute", execute)
    monkeypatch.setattr("nd.interop.torch.sweep.vjp", vjp)
    return seen
