"""TLS for connections to the object store and the OIDC issuer."""

import ssl
from pathlib import Path


def create_client_ssl_context(ca_path: Path | None) -> ssl.SSLContext:
    """Verify servers against `ca_path`, or against the system's authorities if it is None."""
    context = ssl.create_default_context(cafile=ca_path)
    # Strict mode refuses a CA without a key usage extension, which `openssl req -x509` omits.
    # gRPC, libpq and the Kafka client accept one. The chain and the host name are still verified.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
