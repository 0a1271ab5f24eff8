"""Read tables whose columns have types: Parquet, NumPy's files, and DataFrames."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from trueridge._tables.formats.source import (
    Block,
    Source,
    block_rows,
    check_cells,
    check_size,
    check_width,
)
from trueridge._tables.options import TableError, quote
from trueridge._tables.table import Declared


def open_parquet(path: Path, filename: str) -> Source:
    pa.array(pd.array([], "period[D]"))  # This tells Arrow how pandas stores periods.
    schema = pq.read_schema(path)
    metadata = pq.read_metadata(path)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    parts = [group.column(i) for group in groups for i in range(group.num_columns)]
    size = sum(max(part.total_uncompressed_size, 4 * part.num_values) for part in parts)
    check_size(path, filename, size, metadata.num_rows)
    # Repeated texts stay packed until they are measured. Arrow cannot do that for delta encodings.
    delta = {part.path_in_schema for part in parts if "DELTA" in "".join(part.encodings)}
    packed = {part.path_in_schema for part in parts if part.has_dictionary_page} - delta
    settings = {"pre_buffer": False, "buffer_size": 1 << 16, "coerce_int96_timestamp_unit": "us"}

    def blocks() -> Iterator[Block]:
        first = 1
        texts = 0
        with pq.ParquetFile(path, read_dictionary=packed & set(schema.names), **settings) as file:
            for batch in file.iter_batches(block_rows(len(schema))):
                for cells in (x for x in batch.columns if pa.types.is_dictionary(x.type)):
                    lengths = pc.binary_length(cells.dictionary)
                    check_cells(lengths, filename)
                    texts += pc.sum(lengths.take(cells.indices), min_count=0).as_py()
                    check_size(path, filename, texts)
                yield Block(list(map(_simplify, batch.columns)), first + np.arange(len(batch)))
                first += len(batch)

    # Arrow restores only those categories that are text. pandas lists the others beside them.
    described = (schema.pandas_metadata or {}).get("columns", ())
    coded = {x.get("name") for x in described if (x.get("metadata") or {}).get("ordered") is False}
    declared = ["category" if x.name in coded else _declared(x.type) for x in schema]
    return Source(schema.names, blocks, declared=declared)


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
    return replace(source, names=features + targets, notes=notes)


def labelled_frame(table: Any) -> pd.DataFrame | None:
    """Return a table of pandas, Polars or Arrow, or a list of records, as a DataFrame."""
    if isinstance(table, list | tuple) and table and isinstance(table[0], Mapping):
        return pd.DataFrame(table)
    frame = table.to_pandas() if hasattr(type(table), "to_pandas") else table
    return frame if isinstance(frame, pd.DataFrame) else None


def open_frame(frame: pd.DataFrame) -> Source:
    def convert(series: pd.Series) -> pa.Array:
        try:
            if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiu":
                return pa.array(series.to_numpy())  # This shares the memory.
            cells = pa.array(series, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError):  # Arrow has no such type.
            return _as_text(series)
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells

    # On a few rows, making a Series of each column would take most of the time.
    if len(frame) < 1000 and set(frame.dtypes.tolist()) == {np.dtype(float)}:
        columns = [pa.array(values) for values in frame.to_numpy().T]
    else:
        columns = [convert(series) for _, series in frame.items()]
    block = Block(list(map(_simplify, columns)), np.arange(1, len(frame) + 1))
    declared = [_declared(cells.type) for cells in columns]
    return Source(list(map(str, frame.columns.tolist())), lambda: iter([block]), declared=declared)


def _declared(kind: pa.DataType) -> Declared:
    if pa.types.is_dictionary(kind) and not kind.ordered:
        return "category"
    return "duration" if pa.types.is_duration(kind) else "type"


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

    declared: list[Declared] = ["duration" if x.dtype.kind == "m" else "type" for _, x in columns]
    return Source([name for name, _ in columns], blocks, declared=declared)


def _simplify(cells: pa.Array) -> pa.Array:
    """Keep numbers, booleans and dates, and turn everything else into plain strings."""
    kind = cells.type
    types = pa.types
    if types.is_float16(kind):
        return cells.cast(pa.float32())
    if types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
        return cells.cast(pa.timestamp(kind.unit, "UTC"))  # Older Arrow cannot print an offset.
    kept = (types.is_floating, types.is_integer, types.is_decimal, types.is_boolean)
    if any(test(kind) for test in kept) or types.is_timestamp(kind) or types.is_date(kind):
        return cells
    if types.is_dictionary(kind):
        return _simplify(cells.dictionary_decode())
    if isinstance(kind, pa.BaseExtensionType):  # These are periods and intervals.
        return _as_text(cells.to_pandas())
    if types.is_nested(kind) or "binary" in str(kind):
        return _as_text(pd.Series(cells.to_pylist(), dtype=object))
    if types.is_duration(kind):
        return pa.array(cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    return cells.cast(pa.string())


def _as_text(series: pd.Series) -> pa.Array:
    def text(cell: object) -> str:
        return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)

    cells = zip(series, series.isna(), strict=True)
    return pa.array([None if missing else text(cell) for cell, missing in cells], pa.string())
