"""The entry point of the `homespun` command."""

import sys


def main() -> None:
    from desktop.cli.main import run_command

    sys.exit(run_command(sys.argv[1:]))


if __name__ == "__main__":
    main()
