"""The `fedvec` command."""

import signal
import sys

from fedvec.errors import InputError, RunError


def main() -> None:
    """Exit with 0 when done, 2 when the user's input is wrong, and 1 otherwise."""
    from fedvec.cli.commands import app

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="fedvec")
    except (InputError, RunError) as error:
        print(f"fedvec: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except SystemExit as end:
        sys.exit(1 if end.code == 130 else end.code)  # Typer's status after Ctrl-C
