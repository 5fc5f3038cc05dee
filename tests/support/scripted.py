"""A scripted model on Qwen3.5's real template. It answers the last cue that is in its prompt."""

import contextlib
import json
import os
import subprocess

from tests.support.api import serving

SEEN, UNSEEN = "I see the otter.", "I see nothing."
CALLS = {
    "add": {"a": 17, "b": 25},
    "add wrongly": {"a": 17},
    "patch": {"input": '*** Begin\n+"ø"\n*** End'},
    "maths__add": {"a": 1, "b": 2},
    "shell": {"commands": ["ls"]},
    "local_shell": {"command": ["ls"]},
    "apply_patch": {"type": "delete_file", "path": "a.txt"},
    "computer": {"actions": [{"type": "screenshot"}]},
    "tool_search": {"query": "sums"},
    "bash": {"command": "ls"},
    "navigate": {"url": "about:blank"},
}


def _written(name, arguments):
    texts = {key: v if isinstance(v, str) else json.dumps(v) for key, v in arguments.items()}
    fields = "".join(f"<parameter={key}>\n{text}\n</parameter>\n" for key, text in texts.items())
    return f"<tool_call>\n<function={name.split()[0]}>\n{fields}</function>\n</tool_call>"


SCRIPT = {
    "": UNSEEN,
    "otter-7": SEEN,
    "otter-\ufffd": "It is cut.",
    "Tell a story.": "Once upon a time.",
    "Ponder.": "Let me see.\n</think>\n\nDone.",
    "Ramble.": "word " * 40,
    "Stumble.": "<tool_call>\n<oops>\n</tool_call>",
    "sum=42": "It is 42.",
    "And again?": "Still 42.",
    **{f"Call {name}.": _written(name, arguments) for name, arguments in CALLS.items()},
}
CONTEXT = 16384


@contextlib.contextmanager
def serving_scripted(folder, templates, thinks=False):
    """Unless it `thinks` before every reply, it reasons only on request."""
    template = (templates / "Qwen3.5-4B.jinja").read_text("utf-8")
    switch = "true" if thinks else "enable_thinking | default(false)"
    template = f"{{%- set enable_thinking = {switch} %}}{template}"
    script = {cue: "Well.\n</think>\n\n" * thinks + reply for cue, reply in SCRIPT.items()}
    model = folder / "scripted.dummy"
    model.write_text(json.dumps({"template": template, "script": script, "context": CONTEXT}))
    environment = os.environ | dict.fromkeys(("HOMESPUN_HOME", "HOME", "HF_HOME"), str(folder))
    environment["HOMESPUN_ENGINE_PLUGINS"] = "dummy=tests.support.dummy_engine"
    options = {"env": environment, "stderr": subprocess.DEVNULL}
    with serving("--model", model, "--context", CONTEXT, **options) as clients:
        clients.home = folder
        yield clients
