"""Tensor ops, under their ONNX names."""
