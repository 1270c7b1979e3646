"""A temporary certificate authority, and one certificate for all servers on loopback."""

from pathlib import Path

import trustme
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)


def create_certificates(output_directory: Path) -> None:
    """Write ca.crt, tls.crt and tls.key to `output_directory`."""
    authority = trustme.CA()
    certificate = authority.issue_cert("localhost", "127.0.0.1")
    (output_directory / "ca.crt").write_bytes(authority.cert_pem.bytes())
    (output_directory / "tls.crt").write_bytes(certificate.cert_chain_pems[0].bytes())
    key = load_pem_private_key(certificate.private_key_pem.bytes(), None)
    key_path = output_directory / "tls.key"
    key_path.touch(0o600)
    # Kafka reads only PKCS #8.
    key_path.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
