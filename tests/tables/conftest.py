import pytest

from trueridge._tables.options import ReadOptions
from trueridge._tables.reading import read_table


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, exactly as given."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(save):
    return lambda content, **options: read_table(save(content), ReadOptions(**options))


@pytest.fixture
def column(read):
    """Read cells as the column "v" of a file with semicolons, in which no notation is presumed."""

    def column(*cells, **options):
        return read("k;v\n" + "".join(f"k;{cell}\n" for cell in cells), **options).column("v")

    return column
