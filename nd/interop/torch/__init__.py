"""Drop-in recurrent layers for PyTorch, which run on nd's kernels wherever those are faster."""

from nd.interop.extras import needing as _needing

with _needing("torch", "nd.interop.torch"):
    from .cells import GRUCell, LSTMCell, RNNCell
    from .layers import GRU, LSTM, RNN
    from .swapping import freeze, swap

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell", "freeze", "swap"]
