"""`homespun doctor` and `homespun updates`."""

from pathlib import Path

import click

from backends.protocol.cancel import CancelToken
from desktop.cli.options import engine_option, json_option
from desktop.cli.outcome import FAILED
from desktop.cli.output import Reporter, print_json, print_table, write
from desktop.models.model import EngineChoice, ModelChoice


@click.command()
@click.option(
    "--self-test",
    "model",
    metavar="MODEL",
    help="Open the window and try each part of the app with this model. Your chats are not used.",
)
@click.option(
    "--transcribe",
    "speech",
    type=(str, click.Path(exists=True, dir_okay=False, path_type=Path)),
    metavar="MODEL FILE",
    help="In the self-test, also transcribe this recording with this speech model.",
)
@engine_option
@json_option
def doctor(
    model: str | None, speech: tuple[str, Path] | None, engine: EngineChoice, as_json: bool
) -> int:
    """Report the hardware and the engine, and how to put an idle GPU to work."""
    if model is not None:
        return _self_test(ModelChoice(model, engine), speech, as_json)
    from desktop.diagnostics.doctor import diagnose
    from desktop.diagnostics.report import rows

    found = diagnose()
    if as_json:
        print_json(found)
    else:
        print_table(rows(found))
        write("\n" + "\n".join(found.advice or ["Nothing needs fixing."]) + "\n")
    return 0


def _self_test(choice: ModelChoice, speech: tuple[str, Path] | None, as_json: bool) -> int:
    from desktop.cli.home import open_registry
    from desktop.cli.start_window import give_up, qt_libraries, require_display
    from desktop.models.resolve import resolve
    from desktop.speech.models import named

    require_display()
    with open_registry() as registry, Reporter() as reporter:
        model = resolve(choice, registry, reporter, CancelToken())
        heard = speech and (named(speech[0], registry, reporter, CancelToken()), speech[1])
    with qt_libraries():
        from desktop.ui import self_test

    checks = self_test.run(ModelChoice(model.path, choice.engine), give_up, heard)
    passed = all(check.passed for check in checks)
    if as_json:
        print_json({"passed": passed, "checks": checks})
    else:
        print_table([("ok" if c.passed else "FAILED", c.name, c.found) for c in checks])
    return 0 if passed else FAILED


@click.command()
@json_option
def updates(as_json: bool) -> None:
    """Look for a newer Homespun, and refresh the starter models. Installers only."""
    from desktop.diagnostics.updates import check

    found = check(CancelToken())
    if as_json:
        print_json(found)
    else:
        write("\n".join(filter(None, [found.summary, found.download])) + "\n")
