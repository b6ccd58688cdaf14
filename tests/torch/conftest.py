import pytest
import torch


@pytest.fixture(autouse=True)
def one_thread():
    """On tensors this small, torch's threads only spin, and crawl when other tests share the cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
