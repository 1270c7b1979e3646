"""`voxskim serve local`: the embedded catalog on a TCP port, behind one bearer token."""

import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from voxskim.audio.discovery import StrPath
from voxskim.errors import UsageError
from voxskim.infra.rpc.identity import (
    CallMetadata,
    Identity,
    UnauthenticatedError,
    parse_bearer_token,
)
from voxskim.infra.rpc.server import start_server, validate_listener_config
from voxskim.infra.settings import load_settings
from voxskim.local.data_directory import load_secret
from voxskim.local.embedded import EmbeddedServer, embedded

TOKEN_FILE_NAME = "api.token"
_MIN_TOKEN_LENGTH = 32


@dataclass(frozen=True)
class LocalApiServer:
    address: str  # with the port that was bound
    token_path: Path
    embedded: EmbeddedServer
    token: str = field(repr=False)


@contextmanager
def serve_local_api(
    home: StrPath | None = None,
    *,
    address: str | None = None,
    token_path: StrPath | None = None,
    jobs: int | None = None,
) -> Iterator[LocalApiServer]:
    """Serve `embedded(home)` at `address`. A call with the token acts as the current user.

    Other users of the machine can reach a loopback port, so the token is required there too.
    """
    settings = load_settings()
    address = address or settings.get_listen_address("catalog")
    validate_listener_config(address, settings.tls_cert, settings.tls_key)
    with embedded(home, jobs=jobs) as embedded_server:
        token_path = Path(token_path or embedded_server.home / TOKEN_FILE_NAME)
        token, catalog = _load_token(token_path), embedded_server.catalog
        authenticator = partial(_authenticate_call, token, embedded_server.identity)
        server = start_server(
            address,
            catalog.register_servicers,
            [catalog.create_interceptor(authenticator)],
            settings.tls_cert,
            settings.tls_key,
        )
        try:
            yield LocalApiServer(server.address, token_path, embedded_server, token)
        finally:
            server.stop()


def _load_token(path: Path) -> str:
    try:
        token, mode = load_secret(path), path.stat().st_mode
    except OSError as error:
        raise UsageError(f"The token file {path} cannot be used: {error.strerror}.") from None
    if mode & (stat.S_IROTH | stat.S_IWOTH):
        raise UsageError(
            f"The token file {path} has mode {stat.S_IMODE(mode):o}, which is open to every user."
            " Delete it to get a new token."
        )
    if len(token) < _MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable()):
        raise UsageError(
            f"The token file {path} must hold one line of at least {_MIN_TOKEN_LENGTH} printable"
            " ASCII characters. Delete it to get a new token."
        )
    return token


def _authenticate_call(token: str, identity: Identity, metadata: CallMetadata) -> Identity:
    if not secrets.compare_digest(parse_bearer_token(metadata).encode(), token.encode()):
        raise UnauthenticatedError("The token is not the one in the server's token file.")
    return identity
