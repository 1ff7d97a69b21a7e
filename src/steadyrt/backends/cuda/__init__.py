"""The GPU timing loop, for any runtime that can enqueue work on a CUDA stream."""
