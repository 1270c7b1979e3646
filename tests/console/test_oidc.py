import base64
import json
import random
import shutil
import time
from contextlib import closing

import httpx2
import jwt
import pytest
from tests.console.http_client import CASE_PATH, ConsoleTestClient
from tests.console.oidc_issuer import FakeOidcIssuer
from tests.private_ca import create_plain_certificates

from voxskim.console import oidc
from voxskim.console.app import create_app
from voxskim.console.oidc import OidcAuthenticator
from voxskim.console.session import SessionCookies
from voxskim.console.settings import ConsoleSettings
from voxskim.infra.rpc.auth import TokenAuthenticator
from voxskim.infra.settings import Settings
from voxskim.local.embedded import embedded

CONSOLE_URL = "https://console.test"


@pytest.fixture(autouse=True)
def disable_retry_delay(monkeypatch):
    monkeypatch.setattr(oidc, "_RETRY_DELAY_SECONDS", 0)


@pytest.fixture
def issuer():
    with closing(FakeOidcIssuer()) as issuer:
        yield issuer


@pytest.fixture
def start_replica(issuer, templates, tmp_path):
    """A function that starts a console on a catalog that trusts `issuer`, and returns a client."""
    home = shutil.copytree(templates.empty.data_directory, tmp_path / "home")
    token_authenticator = TokenAuthenticator(Settings(oidc_issuer=issuer.url))
    with embedded(home, work=False, authenticator=token_authenticator) as server:

        def start_replica(**overrides):
            authenticator = OidcAuthenticator(
                ConsoleSettings(**issuer.build_console_settings(CONSOLE_URL) | overrides)
            )
            return ConsoleTestClient(
                create_app(server.channel, authenticator, ["key"]), CONSOLE_URL
            )

        yield start_replica


def get_callback_url(client, url=CASE_PATH):
    """Follow the redirects from `url` to the issuer, and return its callback URL."""
    for _ in range(2):
        url = client.get(url, follow_redirects=False).headers["Location"]
    return httpx2.get(url, trust_env=False).headers["Location"]


def test_session_identifies_user_on_every_replica(issuer, start_replica):
    first, second = start_replica(), start_replica()
    issuer.user, issuer.groups = (
        "supervisor",
        [random.Random(index).randbytes(12).hex() for index in range(400)],
    )
    url = get_callback_url(first, f"{CASE_PATH}/recordings?text=a+b")
    second.cookies = first.cookies
    assert second.get(url).url == f"{CONSOLE_URL}{CASE_PATH}/recordings?text=a+b"
    assert all(name.startswith("__Host-") for name in second.cookies)
    assert "SearchRecordings" in second.get_page("/audit", who="supervisor").text

    issuer.user, other_client = "viewer", start_replica()
    other_client.get(get_callback_url(other_client))
    other_client.get_page("/audit", 403)
    assert other_client.get("/", headers={"Host": "127.0.0.1"}).status_code == 400


@pytest.mark.parametrize("claims", [{"nonce": "x"}, {"aud": "x"}, {"iss": "x"}, {"exp": 1}])
def test_invalid_id_token_is_rejected(issuer, start_replica, claims):
    issuer.id_claims, client = claims, start_replica()
    assert "did not sign you in" in client.get(get_callback_url(client)).text
    assert client.get(CASE_PATH, follow_redirects=False).status_code == 303


def test_callback_requires_originating_browser(issuer, start_replica):
    assert start_replica().get(get_callback_url(start_replica())).status_code == 401
    issuer.user, client = None, start_replica()
    assert "access_denied" in client.get(get_callback_url(client)).text


def test_sign_in_does_not_redirect_to_other_origin(start_replica):
    client = start_replica()
    url = client.get("/sign-in?next=//other.test/", follow_redirects=False).headers["Location"]
    assert client.get(httpx2.get(url, trust_env=False).headers["Location"]).url == f"{CONSOLE_URL}/"


def test_wrong_token_audience_shows_explanation(start_replica):
    client = start_replica(oidc_token="id")
    assert "does not accept your sign-in" in client.get(get_callback_url(client)).text


def test_concurrent_requests_refresh_token_once(issuer, start_replica):
    with start_replica() as client:
        issuer.token_lifetime_seconds = 25
        client.get(get_callback_url(client), follow_redirects=False)
        issuer.token_lifetime_seconds, old_cookies = 300, httpx2.Cookies(client.cookies)
        client.get_page()
        client.cookies = old_cookies
        client.get_page()
        client.get_page()
    assert issuer.refresh_count == 1


def test_session_ends_when_refresh_fails(issuer, start_replica, monkeypatch):
    client = start_replica()
    client.get(get_callback_url(client))
    csrf_headers, future_time = client.get_csrf_headers(), time.time() + 400
    issuer.refresh_tokens.clear()
    monkeypatch.setattr(time, "time", lambda: future_time)
    assert client.get(CASE_PATH, headers=csrf_headers).status_code == 401


def test_sign_out_revokes_refresh_token(issuer, start_replica):
    client = start_replica()
    client.get(get_callback_url(client))
    redirect_url = client.submit_form(client.get_page(), "Sign out")["redirect_url"]
    response = httpx2.get(redirect_url, trust_env=False)
    assert response.headers["Location"] == f"{CONSOLE_URL}/signed-out"
    assert not issuer.refresh_tokens
    assert not client.cookies


def test_issuer_outage_returns_503(issuer, start_replica):
    issuer.close()
    assert "identity provider cannot be reached" in start_replica().get_page("/", 503).text


@pytest.mark.parametrize(
    "overrides",
    [
        {"id_token": "not a token"},
        {"id_token": "a.b.c"},
        {"id_token": None},
        {"id_token": 7},
        {"id_token": jwt.encode({"sub": "analyst"}, jwt.Key.from_secret("s" * 32))},
        {"access_token": ""},
    ],
    ids=lambda overrides: "",
)
def test_malformed_token_response_shows_explanation(issuer, start_replica, overrides):
    issuer.response_overrides, client = overrides, start_replica()
    response = client.get(get_callback_url(client))
    assert (response.status_code, "did not sign you in" in response.text) == (401, True)


def sign_in_with_expired_token(issuer, client):
    """The token is within the clock skew that the sign-in allows."""
    issuer.token_lifetime_seconds = -1
    client.get(get_callback_url(client), follow_redirects=False)
    issuer.token_lifetime_seconds = 300


def test_replica_that_loses_refresh_race_keeps_session(issuer, start_replica):
    winner, loser = start_replica(), start_replica()
    sign_in_with_expired_token(issuer, winner)
    loser.cookies = httpx2.Cookies(winner.cookies)
    url = f"{CASE_PATH}/recordings?text=a"
    responses = [client.get(url, follow_redirects=False) for client in (winner, loser)]
    assert [(item.status_code, item.headers["Location"]) for item in responses] == [(307, url)] * 2
    assert list(responses[1].cookies) == ["voxskim-retry"]
    loser.cookies.update(winner.cookies)  # a browser has one cookie jar
    assert loser.get(url, follow_redirects=False).status_code == 200
    assert issuer.refresh_count == 1


def test_session_survives_issuer_outage_during_refresh(issuer, start_replica):
    client = start_replica()
    sign_in_with_expired_token(issuer, client)
    issuer.close()
    response = client.get(CASE_PATH)
    assert (response.status_code, list(response.cookies)) == (503, [])


def test_issuer_with_plain_private_ca_is_trusted(start_replica, tmp_path):
    create_plain_certificates(tmp_path)
    with closing(FakeOidcIssuer(tmp_path)) as issuer:
        client = start_replica(oidc_issuer=issuer.url, oidc_ca=tmp_path / "ca.crt")
        response = client.get("/sign-in", follow_redirects=False)
    assert response.headers["Location"].startswith(f"{issuer.url}/authorization?")


def test_three_ordinary_tokens_fit_in_one_cookie():
    """The tokens have the claims and the signature sizes of Keycloak's."""
    generator = random.Random(0)

    def build_token(signature_bytes, **claims):
        header = {
            "alg": "RS256",
            "typ": "JWT",
            "kid": "XH0DmwHsuoXYqbpNDD0JO1tLD2UqP0sIiHnXbGd1Kx0",
        }
        claims |= {"exp": 1799523681, "iat": 1799523381, "jti": generator.randbytes(18).hex()}
        parts = json.dumps(header), json.dumps(claims | shared_claims)
        segments = [*map(str.encode, parts), generator.randbytes(signature_bytes)]
        return b".".join(base64.urlsafe_b64encode(part).rstrip(b"=") for part in segments).decode()

    shared_claims = {name: generator.randbytes(18).hex() for name in ("sub", "sid")} | {
        "iss": "https://login.example.org/realms/police",
        "azp": "voxskim-console",
        "scope": "openid profile email roles web-origins acr basic",
    }
    profile = {
        "name": "Ada Lovelace",
        "preferred_username": "ada.lovelace",
        "email": "ada.lovelace@example.org",
        "email_verified": True,
        "groups": [f"/investigations/{generator.randbytes(6).hex()}" for _ in range(10)],
    }
    roles = {"roles": ["default-roles-police", "offline_access", "uma_authorization"]}
    session = {
        "user": "ada.lovelace",
        "csrf": "c" * 43,
        "token": build_token(256, aud=["voxskim", "account"], realm_access=roles, **profile),
        "refresh": build_token(64, typ="Refresh"),
        "id_token": build_token(256, typ="ID", **profile),
    }
    assert len(json.dumps(session)) > 3600  # without compression, 4.8 kB of cookies
    cookies = SessionCookies("voxskim", ["key"], is_secure=True)
    header, _ = cookies.encode_session(session)
    name, _, value = header.partition(";")[0].partition("=")
    assert len(value) < 2400
    assert cookies.decode_session({name: value}) == session
