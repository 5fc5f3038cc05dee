"""A first request, ready to paste."""

import json
import shlex
import sys

KINDS = {"curl": "curl", "openai": "Python, OpenAI", "anthropic": "Python, Anthropic"}


def snippet(kind: str, address: str, key: str, model: str) -> str:
    messages = [{"role": "user", "content": "Hello"}]
    if kind == "curl":
        body = json.dumps({"model": model, "messages": messages})
        lines = [f"curl {address}/v1/chat/completions"]
        lines += [f'-H "Authorization: Bearer {key}"'] * bool(key)
        if sys.platform == "win32":  # for the Command Prompt
            return " ".join([*lines, f"-d {json.dumps(body)}"])
        return " \\\n  ".join([*lines, f"-d {shlex.quote(body)}"])
    name = json.dumps(model, ensure_ascii=False)
    fields = f"    model={name},\n    messages={json.dumps(messages)},\n"
    key = json.dumps(key or "unused")
    if kind == "openai":
        return (
            "from openai import OpenAI\n\n"
            f'client = OpenAI(base_url="{address}/v1", api_key={key})\n'
            f"reply = client.chat.completions.create(\n{fields})\n"
            "print(reply.choices[0].message.content)"
        )
    return (
        "from anthropic import Anthropic\n\n"
        f'client = Anthropic(base_url="{address}", api_key={key})\n'
        f"reply = client.messages.create(\n{fields}    max_tokens=1000,\n)\n"
        "print(reply.content[0].text)"
    )
