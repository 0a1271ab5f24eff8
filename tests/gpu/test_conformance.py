import pytest

from tests.gpu.devices import gpu
from tests.products.conformance import Conformance
from trueridge._products.devices import open_cpu
from trueridge._system.resources import Resources


class TestTiles(Conformance):
    @pytest.fixture(params=[10**9, 5 * 10**6], ids=["roomy", "tight"])
    def device(self, request):
        with open_cpu(Resources(1, 10**9)) as cpu:
            yield gpu(cpu, memory=request.param)


class TestTriton(Conformance):
    @pytest.fixture
    def device(self):
        with open_cpu(Resources(1, 10**9)) as cpu:
            yield gpu(cpu, triton=True)
