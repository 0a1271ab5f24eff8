"""The back end that computes on a CUDA card, with PyTorch and Triton."""
