"""A small OpenID Connect provider on loopback, which signs in `user` without a prompt."""

import base64
import hashlib
import json
import secrets
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

CLIENT_ID, CLIENT_SECRET = "console", "the-secret-of-the-client"


class FakeOidcIssuer:
    def __init__(self, certificate_directory=None):
        self.user, self.groups, self.token_lifetime_seconds = "analyst", [], 300
        self.id_claims = {}  # overrides for the ID token's claims
        self.response_overrides = {}  # for the fields of the token endpoint's response
        self.refresh_tokens, self.refresh_count, self.sign_out_count = {}, 0, 0
        self._codes, self.key = {}, ec.generate_private_key(ec.SECP256R1())
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _RequestHandler)
        self._server.issuer = self
        if certificate_directory:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(
                certificate_directory / "tls.crt", certificate_directory / "tls.key"
            )
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        scheme = "https" if certificate_directory else "http"
        self.url = f"{scheme}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def build_console_settings(self, console_url):
        return {
            "console_url": console_url,
            "oidc_issuer": self.url,
            "oidc_client_id": CLIENT_ID,
            "oidc_client_secret": CLIENT_SECRET,
            "session_keys": "a-key-that-is-long-enough-for-sessions",
        }

    # `handle_NAME` serves /NAME. It takes the request's fields, and returns JSON or a redirect URL.

    def handle_configuration(self, fields):
        endpoints = ["authorization", "token", "revocation", "end_session"]
        return {
            "issuer": self.url,
            "jwks_uri": f"{self.url}/keys",
            "id_token_signing_alg_values_supported": ["ES256"],
            **{f"{name}_endpoint": f"{self.url}/{name}" for name in endpoints},
        }

    def handle_keys(self, fields):
        key = jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        return {"keys": [key | {"kid": "1", "use": "sig"}]}

    def handle_authorization(self, fields):
        response = {"error": "access_denied"}
        if self.user:
            response = {"code": secrets.token_urlsafe()}
            self._codes[response["code"]] = fields | {"user": self.user}
        return f"{fields['redirect_uri']}?{urlencode(response | {'state': fields['state']})}"

    def handle_token(self, fields):
        """Authorization codes and refresh tokens are single-use."""
        if fields["grant_type"] == "refresh_token":
            grant = self.refresh_tokens.pop(fields["refresh_token"])
            self.refresh_count += 1
        else:
            grant = self._codes.pop(fields["code"])
            verifier_digest = hashlib.sha256(fields["code_verifier"].encode()).digest()
            if (
                base64.urlsafe_b64encode(verifier_digest).decode().rstrip("=")
                != grant["code_challenge"]
            ):
                raise KeyError("code_verifier")
        self.refresh_tokens[refresh_token := secrets.token_urlsafe()] = grant
        id_claims = {"aud": CLIENT_ID, "nonce": grant["nonce"]} | self.id_claims
        return {
            "token_type": "Bearer",
            "access_token": self.sign_token(grant["user"], aud="voxskim", groups=self.groups),
            "id_token": self.sign_token(grant["user"], **id_claims),
            "refresh_token": refresh_token,
        } | self.response_overrides

    def handle_revocation(self, fields):
        del self.refresh_tokens[fields["token"]]
        return {}

    def handle_end_session(self, fields):
        jwt.decode(fields["id_token_hint"], options={"verify_signature": False})  # as Okta requires
        self.sign_out_count += 1
        return fields["post_logout_redirect_uri"]

    def sign_token(self, user, **claims):
        now = int(time.time())
        default_claims = {
            "iss": self.url,
            "sub": user,
            "iat": now,
            "exp": now + self.token_lifetime_seconds,
        }
        return jwt.encode(
            default_claims | claims, jwt.Key.load(self.key, "ES256"), headers={"kid": "1"}
        )


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._dispatch_request(urlsplit(self.path).query)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        credentials = base64.b64decode(
            self.headers.get("Authorization", " ").split(" ")[1]
        ).decode()
        if credentials == f"{CLIENT_ID}:{CLIENT_SECRET}":
            self._dispatch_request(body)
        else:
            self._send_response(401, {"error": "invalid_client"})

    def _dispatch_request(self, query):
        name = urlsplit(self.path).path.removeprefix("/").removeprefix(".well-known/openid-")
        try:
            response = getattr(self.server.issuer, f"handle_{name}")(dict(parse_qsl(query)))
        except KeyError:
            self._send_response(400, {"error": "invalid_grant"})
        else:
            self._send_response(302 if isinstance(response, str) else 200, response)

    def _send_response(self, status, response):
        self.send_response(status)
        self.send_header(
            *("Location", response) if status == 302 else ("Content-Type", "application/json")
        )
        self.end_headers()
        self.wfile.write(json.dumps(response).encode())

    def log_message(self, *arguments):
        pass
