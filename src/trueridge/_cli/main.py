"""The entry point. It imports nothing slow, so that Ctrl-C is handled from the first moment."""

import signal
import sys
from collections.abc import Sequence

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    # Leaving by an exception removes unfinished files and the copy of standard input.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        from trueridge._cli.errors import run

        status = run(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        status = INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, previous)
    if status == INTERRUPTED:
        print("Interrupted.", file=sys.stderr)
    return status
