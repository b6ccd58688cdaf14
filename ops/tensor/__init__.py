"""Tensor ops, under their ONNX names and in the form of the current opset."""
