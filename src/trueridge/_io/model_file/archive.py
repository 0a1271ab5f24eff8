"""The container: a zip archive of one JSON document and its arrays, ending in a checksum.

Nothing in it is compressed, so what a file unpacks to is never larger than the file.
"""

import hashlib
import json
import math
import os
import zipfile
from functools import cache
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from trueridge._arrays import Array, spans
from trueridge._atomic import atomic_write
from trueridge._system.resources import DEFAULT_FRACTION, Resources, describe

FORMAT = "trueridge model"
VERSION = 3
DOCUMENT = "model.json"
LARGEST_DOCUMENT = 100_000_000
ARRAY_KINDS = "biufMm"
"""Only booleans, numbers and times are stored, because any bytes are a valid value of these."""

_CHECKSUM_LENGTH = 64
"""The file ends with this many hexadecimal digits: the SHA-256 of all that comes before."""
_READ_ERRORS = (zipfile.BadZipFile, EOFError, OSError, RuntimeError, OverflowError, ValueError)


class BadFileError(ValueError):
    """Why a file is not opened, as the rest of a sentence that starts with its name."""


def write(path: str | os.PathLike[str], document: dict[str, Any]) -> None:
    """Write JSON values among which there may be arrays. Equal documents give equal bytes."""
    arrays: dict[str, Array] = {}

    def extract_arrays(value: Any, where: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[f"{where}.npy"] = value.astype(value.dtype.newbyteorder("<"), copy=False)
            return {"array": f"{where}.npy"}
        if isinstance(value, dict):
            return {key: extract_arrays(item, f"{where}/{key}") for key, item in value.items()}
        if isinstance(value, list):
            return [extract_arrays(item, f"{where}/{i}") for i, item in enumerate(value)]
        return value

    plain_document = extract_arrays({"format": FORMAT, "version": VERSION, **document}, "arrays")
    text = json.dumps(plain_document, indent=1, allow_nan=False)
    if len(text) > LARGEST_DOCUMENT:
        raise ValueError(
            f"The model's names and categories take {describe(len(text))}; the limit is "
            f"{describe(LARGEST_DOCUMENT)}."
        )
    with atomic_write(path) as file:
        writer: Any = _ChecksumWriter(file)
        with zipfile.ZipFile(writer, "w") as archive:
            archive.comment = bytes(_CHECKSUM_LENGTH)
            archive.writestr(_entry(DOCUMENT), text)
            for name, array in arrays.items():
                with archive.open(_entry(name), "w", force_zip64=True) as member:
                    npy.write_array(member, array, version=(1, 0), allow_pickle=False)
        writer.write_checksum()


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.create_system = 3
    entry.external_attr = 0o644 << 16  # Make it portable.
    return entry


class _ChecksumWriter:
    """Hashes a stream as it is written, holding back its last bytes for the checksum to replace."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._digest = hashlib.sha256()
        self._held = b""
        self.flush = file.flush

    def write(self, data: bytes) -> int:
        pending = self._held + data
        ready = pending[:-_CHECKSUM_LENGTH]
        self._held = pending[-_CHECKSUM_LENGTH:]
        self._digest.update(ready)
        self._file.write(ready)
        return len(data)

    def write_checksum(self) -> None:
        self._file.write(self._digest.hexdigest().encode())


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Undo `write`. Sizes, the version and the checksum are checked before any array is read."""
    with Path(path).open("rb") as file:
        if not file.seekable() or file.read(4) != b"PK\x03\x04":
            raise BadFileError("is not a trueridge model file.")
        size = file.seek(0, os.SEEK_END)
        memory = Resources.of().memory / DEFAULT_FRACTION
        if size > memory:
            raise BadFileError(
                f"is too large: {describe(size)}, on a machine with {describe(memory)} of memory."
            )
        try:
            with zipfile.ZipFile(file) as archive:
                document = _document(archive, size)
                if not _checksum_matches(file, size):
                    raise BadFileError("has been altered or damaged: its checksum does not match.")
                return dict(_with_arrays(document, cache(lambda name: _array(archive, name))))
        except BadFileError:
            raise
        except _READ_ERRORS as error:
            raise BadFileError("is truncated or damaged. Copy it again, or fit again.") from error


def _document(archive: zipfile.ZipFile, size: int) -> dict[str, Any]:
    if DOCUMENT not in archive.namelist():
        raise BadFileError("is not a trueridge model file.")
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise BadFileError("has been altered: a model file has no compressed parts.")
    if sum(member.file_size for member in members) > size:
        raise BadFileError("is oversized: it claims to hold more bytes than it has.")
    if archive.getinfo(DOCUMENT).file_size > LARGEST_DOCUMENT:
        raise BadFileError(f"is oversized: {DOCUMENT} is over {describe(LARGEST_DOCUMENT)}.")
    document = json.loads(archive.read(DOCUMENT))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise BadFileError("is not a trueridge model file.")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise BadFileError("is malformed: it has no version.")
    if version > VERSION:
        raise BadFileError(
            f"is a model file of version {version}, and this trueridge reads up to version "
            f"{VERSION}. Upgrade with: pip install --upgrade trueridge"
        )
    return document


def _checksum_matches(file: IO[bytes], size: int) -> bool:
    digest = hashlib.sha256()
    file.seek(0)
    for part in spans(size - _CHECKSUM_LENGTH, 2**20):
        digest.update(file.read(part.stop - part.start))
    return file.read() == digest.hexdigest().encode()


def _with_arrays(value: Any, array: Any) -> Any:
    if isinstance(value, list):
        return [_with_arrays(item, array) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"array"} and isinstance(value["array"], str):
        return array(value["array"])
    return {key: _with_arrays(item, array) for key, item in value.items()}


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    """Read an array, once its header has proved to describe the bytes that are there."""
    try:
        with archive.open(name) as member:
            if npy.read_magic(member) == (1, 0):
                shape, _, dtype = npy.read_array_header_1_0(member)
                stored = archive.getinfo(name).file_size - member.tell()
                if dtype.kind in ARRAY_KINDS and math.prod(shape) * dtype.itemsize == stored:
                    member.seek(0)
                    array = npy.read_array(member, allow_pickle=False)
                    return array.astype(dtype.newbyteorder("="), copy=False)
    except (KeyError, TypeError, SyntaxError, TokenError) as error:
        raise BadFileError(f"is malformed: {name[:80]!r} is missing or has no header.") from error
    raise BadFileError(f"is malformed: {name[:80]!r} is not a plain array of its stated size.")
