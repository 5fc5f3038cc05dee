"""The access log's record of one request. It holds none of the text, and stays in memory."""

from dataclasses import dataclass

from backends.common.units import count_text, speed_text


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
        prompt = count_text(self.prompt_tokens, "prompt token")
        prompt += f" ({self.cached_tokens:,} cached)" * bool(self.cached_tokens)
        if not self.tokens:
            return prompt
        figures = [prompt, f"{self.tokens:,} written", f"first token {self.first_token_s:.2f} s"]
        return " · ".join(figures + [speed_text(self.tokens_per_s)] * bool(self.tokens_per_s))
