"""ONNX Runtime, on its CPU, CUDA and TensorRT providers."""
