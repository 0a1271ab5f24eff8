"""A bad model file gets a ValueError that says why, and nothing worse."""

import copy
import io
import json
import warnings
import zipfile
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trueridge as tr
from tests.io.model_file.models import answers
from trueridge._io.model_file import archive
from trueridge._system.resources import Resources

FILES = sorted((Path(__file__).parents[2] / "fixtures").glob("*/*.model"))
GOOD = FILES[0].with_name("kernel-ridge.model")
COEFFICIENTS = "arrays/estimator/fitted/predictor/coefficients.npy"
read_once = cache(archive.read)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("refused") / "bad.model"


def repacked(changes, compression=zipfile.ZIP_STORED):
    """Return the good file with some members replaced, and a checksum that matches."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(GOOD) as old, zipfile.ZipFile(buffer, "w", compression) as new:
        new.comment = bytes(64)
        for name, content in ({name: old.read(name) for name in old.namelist()} | changes).items():
            new.writestr(name, content)
    body = buffer.getvalue()[:-64]
    return body + sha256(body).hexdigest().encode()


def npy(array=None, **header):
    buffer = io.BytesIO()
    if header:
        np.lib.format.write_array_header_1_0(buffer, header | {"fortran_order": False})
    else:
        np.save(buffer, array)
    return buffer.getvalue()


def claiming_a_gigabyte():
    content = bytearray(GOOD.read_bytes())
    entry = content.index(b"PK\x01\x02")
    content[entry + 24 : entry + 28] = (10**9).to_bytes(4, "little")
    return bytes(content)


NEWER = json.dumps({"format": "trueridge model", "version": 4})
BAD = {
    "empty": (b"", "not a trueridge model"),
    "a table": (b"a,b\n1,2\n", "not a trueridge model"),
    "another archive": (repacked({"model.json": "{}"}), "not a trueridge model"),
    "truncated": (GOOD.read_bytes()[:-200], "truncated"),
    "appended to": (GOOD.read_bytes() + b"\n", "checksum"),
    "newer": (repacked({"model.json": NEWER}), "version 4.*pip install --upgrade"),
    "a bomb": (repacked({"zeros": bytes(10**6)}, zipfile.ZIP_DEFLATED), "no compressed parts"),
    "false sizes": (claiming_a_gigabyte(), "oversized"),
    "a false shape": (repacked({COEFFICIENTS: npy(descr="<f8", shape=(10**12,))}), "stated size"),
    "a pickle": (repacked({COEFFICIENTS: npy(np.array([print]))}), "not a plain array"),
    "a wrong shape": (repacked({COEFFICIENTS: npy(np.ones((19, 2)))}), r"shape \(any, 1\)"),
    "not finite": (repacked({COEFFICIENTS: npy(np.full((19, 1), np.nan))}), "must be finite"),
    "deep": (repacked({"model.json": "[" * 10**5}), "damaged"),
}


@pytest.mark.parametrize("case", BAD)
def test_the_reason_is_given(case, path):
    content, reason = BAD[case]
    path.write_bytes(content)
    with pytest.raises(ValueError, match=rf"bad\.model.*{reason}"):
        tr.load(path)


def test_a_file_larger_than_memory_is_refused_unread(monkeypatch):
    monkeypatch.setattr(Resources, "of", lambda: Resources(1, 500))
    with pytest.raises(ValueError, match="too large"):
        tr.load(GOOD)


@settings(max_examples=200)
@given(st.data())
def test_any_changed_or_lost_byte_is_noticed(path, data):
    content = bytearray(GOOD.read_bytes())
    ends = st.integers(-1200, 100)  # where the archive's own records are
    place = data.draw(st.integers(0, len(content) - 1) | ends)
    if data.draw(st.booleans()):
        content[place] ^= data.draw(st.integers(1, 255))
    else:
        del content[place:]
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"bad\.model"):
        tr.load(path)


@given(st.integers(0, 127), st.binary(min_size=1, max_size=4))
def test_a_garbled_array_header_is_refused_or_harmless(path, place, garbage):
    with zipfile.ZipFile(GOOD) as good:
        member = good.read(COEFFICIENTS)
    path.write_bytes(repacked({COEFFICIENTS: member[:place] + garbage + member[place + 1 :]}))
    with suppress(ValueError):
        assert tr.load(path).dual_coef_.shape == (20,)


@pytest.mark.parametrize("value", [np.ones(1), "\ud800", None, 1])
@pytest.mark.parametrize("name", ["preprocessing", "missing"])
def test_a_field_of_the_wrong_type_is_named(path, name, value):
    document = copy.deepcopy(read_once(GOOD.with_name("table.model")))
    document["table"][name] = value
    archive.write(path, document)
    with pytest.raises(ValueError, match=rf"model\.table\.{name} is malformed"):
        tr.load(path)


def places(value):
    """Yield each container with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


SCALARS = st.sampled_from([None, True, -1, 0, 1, 2, 10**30, -1.0, 0.0, 1e300, "", "rbf", "primal"])
ARRAYS = st.builds(
    lambda shape, value: np.full(shape, value),
    st.lists(st.sampled_from([0, 1, 2, 3, 19, 20]), max_size=2),
    st.sampled_from([-1, 0, 99, True, -1.0, 1.0, np.inf, np.nan]),
)
TAGS = st.sampled_from(["array", "kernel", "sparse", "tuple", "pairs", "strings", "objects"])
VALUES = st.recursive(
    SCALARS | ARRAYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TAGS, inner, max_size=1),
    max_leaves=3,
)


@settings(max_examples=300)
@given(st.sampled_from(FILES), st.data())
def test_a_wrong_field_under_a_right_checksum_raises_nothing_but_value_errors(path, file, data):
    document = copy.deepcopy(read_once(file))
    container, key = data.draw(st.sampled_from(list(places(document))))
    if data.draw(st.integers(0, 7)):
        container[key] = data.draw(VALUES)
    else:
        del container[key]
    archive.write(path, document)
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        found = answers(tr.load(path))
        assert not np.any(found.get("error_bound", 0) < 0)
