import pytest

from tests.products.conformance import Conformance
from trueridge._products import cpu
from trueridge._products.devices import open_cpu
from trueridge._system.resources import Resources


class TestFused(Conformance):
    @pytest.fixture(params=[Resources(1, 10**9), Resources(3, 2 * 10**7)], ids=["roomy", "tight"])
    def device(self, request, monkeypatch):
        monkeypatch.setattr(cpu, "WORTH_COMPILING", 0)
        with open_cpu(request.param) as opened:
            yield opened


class TestTiled(Conformance):
    @pytest.fixture
    def device(self, monkeypatch):
        monkeypatch.setattr(cpu, "WORTH_COMPILING", float("inf"))
        with open_cpu(Resources(2, 10**7)) as opened:
            yield opened
