"""The device that computes on a CUDA GPU, with PyTorch and Triton."""
