"""The card that the tests use: a real one where there is one."""

import torch

from trueridge._backends.gpu.backend import Gpu
from trueridge._backends.gpu.card import Card

DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")


def gpu(cpu, *, fused=False, memory=10**9):
    return Gpu(cpu, Card(DEVICE, memory, cores=cpu.resources.threads), fused=fused)
