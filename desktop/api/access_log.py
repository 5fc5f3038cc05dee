"""The access log's record of one request. It holds none of the text, and stays in memory."""

import re
from dataclasses import dataclass

from backends.common.units import count_text, speed_text

_LONGEST_NAME = 32
# By how their User-Agent begins.
_KNOWN_CLIENTS = {
    "claude-cli": "Claude Code",
    "claude-code": "Claude Code",
    "codex": "Codex",
    "opencode": "OpenCode",
    "continue": "Continue",
    "ai-sdk/": "Vercel AI SDK",
    "ai/": "Vercel AI SDK",
    "agents/python": "OpenAI Agents SDK",
    "pydantic-ai": "Pydantic AI",
    "mozilla/": "A web page",
}


def client_name(user_agent: str) -> str:
    """`OpenAI/Python 2.1.0` as `OpenAI Python`. A program may call itself whatever it likes."""
    agent = user_agent.strip()[:200]
    for start, name in _KNOWN_CLIENTS.items():
        if agent.lower().startswith(start):
            return name
    found = re.match(r"(?:Async)?([\w.-]+)(?:/([A-Za-z]{2,})\b)?", agent, re.ASCII)
    return " ".join(filter(None, found.groups()))[:_LONGEST_NAME] if found else ""


@dataclass(frozen=True)
class AccessLogEntry:
    at: float
    route: str
    status: int
    model: str = ""
    problem: str = ""
    prompt_tokens: int = 0
    cached_tokens: int = 0
    tokens: int = 0
    first_token_s: float = 0
    tokens_per_s: float = 0
    client: str = ""  # the program's name, from its User-Agent

    @property
    def summary(self) -> str:
        if self.problem:
            return self.problem
        if not self.prompt_tokens:  # a model was loaded, unloaded or downloaded
            return "done"
        prompt = count_text(self.prompt_tokens, "prompt token")
        prompt += f" ({self.cached_tokens:,} cached)" * bool(self.cached_tokens)
        if not self.tokens:
            return prompt
        figures = [prompt, f"{self.tokens:,} written", f"first token {self.first_token_s:.2f} s"]
        return " · ".join(figures + [speed_text(self.tokens_per_s)] * bool(self.tokens_per_s))
