"""This computer's key and certificate, and TLS with them. No authority is ever trusted."""

import secrets
import ssl
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from backends.protocol.failure import HomespunError
from desktop.cluster import trust

_CERTIFICATE = "-----BEGIN CERTIFICATE-----"


def certificate() -> bytes:
    _context(ssl.PROTOCOL_TLS_CLIENT)  # which tells if the file is damaged
    text = _file().read_text("ascii")
    return ssl.PEM_cert_to_DER_cert(text[text.index(_CERTIFICATE) :].strip())


def client_context() -> ssl.SSLContext:
    """The caller compares the server's fingerprint before it sends anything."""
    context = _context(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def server_context(trusted: Sequence[bytes], is_pairing: bool) -> ssl.SSLContext:
    """Only while a code is valid may a client come with no certificate."""
    context = _context(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_OPTIONAL if is_pairing else ssl.CERT_REQUIRED
    context.num_tickets = 0
    for each in trusted:
        context.load_verify_locations(cadata=each)
    return context


def anonymous_context() -> ssl.SSLContext:
    """For pairing, when the other computer would refuse a certificate that it does not know."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _context(protocol: int) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    try:
        context.load_cert_chain(_file())
    except ssl.SSLError:
        remedy = "Delete it, and pair the computers again."
        raise HomespunError("storage", f"{_file()} is damaged.", remedy) from None
    return context


def _file() -> Path:
    path = trust.folder() / "identity.pem"
    if not path.exists():
        with trust.locked():
            if not path.exists():
                trust.write_private(path, _new_identity())
    return path


def _new_identity() -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    # OpenSSL looks a certificate up by its subject, so no two may share one.
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, secrets.token_hex(16))])
    # It is pinned, so dates would only let a wrong clock break a pairing.
    always = datetime(1970, 1, 2, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), *always
    ).add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return private + builder.sign(key, hashes.SHA256()).public_bytes(pem)
