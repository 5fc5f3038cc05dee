"""Knows a private key by its file's name, or by its text."""

import base64
import re
from pathlib import PurePath

_SUFFIXES = {".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore"}
_NAME = re.compile(r"(id_(rsa|dsa|ecdsa|ed25519|xmss)(?![a-z])|ssh_host_\w+_key).*(?<!\.pub)")
_ARMOUR = r"BEGIN (?:[A-Z0-9 ]{0,40}(?:PRIVATE|SECRET) KEY(?: BLOCK)?|OpenVPN [\w -]{1,30}) ?----+"
_BODY = r"[ \t]*(?:\r?\n|\\[rn])[ \t]*\w|[\s\S]{0,400}?[A-Za-z0-9+/]{40}"
# Each starts with fixed text, which keeps a search of a large file quick.
_KEYS = tuple(
    map(
        re.compile,
        (
            # PEM, OpenSSH, SSH2 and PGP. Code that only quotes the first line is no key.
            f"{_ARMOUR}(?:{_BODY})",
            r"PuTTY-User-Key-File-\d+: *\w",
            r"SSH PRIVATE KEY FILE FORMAT 1",
            r"AGE-SECRET-KEY-[A-Z0-9-]{50}",
            r"untrusted comment: [^\n]{0,80}secret key",  # minisign and signify
            r"PrivateKey *[=:] *[A-Za-z0-9+/]{43}",  # WireGuard and DNSSEC
            r"<RSAKeyValue>[\s\S]{0,8000}?<D>",
            r"\((?:protected-)?private-key\s*\(",  # GnuPG's own store
            # With no first line: OpenSSH, then PKCS #8 for RSA, Curve25519 and other curves.
            r"b3BlbnNzaC1rZXktdjE[A-Za-z0-9+/]{20}",
            r"IBADANBgkqhkiG9w0BAQEFAAS[A-Za-z0-9+/]{20}",
            r"MC4CAQAwBQYDK2V[A-Za-z0-9+/]{40}",
            r"AgEAMB[AM]GByqGSM49[A-Za-z0-9+/]{20}",
        ),
    )
)
_WEB_KEY_SECRET = re.compile(r'"d"\s*:\s*"[\w-]{40}')
_ENCODED_PEM = re.compile(r"LS0tLS1CRUdJTiB[A-Za-z0-9+/]{49}")  # as in Kubernetes' files


def is_named_as_key(path: PurePath) -> bool:
    return path.suffix.lower() in _SUFFIXES or bool(_NAME.fullmatch(path.name.lower()))


def holds_key(text: str) -> bool:
    return (
        any(key.search(text) for key in _KEYS)
        or ('"kty"' in text and bool(_WEB_KEY_SECRET.search(text)))
        or any(b"PRIVATE KEY" in base64.b64decode(start) for start in _ENCODED_PEM.findall(text))
    )
