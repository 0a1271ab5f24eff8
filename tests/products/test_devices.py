import pytest

from trueridge import KernelRidge
from trueridge._products import devices
from trueridge._products.interfaces import UnavailableError

X = [[0.0], [1.0]]
y = [0.0, 1.0]


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "cuda:x", "dask+cuda:1", "CPU", None])
def test_an_unknown_name_is_refused(name):
    with pytest.raises(ValueError, match='backend must be "cpu", "cuda"'):
        KernelRidge(backend=name).fit(X, y)


@pytest.mark.parametrize(("name", "extra"), [("cuda", "gpu"), ("cuda:1", "gpu"), ("dask", "dask")])
def test_a_missing_extra_is_named(monkeypatch, name, extra):
    monkeypatch.setattr(devices, "find_spec", lambda package: None)
    with pytest.raises(UnavailableError, match=rf"pip install 'trueridge\[{extra}\]'"):
        KernelRidge(backend=name).fit(X, y)
