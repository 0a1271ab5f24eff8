"""The GPU that the tests use: a real one where there is one."""

import torch

from trueridge._products.cuda.device import CudaDevice
from trueridge._products.cuda.gpu import Gpu

DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")


def gpu(cpu, *, triton=False, memory=10**9):
    return CudaDevice(cpu, Gpu(DEVICE, memory, cores=cpu.resources.threads), triton=triton)
