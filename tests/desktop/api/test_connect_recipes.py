"""Each recipe says what was meant, in its app's own syntax, whatever a name or a key holds."""

import json
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from backends.protocol.failure import HomespunError
from desktop.api.connect import shells
from desktop.api.connect.apps import APPS
from desktop.api.connect.launch import batch_line
from desktop.api.connect.recipe import Endpoint

ADDRESS, KEY = "http://127.0.0.1:8484", "hs-otter"
AWKWARD = [
    "unsloth/Qwen3.5-4B-GGUF:Q4_K_M",
    r"C:\new\Prøve 試験\it's.gguf",
    'a"b $HOME `id` $(id) !! *;#&|~ \u2019x\u201c',
    "two\nlines\x7f",
    "{env:HOME} {file:~/a}",
    *("3.5", "true", "no", "[1]", "'a'", "-x", "=ls", "@a", "1kb", "a,b", "--%x"),
]
names = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1)
_ECHO = "import json, os, sys; print(json.dumps([os.environ['V'], *sys.argv[1:]]))"


def recipe(app, model="m", key=KEY, context=65536):
    return APPS[app].recipe(Endpoint(ADDRESS, key, model, context))


def as_codex_reads(override):
    name, _, value = override.partition("=")
    try:
        return name, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name, value.strip().strip("'\"")


def with_awkward_names(test):
    for name in AWKWARD:
        test = example(name)(test)
    return test


@settings(max_examples=40)
@given(names)
@with_awkward_names
def test_any_name_survives_every_apps_syntax(name):
    claude = json.loads(recipe("claude", name).settings)["env"]
    assert {value for key, value in claude.items() if key.endswith("_MODEL")} == {name}

    codex = recipe("codex", name, key=name)
    stored = tomllib.loads(codex.settings)
    headers = stored["model_providers"]["homespun"]["http_headers"]
    assert (stored["model"], headers) == (name, {"Authorization": f"Bearer {name}"})
    assert dict(map(as_codex_reads, codex.command[2::2]))["model"] == name

    opencode = recipe("opencode", name)
    for text in (opencode.settings, opencode.environment["OPENCODE_CONFIG_CONTENT"]):
        config = json.loads(text)
        assert [*config["provider"]["homespun"]["models"]] == [name]
        assert config["model"] == config["small_model"] == f"homespun/{name}"
        assert not re.search(r"\{(env|file):", text)

    assert yaml.safe_load(recipe("continue", name).settings)["models"][0]["model"] == name


@pytest.mark.parametrize("program", ["sh", "bash", "zsh", "pwsh"])
def test_a_real_shell_passes_every_name_on_as_it_is(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    shell = "powershell" if program == "pwsh" else "sh"
    value = " ".join(AWKWARD)
    text = shells.script(shell, {"V": value}, [sys.executable, "-c", _ECHO, *AWKWARD])
    done = subprocess.run([program, "-c", text], capture_output=True, check=True)
    assert json.loads(done.stdout) == [value, *AWKWARD]


def test_powershell_text_has_no_live_quote():
    assert shells.script(
        "powershell", {"V": "it's \u2019$x"}, [r"C:\a b\x.exe", "-c", "a.b=1"]
    ) == ("$env:V = 'it''s \u2019\u2019$x'\n& 'C:\\a b\\x.exe' -c 'a.b=1'")


def test_a_batch_file_is_given_no_command_of_its_own():
    assert batch_line(["a.cmd", "x&y", 'say "hi"', "C:\\"]) == r'"a.cmd" "x&y" "say ""hi""" "C:\\"'
    for word in ("%PATH%", "a\nb"):
        with pytest.raises(HomespunError, match="cannot pass"):
            batch_line(["a.cmd", word])


@pytest.mark.parametrize("app", APPS)
def test_every_form_has_the_address_and_the_key_and_no_argument_has_the_key(app):
    made = recipe(app, "otter/model")
    assert KEY not in " ".join(made.command) + made.launch_file
    assert KEY in " ".join(made.environment.values())
    for text in map(made.text, APPS[app].formats):
        assert ":8484" in text and KEY in text and "otter/model" in text
        assert "65536" in text or not APPS[app].least_context


@pytest.mark.parametrize(
    ("context", "limit"), [(4096, 1024), (32768, 8192), (131072, 16384), (1 << 20, 32000)]
)
def test_claude_code_is_told_its_limits_and_keeps_off_the_cloud(context, limit):
    given = recipe("claude", key="", context=context).environment
    assert given["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] == str(context)
    assert given["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] == str(limit)
    assert given["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] == "1"
    assert given["ANTHROPIC_AUTH_TOKEN"]  # with none, it asks for a sign-in
    assert given["ANTHROPIC_API_KEY"] == given["CLAUDE_CODE_USE_BEDROCK"] == ""


@pytest.mark.parametrize(
    ("system", "host", "flag"),
    [
        ("linux", "127.0.0.1", "--network=host"),
        ("darwin", "host.docker.internal", "127.0.0.1:3000:8080"),
        ("win32", "host.docker.internal", "127.0.0.1:3000:8080"),
    ],
)
def test_a_container_is_given_an_address_that_reaches_this_computer(
    system, host, flag, monkeypatch
):
    monkeypatch.setattr(sys, "platform", system)
    made = recipe("open-webui")
    assert {flag, f"OPENAI_API_BASE_URL=http://{host}:8484/v1"} <= set(made.command)


def test_the_warning_says_what_will_go_wrong():
    claude = APPS["claude"]
    assert "first request will be refused" in claude.warning(8192)
    assert "too little is left" in claude.warning(32768)
    assert claude.warning(65536) == APPS["open-webui"].warning(512) == ""
