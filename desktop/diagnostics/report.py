"""The doctor's findings as text, and with the log for a bug report."""

from pathlib import Path

from backends.common.units import count_text, size_text
from backends.protocol.failure import failure_from
from desktop.common import log
from desktop.diagnostics.doctor import Diagnosis, EngineState, diagnose


def rows(found: Diagnosis) -> list[tuple[str, str]]:
    gpus = [f"{gpu.name} ({gpu.kind})" for gpu in found.gpus]
    return [
        ("Homespun", f"{found.version} ({found.edition}), on Python {found.python}"),
        ("System", found.system),
        ("Processor", f"{found.processor}, {count_text(found.threads, 'thread')}"),
        ("Memory", f"{size_text(found.memory_available)} free of {size_text(found.memory_total)}"),
        ("GPU", ", ".join(gpus) or "none found"),
        *((engine.name, engine.problem or _built_for(engine)) for engine in found.engines),
        ("Models run on", f"{found.engine}, {found.device.upper()}"),
        ("Data", f"{found.home} ({size_text(found.disk_free)} free)"),
    ]


def _built_for(engine: EngineState) -> str:
    cpu = f"cpu ({engine.cpu_variant})" if engine.cpu_variant else "cpu"
    backends = [cpu if kind == "cpu" else kind for kind in engine.backends]
    return f"{engine.version}, for {', '.join(backends)}"


def report() -> str:
    """It holds no chat text, and the home folder's name is left out."""
    try:
        found = diagnose()
        lines = [f"{name}: {value}" for name, value in rows(found)]
        lines += [f"{kind}: {why}" for e in found.engines for kind, why in e.gpu_problems.items()]
        lines += found.advice
    except Exception as error:  # a broken installation is when a report is wanted most
        lines = [f"The doctor failed. {failure_from(error).message}"]
    text = "\n".join([*lines, "", "Log:", log.recent()])
    home = Path.home()
    return text.replace(str(home), "~") if home.name else text
