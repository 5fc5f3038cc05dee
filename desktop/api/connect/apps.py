"""Each app's recipe, in its own settings. docs/agents.md names the versions that were run."""

import json
import re
import sys
import tomllib

from desktop.api.connect.recipe import ClientApp, Endpoint, Recipe

KEY_VARIABLE = "HOMESPUN_API_KEY"
_PATIENCE_MS = 3_600_000  # a CPU can take many minutes over an agent's first prompt
_CLAUDE_MODEL_VARIABLES = (
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
)


def _json(value: object, indent: int | None = 2) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False)


def _toml(value: object) -> str:
    """JSON's strings are TOML's too, but for one character."""
    return _json(value).replace("\x7f", r"\u007f")


def _claude_code(to: Endpoint) -> Recipe:
    environment = {
        "ANTHROPIC_BASE_URL": to.address,
        "ANTHROPIC_AUTH_TOKEN": to.token,
        "ANTHROPIC_API_KEY": "",  # one for the cloud would be sent too
        **dict.fromkeys(_CLAUDE_MODEL_VARIABLES, to.model),
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(to.context),
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(to.output_limit),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",
        "API_TIMEOUT_MS": str(_PATIENCE_MS),
        "CLAUDE_STREAM_IDLE_TIMEOUT_MS": str(_PATIENCE_MS),
    }
    # Otherwise an address in its own settings wins, and the prompts go there.
    overriding = {"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1"}
    overriding |= {f"CLAUDE_CODE_USE_{cloud}": "" for cloud in ("BEDROCK", "VERTEX", "FOUNDRY")}
    # In its auto mode the model judges whether its own commands are safe, which a small one cannot.
    settings = {"env": environment, "permissions": {"defaultMode": "default"}}
    return Recipe(
        ("claude", "--permission-mode", "default"), environment | overriding, _json(settings)
    )


def _codex(to: Endpoint) -> Recipe:
    provider = "model_providers.homespun"
    values = {
        "model": to.model,
        "model_provider": "homespun",
        "model_context_window": to.context,
        "web_search": "disabled",  # it runs in OpenAI's cloud
        "analytics.enabled": False,
        f"{provider}.name": "Homespun",
        f"{provider}.base_url": f"{to.address}/v1",
        f"{provider}.wire_api": "responses",
        f"{provider}.stream_idle_timeout_ms": _PATIENCE_MS,
    }
    flags, stored = dict(values), dict(values)
    if to.key:
        flags[f"{provider}.env_key"] = KEY_VARIABLE
        stored[f"{provider}.http_headers.Authorization"] = f"Bearer {to.key}"
    return Recipe(
        ("codex", *(word for pair in flags.items() for word in ("-c", _codex_override(*pair)))),
        {KEY_VARIABLE: to.key} if to.key else {},
        "\n".join(f"{name} = {_toml(value)}" for name, value in stored.items()),
    )


def _codex_override(name: str, value: object) -> str:
    """What is not TOML is taken as text. That spares most quotes, which Windows' shells lose."""
    if isinstance(value, str) and value == value.strip().strip("'\""):
        try:
            tomllib.loads(f"value = {value}")
        except tomllib.TOMLDecodeError:
            return f"{name}={value}"
    return f"{name}={_toml(value)}"


def _opencode(to: Endpoint) -> Recipe:
    timeouts = dict.fromkeys(("headerTimeout", "chunkTimeout"), _PATIENCE_MS)
    limit = {"context": to.context, "output": to.output_limit}
    provider = {
        "name": "Homespun",
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{to.address}/v1", "apiKey": to.token, **timeouts},
        "models": {to.model: {"tool_call": True, "limit": limit}},
    }
    chosen = dict.fromkeys(("model", "small_model"), f"homespun/{to.model}")

    def config(indent: int | None) -> str:
        """OpenCode fills in {env:…} and {file:…} before it parses."""
        text = _json(chosen | {"provider": {"homespun": provider}}, indent)
        return re.sub(r"\{(?=env:|file:)", r"\\u007b", text)

    environment = {"OPENCODE_CONFIG_CONTENT": config(None), "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    return Recipe(("opencode",), environment, config(2))


def _continue(to: Endpoint) -> Recipe:
    import yaml

    def config(key: str) -> str:
        model = {
            "name": "Homespun",
            "provider": "openai",
            "model": to.model,
            "apiBase": f"{to.address}/v1",
            "apiKey": key,
            "roles": ["chat", "edit", "apply"],
            "capabilities": ["tool_use"],
            "defaultCompletionOptions": {"contextLength": to.context, "maxTokens": to.output_limit},
            "requestOptions": {"headers": {"user-agent": "Continue"}},  # for the list of requests
        }
        whole = {"name": "Homespun", "version": "1.0.0", "schema": "v1", "models": [model]}
        return str(yaml.safe_dump(whole, sort_keys=False, width=sys.maxsize))

    by_variable = config(f"${{{{ secrets.{KEY_VARIABLE} }}}}")
    return Recipe(("cn", "--config"), {KEY_VARIABLE: to.token}, config(to.token), by_variable)


def _open_webui(to: Endpoint) -> Recipe:
    """In a container, 127.0.0.1 is the container itself."""
    address = f"{to.address}/v1"
    if sys.platform == "linux":  # where Docker's name for this computer does not reach loopback
        inside, when = address, "In Docker, the container needs --network=host."
        network = ("--network=host", "-e", "HOST=127.0.0.1", "-e", "PORT=3000")
    else:
        inside = re.sub(r"//(127\.[\d.]+|localhost|\[::1\]):", "//host.docker.internal:", address)
        network, when = ("-p", "127.0.0.1:3000:8080"), f"URL, in Docker: {inside}"
    variables = (
        f"OPENAI_API_BASE_URL={inside}",
        "OPENAI_API_KEY" if to.key else f"OPENAI_API_KEY={to.token}",
        f"DEFAULT_MODELS={to.model}",
        "ENABLE_OLLAMA_API=false",
    )
    passed = (word for each in variables for word in ("-e", each))
    stored = ("-v", "open-webui:/app/backend/data", "--name", "open-webui")
    return Recipe(
        ("docker", "run", *network, *passed, *stored, "-d", "ghcr.io/open-webui/open-webui:main"),
        {"OPENAI_API_KEY": to.key} if to.key else {},
        f"URL: {address}\n{when}\nKey: {to.token}\nModel: {to.model}",
    )


_APPS = (
    ClientApp(
        "claude",
        "Claude Code",
        _claude_code,
        "Add this to .claude/settings.local.json in your project.",
        package="@anthropic-ai/claude-code",
        first_prompt=13_000,
        least_context=65536,
        names_own_models=True,
    ),
    ClientApp(
        "codex",
        "Codex",
        _codex,
        "Save this as ~/.codex/homespun.config.toml, and run: codex --profile homespun",
        package="@openai/codex",
        first_prompt=9_000,
        least_context=32768,
    ),
    ClientApp(
        "opencode",
        "OpenCode",
        _opencode,
        "Add this to ~/.config/opencode/opencode.json.",
        package="opencode-ai",
        first_prompt=7_000,
        least_context=32768,
    ),
    ClientApp(
        "continue",
        "Continue",
        _continue,
        "Save this as ~/.continue/config.yaml, or add its model to the one that you have.",
        shell_note="",
        package="@continuedev/cli",
        first_prompt=1_500,
        least_context=16384,
    ),
    ClientApp(
        "open-webui",
        "Open WebUI",
        _open_webui,
        "Enter these under Admin Settings, Connections, OpenAI API.",
        "This starts a new Open WebUI in Docker, at http://localhost:3000.",
    ),
)
APPS = {app.name: app for app in _APPS}
