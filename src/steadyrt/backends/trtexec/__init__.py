"""TensorRT through the user's own trtexec."""
