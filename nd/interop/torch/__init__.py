"""nd inside PyTorch: drop-in recurrent layers, a fast loop over any cell, and ops and models under autograd."""

from nd.interop.extras import needing as _needing

with _needing("torch", "nd.interop.torch"):
    from .cells import GRUCell, LSTMCell, RNNCell
    from .functions import function
    from .layers import GRU, LSTM, RNN
    from .scanning import scan
    from .swapping import freeze, swap

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell", "freeze", "function", "scan", "swap"]
