import time

import pytest
from tests.commands import run_cli
from tests.console.http_client import CASE_PATH, ORIGIN, ConsoleTestClient, ParsedPage

from voxskim.console.app import create_app
from voxskim.console.authentication import OneTimeLinkAuthenticator
from voxskim.console.base_path import generate_base_path
from voxskim.console.pages import ROUTES
from voxskim.console.session import SessionCookies


@pytest.fixture
def client(empty):
    return ConsoleTestClient.sign_in_with_link(empty.channel, "analyst")


def iter_routes():
    for route in ROUTES:
        path = route.path_format.format(case="harbor", id=1, note_id=1, sample_id=1)
        yield from ((method, path) for method in route.methods - {"HEAD"})


def test_sign_in_link_is_single_use(empty):
    authenticator = OneTimeLinkAuthenticator(12, "analyst", "analyst", CASE_PATH)
    first, second = (
        ConsoleTestClient(create_app(empty.channel, authenticator, ["key"]), ORIGIN)
        for _ in range(2)
    )
    assert first.get("/sign-in?code=é").status_code == 401
    assert first.get(authenticator.sign_in_path).url.path == CASE_PATH
    assert first.get(authenticator.sign_in_path).status_code == 200
    for url in authenticator.sign_in_path, "/sign-in?code=", CASE_PATH:
        assert second.get(url).status_code == 401


def test_every_route_requires_session(empty, client):
    client.cookies.clear()
    entry_count_before = len(empty.list_audit_entries())
    assert {client.request(*route).status_code for route in iter_routes()} == {401}
    assert len(empty.list_audit_entries()) <= entry_count_before + 1


@pytest.mark.parametrize("token_case", ["none", "wrong", "other site"])
def test_every_mutating_route_requires_csrf_token(client, token_case):
    headers = {
        "none": {},
        "wrong": {"X-CSRF-Token": "wrong"},
        "other site": client.get_csrf_headers() | {"Sec-Fetch-Site": "same-site"},
    }[token_case]
    for method, path in [*iter_routes(), ("POST", "/sign-out")]:
        if method != "GET":
            assert "Reload" in client.request(method, path, headers=headers).text, path


@pytest.mark.parametrize(
    ("host", "expected_status"),
    [
        ("localhost:9000", 200),
        ("[::1]:7480", 200),
        ("example.org", 400),
        ("127.0.0.1.example.org", 400),
    ],
)
def test_only_loopback_hosts_are_served(client, host, expected_status):
    cookie = "; ".join(f"{name}={value}" for name, value in client.cookies.items())
    assert client.get("/", headers={"Host": host, "Cookie": cookie}).status_code == expected_status


def test_pages_have_strict_csp_and_are_not_cached(client):
    for url in CASE_PATH, "/nothing":
        headers = client.get(url).headers
        assert headers["Content-Security-Policy"].startswith(
            "default-src 'none'; script-src 'self';"
        )
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert headers["Cache-Control"] == "no-store"
    for asset in client.get_page().list_attribute_values("src"):
        assert asset.startswith("/static/")
        assert "immutable" in client.get(asset).headers["Cache-Control"]


def test_session_expires(client, monkeypatch):
    future_time = time.time() + 13 * 3600
    monkeypatch.setattr(time, "time", lambda: future_time)
    client.get_page("/", 401)


def test_sign_out_invalidates_cookie_copies(client):
    cookie_copies = dict(client.cookies)
    assert client.submit_form(client.get_page("/"), "Sign out") == {"redirect_url": "/signed-out"}
    assert not client.cookies
    client.cookies.update(cookie_copies)
    client.get_page("/", 401)


def test_long_session_spans_encrypted_cookies_and_survives_key_rotation():
    session = {"token": "secret" * 1500}
    headers = list(SessionCookies("s", ["old"], True).encode_session(session))
    assert all(
        len(header) < 4096 and "HttpOnly" in header and "Secure" in header for header in headers
    )
    assert not any("secret" in header for header in headers)
    cookies = dict(header.split(";")[0].split("=", 1) for header in headers)
    assert SessionCookies("s", ["new", "old"], True).decode_session(cookies) == session
    assert SessionCookies("s", ["new"], True).decode_session(cookies) == {}


@pytest.mark.parametrize(
    ("arguments", "settings", "expected_message"),
    [
        (["--listen=0.0.0.0:0"], {}, "needs TLS and OIDC"),
        ([], {"CONSOLE_URL": "https://console.test"}, "needs TLS and OIDC"),
        ([], {"OIDC_CLIENT_ID": "console"}, "is for a cluster"),
        (["--listen=0.0.0.0:0", "--server=127.0.0.1:1"], {"OIDC_CLIENT_ID": "c"}, "needs TLS"),
        (["--server=127.0.0.1:1"], {"OIDC_CLIENT_ID": "c"}, "VOXSKIM_SESSION_KEYS is not set"),
        (
            ["--server=127.0.0.1:1"],
            {"OIDC_CLIENT_ID": "c", "SESSION_KEYS": "k" * 32, "CONSOLE_URL": "http://console.test"},
            "has to start with https://",
        ),
    ],
)
def test_unsafe_configuration_fails_at_startup(
    monkeypatch, tmp_path, arguments, settings, expected_message
):
    for name, value in (settings | {"HOME": str(tmp_path)}).items():
        monkeypatch.setenv(f"VOXSKIM_{name}", value)
    assert expected_message in run_cli("console", *arguments, expected_status=2).err


def test_base_path_is_revealed_only_by_signing_in(empty):
    base_path = generate_base_path()
    authenticator = OneTimeLinkAuthenticator(12, "analyst", "analyst", CASE_PATH)
    app = create_app(empty.channel, authenticator, ["key"], base_path)
    client, stranger = ConsoleTestClient(app, ORIGIN), ConsoleTestClient(app, ORIGIN)
    response = client.get(authenticator.sign_in_path)
    assert response.url.path == base_path + CASE_PATH
    assert [cookie.path for cookie in client.cookies.jar] == [f"{base_path}/"]
    page = ParsedPage(response)
    urls = [*page.list_attribute_values("href"), *page.list_attribute_values("action")]
    assert all(url.startswith((f"{base_path}/", "/static/", "#")) for url in urls)

    for url in "/", CASE_PATH, authenticator.sign_in_path, "/signed-out", "/~old/", "/%C3%A9":
        response = stranger.get(url, follow_redirects=False)
        assert base_path not in f"{response.headers}{response.text}"
    assert stranger.get(base_path + CASE_PATH).status_code == 401
