"""The Python side of a sweep: sizing its buffers, dividing it among threads and calling its kernels."""
