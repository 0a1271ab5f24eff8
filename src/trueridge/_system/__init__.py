"""This machine: its threads, its memory, and the safe use of its BLAS."""
