"""Write a file so that its path holds the old contents or the new, never a part."""

import errno
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def check_output(
    path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()
) -> None:
    """Raise a ValueError now if `path` could not be written later, or is one of `inputs`."""
    file = Path(path)
    try:
        if file.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            problem = "it is a folder; name a file in it"
        elif file.exists() and not os.access(file, os.W_OK):
            problem = "it is read-only"
        elif file.is_file() and any(_is_same(file, x) for x in inputs):
            problem = "it is also an input"
        elif _is_stream(file):
            return
        elif not file.resolve().parent.is_dir():
            problem = "its folder does not exist"
        else:
            trial = _beside(file.resolve())
            trial.touch(exist_ok=False)
            trial.unlink()
            return
    except OSError as error:
        problem = str(error.strerror).lower()
    raise ValueError(f"Cannot write {os.fspath(path)!r}: {problem}.")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Give a binary file that takes the place of `path` only if the block ends without error."""
    check_output(path)
    try:
        with Path(path).open("ab") if _is_stream(Path(path)) else _replacing(path) as file:
            yield file
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            error.filename = os.fspath(path)  # A failed write does not say which file it was.
        raise


@contextmanager
def _replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    final = Path(path).resolve()  # write through a link, not over it
    draft = _beside(final)
    try:
        with draft.open("xb") as file:
            if final.exists():
                shutil.copymode(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


def _is_same(file: Path, other: str | os.PathLike[str]) -> bool:
    """Tell whether two paths name one file, where "-" is standard input."""
    if os.fspath(other) == "-":
        return os.path.samestat(file.stat(), os.fstat(0))
    return Path(other).exists() and file.samefile(other)


def _is_stream(path: Path) -> bool:
    """A device, a pipe or a file that the shell has opened is added to, and never replaced."""
    opened = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/[\w-]+)/fd/\d+", str(path.absolute()))
    if not opened and path.is_symlink() and path.exists():
        return _is_stream(path.parent / path.readlink())
    return path.exists() and (bool(opened) or not path.is_file())


def _beside(path: Path) -> Path:
    # A rename is atomic only within one file system.
    return path.with_name(f".trueridge-{secrets.token_hex(6)}.part")
