"""`homespun doctor`."""

import click

from backends.units import count_text, size_text
from desktop.cli.options import json_option
from desktop.cli.output import print_json, print_table, write


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Report the hardware and the engine, and how to put an idle GPU to work."""
    from desktop.doctor import diagnose

    found = diagnose()
    if as_json:
        print_json(found)
        return
    gpus = [f"{gpu.name} ({gpu.kind})" for gpu in found.gpus]
    rows = [
        ("Homespun", f"{found.version}, on Python {found.python}"),
        ("System", found.system),
        ("Processor", f"{found.processor}, {count_text(found.threads, 'thread')}"),
        ("Memory", f"{size_text(found.memory_available)} free of {size_text(found.memory_total)}"),
        ("GPU", ", ".join(gpus) or "none found"),
        *(
            (engine.name, engine.problem or f"{engine.version}, for {', '.join(engine.backends)}")
            for engine in found.engines
        ),
        ("Models run on", f"{found.engine}, {found.device.upper()}"),
        ("Data", f"{found.home} ({size_text(found.disk_free)} free)"),
    ]
    print_table(rows)
    write("\n" + "\n".join(found.advice or ["Nothing needs fixing."]) + "\n")
