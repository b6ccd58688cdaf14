"""The cells in NumPy, with hand-written gradients. They share no code with the steps of nd."""
