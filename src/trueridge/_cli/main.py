"""The entry point: runs a command, and turns whatever goes wrong into one line and a status."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress

import typer

from trueridge._cli.commands import app
from trueridge._cli.terminal import tell, with_flags
from trueridge._io.options import TableError

FAILED = 1


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a user's letters
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {_line(message)}")
        try:
            return app(list(arguments) or ["--help"], "trueridge", standalone_mode=False) or 0
        except typer.TyperException as error:
            tell(f"Error: {' '.join(error.format_message().split())} (See --help.)")
            return error.exit_code
        except TableError as error:
            tell(f"Error: {error}")
        except OSError as error:
            place = f"{os.fspath(error.filename)!r}: " if error.filename else ""
            tell(f"Error: {place}{error.strerror or _line(error)}")
            _settle_output()
        except (ValueError, MemoryError) as error:
            tell(f"Error: {_line(error) or 'The machine is out of memory.'}")
    return FAILED


def _line(message: object) -> str:
    return with_flags(" ".join(str(message).splitlines()))


def _settle_output() -> None:
    """Drop what a full disk will not take, or Python tries again at exit and complains."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()
