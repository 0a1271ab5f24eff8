import pytest

from tests.backends.conformance import Conformance
from tests.gpu.cards import gpu
from trueridge._backends.registry import open_cpu
from trueridge._backends.resources import Resources


class TestTiles(Conformance):
    @pytest.fixture(params=[10**9, 5 * 10**6], ids=["roomy", "tight"])
    def backend(self, request):
        with open_cpu(Resources(1, 10**9)) as cpu:
            yield gpu(cpu, memory=request.param)


class TestTriton(Conformance):
    @pytest.fixture
    def backend(self):
        with open_cpu(Resources(1, 10**9)) as cpu:
            yield gpu(cpu, fused=True)
