"""PyTorch on the CPU and on CUDA: eager, with cuDNN's autotuning, and compiled by Inductor."""
