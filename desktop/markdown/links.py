"""Which addresses a model's text may link to."""

import re


def is_safe_link(address: str) -> bool:
    return bool(re.match(r"(https?://|mailto:)", address.strip(), re.IGNORECASE))


def is_web_link(address: str) -> bool:
    return bool(re.match(r"https?://[^\s/]", address, re.IGNORECASE))
