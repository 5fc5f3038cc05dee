"""The entry point of the `homespun` command."""

import sys


def main() -> None:
    from desktop.cli.outcome import exit_status

    sys.exit(exit_status(_run))


def _run() -> int:
    if sys.argv[1:]:
        from desktop.cli.main import run_command

        return run_command(sys.argv[1:])
    # A double-click has nothing to parse, and should not wait for the parser.
    from backends.protocol.options import LoadOptions
    from desktop.cli.start_window import start_window

    return start_window(None, LoadOptions())


if __name__ == "__main__":
    main()
