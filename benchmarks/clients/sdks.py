"""Agent libraries against a scripted model: a tool loop and a second turn, streamed and not.

    unshare --net python -m benchmarks.clients.sdks PYTHON FOLDER

PYTHON has `openai-agents` and `pydantic-ai-slim[openai,anthropic]`. FOLDER has the npm packages
`ai`, `zod`, `@ai-sdk/openai`, `@ai-sdk/openai-compatible` and `@ai-sdk/anthropic`.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.clients.agents import isolate
from bootstrap import assets
from tests.support.scripted import serving_scripted

_HERE = Path(__file__).parent
_WANTED = {"calls": [[17, 25]], "answers": ["It is 42.", "Still 42."]}
_QUIET = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "OTEL_SDK_DISABLED": "true", "DO_NOT_TRACK": "1"}


def main() -> None:
    python, packages = (Path(each).absolute() for each in sys.argv[1:3])
    isolate()
    passed = []
    for thinks in (False, True):
        with (
            tempfile.TemporaryDirectory() as home,
            serving_scripted(Path(home), assets.TEMPLATES, thinks) as api,
        ):
            # Node looks for packages beside the script.
            (Path(home) / "node_modules").symlink_to(packages / "node_modules")
            script = shutil.copy(_HERE / "sdk_flows.mjs", home)
            environment = {"PATH": os.environ["PATH"], "HOME": home} | _QUIET
            environment["THINKS"] = "1" * thinks  # Messages reasons only on request
            for command in ([python, "-P", _HERE / "sdk_flows.py"], ["node", script]):
                printed = subprocess.check_output([*command, api.address], env=environment)
                for flow in map(json.loads, printed.splitlines()):
                    name = flow.pop("name") + ", with reasoning" * thinks
                    passed.append(flow == _WANTED)
                    print(f"{name}: {'ok' if passed[-1] else flow}")
    print(f"{sum(passed)} of {len(passed)} flows.")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
