"""A small file that unpacks past a limit is refused before it takes the memory."""

import gzip
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from trueridge._tables.options import TableError
from trueridge._tables.reading import read_table

READ_UNDER_A_CAP = """
import resource, sys
import psutil
from trueridge._tables.options import TableError
from trueridge._tables.reading import read_table

read_table(sys.argv[1])  # This starts Arrow's threads and pools, which reserve much at once.
cap = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[2:]:
    try:
        read_table(path)
    except TableError as error:
        print(error)
"""


def workbook_of_one_text(path, length, cells):
    openpyxl.Workbook().save(path.with_name("empty.xlsx"))
    rows = "".join(f'<row><c r="A{i + 1}" t="s"><v>0</v></c></row>' for i in range(cells))
    parts = {
        "xl/sharedStrings.xml": f"<sst><si><t>{'x' * length}</t></si></sst>",
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>",
    }
    with zipfile.ZipFile(path.with_name("empty.xlsx")) as old, zipfile.ZipFile(path, "w") as new:
        for name in {*old.namelist(), *parts}:
            new.writestr(name, parts.get(name) or old.read(name))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
def test_files_of_gigabytes_are_refused_under_a_cap_on_memory(tmp_path):
    pq.write_table(pa.table({"a": ["x", "y"]}), tmp_path / "small")
    texts = pa.DictionaryArray.from_arrays(np.zeros(30_000, "i4"), ["x" * 100_000])
    pq.write_table(pa.table({"a": texts}), tmp_path / "parquet", store_schema=False)
    workbook_of_one_text(tmp_path / "xlsx", 100_000, 30_000)
    (tmp_path / "gz").write_bytes(gzip.compress(b"x" * 999_999 + b"\n") * 3000)
    paths = [tmp_path / name for name in ("small", "parquet", "xlsx", "gz")]
    command = [sys.executable, "-c", READ_UNDER_A_CAP, *paths]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert said.count("unpacks to more than") == 3


@pytest.mark.parametrize("kind", ["csv", "parquet", "npy", "npz"])
@pytest.mark.parametrize(("limit", "message"), [("ROWS", "2 rows"), ("CELL_LENGTH", "2 charac")])
def test_each_format_keeps_to_the_limits(tmp_path, monkeypatch, kind, limit, message):
    path = tmp_path / f"a.{kind}"
    cells = np.array(["abc", "b", "c", "d", "e"])
    {
        "csv": lambda: path.write_text("x\n" + "\n".join(cells)),
        "parquet": lambda: pq.write_table(pa.table({"x": cells}), path),
        "npy": lambda: np.save(path, cells),
        "npz": lambda: np.savez(path, X=cells),
    }[kind]()
    monkeypatch.setattr(f"trueridge._tables.formats.source.MAX_{limit}", 2)
    with pytest.raises(TableError, match=f"more than {message}"):
        read_table(path)
