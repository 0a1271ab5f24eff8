"""Run a command, and turn whatever goes wrong into one line and a status."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress

import typer

from trueridge._cli.commands import app
from trueridge._cli.terminal import print_message, with_flags
from trueridge._tables.options import TableError

FAILED = 1


def run(arguments: Sequence[str]) -> int:
    """Return the exit status."""
    # As an option of Typer's, this would make it load pydantic before every --help.
    if list(arguments[:1]) == ["--version"]:
        from importlib.metadata import version

        print(f"trueridge {version('trueridge')}")
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may be ASCII.
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_message(f"Warning: {_line(message)}")
        try:
            return app(list(arguments) or ["--help"], "trueridge", standalone_mode=False) or 0
        except typer.TyperException as error:
            print_message(f"Error: {' '.join(error.format_message().split())} (See --help.)")
            return error.exit_code
        except TableError as error:
            print_message(f"Error: {error}")
        except OSError as error:
            place = f"{os.fspath(error.filename)!r}: " if error.filename else ""
            print_message(f"Error: {place}{error.strerror or _line(error)}")
            _discard_unwritable_output()
        except (ValueError, MemoryError) as error:
            print_message(f"Error: {_line(error) or 'The machine is out of memory.'}")
        except RuntimeError as error:
            # The back ends load NumPy, which --help must not wait for.
            from trueridge._products.interfaces import UnavailableError
            from trueridge._proof.problem import ProofError

            if not isinstance(error, UnavailableError | ProofError):
                raise
            print_message(f"Error: {_line(error)}")
    return FAILED


def _line(message: object) -> str:
    return with_flags(" ".join(str(message).splitlines()))


def _discard_unwritable_output() -> None:
    """Drop output that a full disk refuses, or Python would retry at exit and print an error."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()
