import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from tests.commands import run_cli

from voxskim.errors import UsageError
from voxskim.infra.rpc.auth import TokenAuthenticator, create_service_token
from voxskim.infra.rpc.identity import Identity, UnauthenticatedError
from voxskim.infra.settings import load_settings

SECRET, OLD_KEY, NEW_KEY = "s" * 32, "o" * 32, "n" * 32
PRIVATE_KEY = ec.generate_private_key(ec.SECP256R1())
PUBLIC_KEY = PRIVATE_KEY.public_key().public_bytes(
    serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
)


def sign_token(key=SECRET, algorithm="HS256", kid="one", **claim_overrides):
    claims = {"sub": "ada", "aud": "voxskim", "exp": time.time() + 600} | claim_overrides
    signer = key and jwt.Key.load(key, algorithm)
    return jwt.encode(
        {name: value for name, value in claims.items() if value is not None},
        signer,
        algorithm,
        {"kid": kid},
    )


def authenticate_token(token, **settings):
    return TokenAuthenticator(load_settings(**settings))([("authorization", f"Bearer {token}")])


@pytest.fixture
def issuer():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            key = jwt.algorithms.ECAlgorithm.to_jwk(PRIVATE_KEY.public_key(), as_dict=True)
            body = {"jwks_uri": f"{url}/keys", "keys": [key | {"kid": "one"}]}
            self.send_response(503 if server.is_down else 200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = server.url = f"http://127.0.0.1:{server.server_port}"
        server.is_down = False
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_user_token_carries_subject_and_groups(monkeypatch):
    monkeypatch.setenv("VOXSKIM_JWT_KEY", SECRET)
    token = run_cli("cluster", "token", "ada", "--group", "ops").out
    assert authenticate_token(token) == Identity("ada", frozenset({"ops"}))
    assert authenticate_token(token, admin_groups="ops").is_admin
    assert authenticate_token(token, admins="ada").is_admin


@pytest.mark.parametrize(
    "token",
    [
        "",
        "not.a.token",
        sign_token(key="x" * 32),
        sign_token(key=None, algorithm="none"),
        sign_token(exp=1),
        sign_token(exp=None),
        sign_token(aud="another"),
        sign_token(sub=None),
        sign_token(kid="voxskim-services", aud="voxskim-services"),
    ],
    ids=lambda token: "",
)
def test_invalid_token_is_rejected(token):
    with pytest.raises(UnauthenticatedError):
        authenticate_token(token, jwt_key=SECRET, service_keys=OLD_KEY)


def test_public_key_rejects_shared_secret_token():
    assert (
        authenticate_token(sign_token(PRIVATE_KEY, "ES256"), jwt_key=PUBLIC_KEY.decode()).subject
        == "ada"
    )
    with pytest.raises(UnauthenticatedError):
        authenticate_token(sign_token(), jwt_key=PUBLIC_KEY.decode())


def test_issuer_keys_are_discovered(issuer):
    token = sign_token(PRIVATE_KEY, "ES256", iss=issuer.url, email="ada@example.org")
    identity = authenticate_token(token, oidc_issuer=issuer.url, jwt_subject_claim="email")
    assert identity.subject == "ada@example.org"
    for invalid_token in (
        sign_token(PRIVATE_KEY, "ES256", iss="other"),
        sign_token(PRIVATE_KEY, "ES256", "two", iss=issuer.url),
    ):
        with pytest.raises(UnauthenticatedError):
            authenticate_token(invalid_token, oidc_issuer=issuer.url)
    issuer.is_down = True
    with pytest.raises(ConnectionError):
        authenticate_token(token, oidc_issuer=issuer.url)


def test_insecure_settings_are_rejected():
    for settings in {"jwt_key": "short"}, {"oidc_issuer": "http://issuer.invalid"}, {}:
        with pytest.raises(UsageError):
            TokenAuthenticator(load_settings(**settings), require_user_auth=True)


def test_service_key_rotates_in_two_steps():
    token = create_service_token(load_settings(service_keys=OLD_KEY), "ingest")
    assert authenticate_token(token, service_keys=f"{NEW_KEY},{OLD_KEY}") == Identity(
        "ingest", is_service=True
    )
    with pytest.raises(UnauthenticatedError):
        authenticate_token(token, service_keys=NEW_KEY)
