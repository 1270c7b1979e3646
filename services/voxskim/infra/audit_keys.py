"""The Ed25519 keys that sign the heads of audit trails. They are never stored in the database."""

import hashlib
from collections.abc import Sequence

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from voxskim.formats.audit_trail import TrailHead


class AuditKeys:
    """The first key signs. The others are still accepted, which allows a rotation."""

    def __init__(self, secrets: Sequence[str]) -> None:
        self._private_keys = [
            Ed25519PrivateKey.from_private_bytes(hashlib.sha256(secret.encode()).digest())
            for secret in secrets
        ]
        self.public_keys = [key.public_key().public_bytes_raw().hex() for key in self._private_keys]

    def sign_head(self, head: TrailHead) -> str:
        """Return the signature in hexadecimal, or "" if there is no key."""
        return self._private_keys[0].sign(head.signed_message).hex() if self._private_keys else ""

    def find_signing_key(self, head: TrailHead) -> str:
        """Return the public key that verifies the signature of `head`, or ""."""
        return next(filter(head.is_signed_by, self.public_keys), "")
