"""nd beside torch, onnxruntime and OpenVINO. Start with `python -m benchmarks --help`."""
