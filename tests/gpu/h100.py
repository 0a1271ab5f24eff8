"""Takes the real launches as far as they go without a GPU: to machine code for an H100.

Triton cannot compile under its interpreter, so the tests call this in a process of its own.
"""

import os


class _Driver:
    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", 90, 32)


def compiled(cases, cache):
    """For each (kernel, type, features, vectors), return the code of a block and of a product."""
    os.environ.pop("TRITON_INTERPRET", None)
    os.environ["TRITON_CACHE_DIR"] = cache
    import torch
    import triton

    from trueridge._products.cuda.launch import TritonTiles

    triton.runtime.driver.set_active(_Driver())
    run = triton.JITFunction.run
    found = []

    def compile_only(program, *arguments, **options):
        found.append(dict(run(program, *arguments, **options | {"warmup": True}).asm))

    triton.JITFunction.run = compile_only
    for kernel, kind, features, vectors in cases:
        dtype = getattr(torch, kind)
        X = torch.ones(features, 20, dtype=dtype)
        V = torch.ones(20, vectors, dtype=dtype)
        fused = TritonTiles(kernel, X[:, 0].clone() if kind == "float64" else None, 2**20)
        fused.block(X, X[:, :1])
        fused.sums(X[:, :1], X, V)
    return list(zip(found[::2], found[1::2], strict=True))
