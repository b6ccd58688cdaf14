"""A step written in torch, turned into a model.

Every call of `scan` runs the step on stand-ins, which only lists the functions that it calls (`recording`, `draws`).
That list is a `Program`, and the key to its model. Only a new program is run again, down to torch's ATen operators,
and rewritten in nd's ops (`translation`, `aten`).
"""
