"""Signing in for gated models. The token is kept where every Hugging Face tool looks for it."""

from pathlib import Path

import msgspec
from huggingface_hub import constants

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.models.reference import hub_address


class _Account(msgspec.Struct):
    name: str


def token_file() -> Path:
    return Path(constants.HF_TOKEN_PATH)


def sign_in(token: str, cancel: CancelToken) -> str:
    """Check the token with the hub, save it, and return its owner's name."""
    from desktop.models.hub import api  # slow to import

    token = token.strip()
    refusal = HomespunError(
        "access",
        "Hugging Face does not accept that token.",
        f"Make one with read access at {hub_address()}/settings/tokens, and paste all of it.",
    )
    if not (token.isascii() and token.isprintable() and token):
        raise refusal
    try:
        with api.explained("your account"), api.new_client() as client:
            address = f"{hub_address()}/api/whoami-v2"
            account, _ = api.get_json(client, address, _Account, cancel, token)
    except HomespunError as error:
        raise refusal if error.failure.kind == "access" else error from None
    file = token_file()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch(mode=0o600)
    file.chmod(0o600)
    file.write_text(token)
    return account.name
