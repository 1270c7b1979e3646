"""Sessions, kept in encrypted cookies so that any replica can serve any request."""

import base64
import hashlib
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

type Session = dict[str, Any]

# Browsers drop a cookie of over 4,096 bytes, and tokens can be longer.
_MAX_COOKIE_VALUE_LENGTH = 3800
_TOKEN_FIELDS = ("token", "refresh", "id_token")
_BASE64_RUN_PATTERN = re.compile(rb"((?:[\w-]{4}){8,})")  # whole quanta, so decoding is lossless
_LENGTH_BYTES = 3


class SessionCookies:
    def __init__(self, name: str, keys: Sequence[str], is_secure: bool, path: str = "/") -> None:
        """The first of `keys` encrypts and all of them decrypt, which allows key rotation."""
        digests = (hashlib.sha256(key.encode()).digest() for key in keys)
        self._cipher = MultiFernet([Fernet(base64.urlsafe_b64encode(digest)) for digest in digests])
        self._name = f"__Host-{name}" if is_secure else name
        self._attributes = f"Path={path}; HttpOnly; SameSite=Lax" + (
            "; Secure" if is_secure else ""
        )

    def decode_session(self, cookies: Mapping[str, str]) -> Session:
        ciphertext = "".join(cookies[name] for name in self._iter_cookie_names(cookies))
        try:
            fields, _, tokens = self._cipher.decrypt(ciphertext.encode()).partition(b"\0")
        except InvalidToken:
            return {}
        session: Session = json.loads(fields)
        return session | _decompress_tokens(tokens) if tokens else session

    def encode_session(self, session: Session) -> Iterator[str]:
        """Yield the values of the Set-Cookie headers that store a session."""
        # Other fields can come from a link. Compressed with them, a secret would show in the size.
        fields = dict(session)
        tokens = {name: fields.pop(name) for name in _TOKEN_FIELDS if name in fields}
        plaintext = json.dumps(fields, ensure_ascii=False).encode()
        if tokens:
            plaintext += b"\0" + _compress_tokens(tokens)
        ciphertext = self._cipher.encrypt(plaintext).decode() if session else ""
        chunks = list(
            map("".join, itertools.batched(ciphertext, _MAX_COOKIE_VALUE_LENGTH, strict=False))
        )
        for index, chunk in enumerate(chunks):
            yield f"{self._name}.{index}={chunk}; {self._attributes}"
        # Decoding stops at the first missing index, so this invalidates any surplus old chunks.
        yield f"{self._name}.{len(chunks)}=; Max-Age=0; {self._attributes}"

    def _iter_cookie_names(self, cookies: Mapping[str, str]) -> Iterator[str]:
        names = (f"{self._name}.{index}" for index in itertools.count())
        return itertools.takewhile(cookies.get, names)


def _compress_tokens(tokens: Session) -> bytes:
    """Decode the base64 in `tokens` first, which exposes the claims that they share."""
    parts = _BASE64_RUN_PATTERN.split(json.dumps(tokens).encode())
    parts[1::2] = map(base64.urlsafe_b64decode, parts[1::2])
    return zlib.compress(b"".join(len(part).to_bytes(_LENGTH_BYTES) + part for part in parts))


def _decompress_tokens(data: bytes) -> Session:
    file, parts = io.BytesIO(zlib.decompress(data)), []
    while length_prefix := file.read(_LENGTH_BYTES):
        parts.append(file.read(int.from_bytes(length_prefix)))
    parts[1::2] = map(base64.urlsafe_b64encode, parts[1::2])
    tokens: Session = json.loads(b"".join(parts))
    return tokens
