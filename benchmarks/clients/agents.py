"""The real coding agents, each started by `homespun connect --launch` on a scripted model.

    unshare --net python -m benchmarks.clients.agents FOLDER [APP]...

FOLDER holds their programs: `claude`, `codex`, `opencode` and `cn`. Each completes a turn with a
tool call and a second turn, and then a turn with each other form of its recipe. They get an empty
home, and it refuses to run where there is any network but loopback.
"""

import contextlib
import json
import secrets
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from backends.protocol.options import LoadOptions
from benchmarks.clients.agent_model import FIRST, SEARCH, SECOND
from benchmarks.common import variables
from bootstrap import assets
from desktop.api.access import Access, new_key
from desktop.api.access_log import AccessLogEntry
from desktop.api.connect.apps import APPS
from desktop.api.server import ApiServer
from desktop.app import App
from desktop.models.model import Model

_ROOT = Path(__file__).parents[2]
# The arguments for a new conversation, and those that carry the last one on.
_ARGUMENTS = {
    "claude": (["--allowedTools=Bash(cat:*)", "-p"], ["--continue"]),
    "codex": (["exec", "--skip-git-repo-check"], ["resume", "--last"]),
    "opencode": (["run"], ["--continue"]),
    "continue": (["--allow", "Bash", "-p"], ["--resume"]),
}


# Where the recipe says that its settings go, and the command that then uses them.
_SETTINGS = {
    "claude": ("project/.claude/settings.local.json", ["claude"]),
    "codex": ("user/.codex/homespun.config.toml", ["codex", "--profile", "homespun"]),
    "opencode": ("user/.config/opencode/opencode.json", ["opencode"]),
    "continue": ("user/.continue/config.yaml", ["cn"]),
}


def isolate() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit("Run this under `unshare --net`, so that no agent can reach its cloud.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def write_model(folder: Path) -> Path:
    script = {
        "template": str(assets.TEMPLATES / "Qwen3.5-4B.jinja"),
        "vocabulary": str(assets.TEMPLATES / "ggml-vocab-qwen35.gguf"),
        "log": str(folder / "prompts.jsonl"),
    }
    (path := folder / "Qwen3.5.scripted").write_text(json.dumps(script))
    return path


@contextlib.contextmanager
def serving(path: Path, context: int, key: str, log: list[AccessLogEntry]) -> Iterator[int]:
    model = Model("scripted/Qwen3.5:Q4", str(path), "scripted")
    with App(report=print) as app:
        served = app.served_models(
            lambda: {model.name: model}, lambda _: LoadOptions(context=context)
        )
        with contextlib.closing(ApiServer(Access(port=0, key=key), served, log.append)) as server:
            server.start()
            yield server.port


def try_agent(name: str, programs: Path, folder: Path) -> bool:
    for part in ("user", "project"):
        (folder / part).mkdir(parents=True)
    word, key, model = f"otter-{secrets.randbelow(10**6)}", new_key(), write_model(folder)
    (folder / "project/note.txt").write_text(f"The code word is {word}.\n")
    ours = {
        "HOMESPUN_HOME": str(folder / "homespun"),
        "HOMESPUN_ENGINE_PLUGINS": "scripted=benchmarks.clients.agent_model",
        "PYTHONPATH": str(_ROOT),
    }
    environment = ours | {
        "HOME": str(folder / "user"),
        "PATH": f"{programs}:/usr/local/bin:/usr/bin:/bin",
        "HOMESPUN_API_KEY": key,
    }

    def run(command: list[str]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            cwd=folder / "project",
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )

    def check(title: str, command: list[str], wanted: str = f"It says {word}") -> None:
        done, is_refused = run(command), any(each.status >= 400 for each in log)
        results.append(done.returncode == 0 and wanted in done.stdout and not is_refused)
        print(f"{APPS[name].title}, {title}: {'passed' if results[-1] else 'FAILED'}", flush=True)
        for each in log:
            print(f"    {each.status} {each.route} {each.client}: {each.summary}")
        log.clear()
        print((done.stdout + done.stderr)[-3000:] * (not results[-1]), end="")

    (new, resumed), (place, program) = _ARGUMENTS[name], _SETTINGS[name]
    log, results = list[AccessLogEntry](), list[bool]()
    connect = [sys.executable, "-m", "desktop", "connect", name]
    check(
        "on the command's own server", [*connect, f"--model={model}", "--launch", "--", *new, FIRST]
    )
    with variables(**ours), serving(model, APPS[name].least_context, key, log) as port:
        connect.append(f"--port={port}")
        launch = [*connect, "--launch", "--", *new]
        check("a tool call", [*launch, FIRST])
        check("a second turn", [*launch, *resumed, SECOND], f"It was {word}")
        if name == "claude":
            check("a search for a tool", [*launch, SEARCH], "It is offered")
        if "sh" in APPS[name].formats:
            pasted = f"{run(connect).stdout.rstrip()} {shlex.join([*new, FIRST])}"
            check("pasted into a shell", ["sh", "-c", pasted])
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        (folder / place).write_text(run([*connect, "--format=settings"]).stdout)
        check("from its settings", [*program, *new, FIRST])
    return all(results)


def main() -> None:
    isolate()
    programs, *names = sys.argv[1:]
    # Codex does not set its sandbox up in a home under /tmp.
    with tempfile.TemporaryDirectory(dir=assets.ASSETS) as folder:
        results = [
            try_agent(name, Path(programs).resolve(), Path(folder, name))
            for name in names or _ARGUMENTS
        ]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
