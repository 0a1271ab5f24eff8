"""Read tables whose columns have types: Parquet, NumPy's files, and DataFrames."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from trueridge._tables.formats.source import Block, Source, block_rows, check_width
from trueridge._tables.options import TableError, quote


def open_parquet(path: Path) -> Source:
    pa.array(pd.array([], "period[D]"))  # This tells Arrow how pandas stores periods.
    names = pq.read_schema(path).names

    def blocks() -> Iterator[Block]:
        first = 1
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            for batch in file.iter_batches(block_rows(len(names))):
                yield Block(list(map(_simplify, batch.columns)), first + np.arange(len(batch)))
                first += len(batch)

    return Source(names, blocks)


def open_npy(path: Path, filename: str) -> Source:
    return _from_arrays({"x": np.load(path, mmap_mode="r", allow_pickle=False)}, filename)


def open_npz(path: Path, filename: str) -> Source:
    with np.load(path, allow_pickle=False) as file:
        if "X" not in file:
            return _from_arrays(dict(file), filename)
        # What else is stored beside X and y (folds, other targets) must not become a feature.
        arrays = {"x": file["X"]} | ({"y": file["y"]} if "y" in file else {})
        given = file["feature_names"].ravel().tolist() if "feature_names" in file else []
        unused = [name for name in file if name not in ("X", "y", "feature_names")]
    source = _from_arrays(arrays, filename)
    if given and len(given) != math.prod(arrays["x"].shape[1:]):
        raise TableError(f"{filename}: feature_names does not have one name per column of X.")
    features = [name.decode() if isinstance(name, bytes) else str(name) for name in given]
    rest = source.names[len(features) :]
    targets = [name.replace("y", "target") if name in features else name for name in rest]
    notes = (f"Arrays not read: {', '.join(map(quote, unused))}.",) if unused else ()
    return Source(features + targets, source.blocks, notes)


def open_frame(frame: pd.DataFrame) -> Source:
    def convert(series: pd.Series) -> pa.Array:
        try:
            cells = pa.array(series, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError):  # Arrow has no such type.
            return _as_text(series)
        return _simplify(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)

    block = Block([convert(series) for _, series in frame.items()], 1 + np.arange(len(frame)))
    return Source([str(name) for name in frame.columns], lambda: iter([block]))


def _from_arrays(arrays: Mapping[str, NDArray[Any]], filename: str) -> Source:
    """Join arrays as columns. The columns of an array x are called x1, x2, and so on."""
    lengths = {array.shape[:1] for array in arrays.values()}
    if len(lengths) != 1 or lengths == {()}:
        raise TableError(f"{filename} must hold arrays such as X and y, all of one length.")
    [(length,)] = lengths
    columns: list[tuple[str, NDArray[Any]]] = []
    for name, array in arrays.items():
        width = math.prod(array.shape[1:])
        check_width(len(columns) + width, filename)
        if array.dtype.names:
            columns += [(field, array[field]) for field in array.dtype.names]
        elif array.ndim == 1:
            columns.append((name, array))
        else:
            matrix = array.reshape(length, width)
            columns += [(f"{name}{i + 1}", matrix[:, i]) for i in range(width)]

    def convert(values: NDArray[Any]) -> pa.Array:
        return _simplify(pa.array(np.asarray(values, dtype=values.dtype.newbyteorder("="))))

    def blocks() -> Iterator[Block]:
        step = 8 * block_rows(len(columns))  # Numbers take less memory than text.
        for start in range(0, length, step):
            cells = [convert(values[start : start + step]) for _, values in columns]
            yield Block(cells, 1 + np.arange(start, min(start + step, length)))

    return Source([name for name, _ in columns], blocks)


def _simplify(cells: pa.Array) -> pa.Array:
    """Keep numbers, booleans and dates, and turn everything else into plain strings."""
    kind = cells.type
    types = pa.types
    if types.is_dictionary(kind):
        return _simplify(cells.dictionary_decode())
    if types.is_float16(kind):
        return cells.cast(pa.float32())
    if isinstance(kind, pa.BaseExtensionType):  # These are periods and intervals.
        return _as_text(cells.to_pandas())
    if types.is_nested(kind) or "binary" in str(kind):
        return _as_text(pd.Series(cells.to_pylist(), dtype=object))
    if types.is_duration(kind):
        return pa.array(cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    kept = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)
    if any(test(kind) for test in kept) or types.is_timestamp(kind) or types.is_date(kind):
        return cells
    return cells.cast(pa.string())


def _as_text(series: pd.Series) -> pa.Array:
    def text(cell: object) -> str:
        return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)

    cells = zip(series, series.isna(), strict=True)
    return pa.array([None if missing else text(cell) for cell, missing in cells], pa.string())
