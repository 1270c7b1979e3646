"""The claims and the failures of real identity providers."""

import time
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from tests.console.oidc_issuer import FakeOidcIssuer
from tests.infra.test_auth import PUBLIC_KEY, SECRET, authenticate_token, sign_token
from tests.private_ca import create_plain_certificates

from voxskim.errors import UsageError
from voxskim.infra.rpc.auth import TokenAuthenticator
from voxskim.infra.rpc.identity import UnauthenticatedError
from voxskim.infra.rpc.issuer import MAX_STALE_KEY_SECONDS
from voxskim.infra.settings import load_settings


@pytest.fixture
def issuer():
    with closing(FakeOidcIssuer()) as issuer:
        yield issuer


def authenticate_claims(claims, **settings):
    return authenticate_token(sign_token(**claims), jwt_key=SECRET, **settings)


def check_settings(**settings):
    TokenAuthenticator(load_settings(**settings)).check_signing_keys()


@pytest.mark.parametrize(
    ("text", "expected_names"),
    [
        ("Voxskim Admins", {"Voxskim Admins"}),
        (" Voxskim Admins , ops\nAdmins,", {"Voxskim Admins", "ops", "Admins"}),
        ('["CN=Admins,OU=ops"]', {"CN=Admins,OU=ops"}),
    ],
)
def test_only_whole_names_make_administrators(monkeypatch, text, expected_names):
    monkeypatch.setenv("VOXSKIM_ADMIN_GROUPS", text)
    monkeypatch.setenv("VOXSKIM_ADMINS", text)
    names = {"Voxskim Admins", "Voxskim", "Admins", "ops", "CN=Admins,OU=ops", "OU=ops"}
    for claim in "sub", "groups":
        admin_names = {name for name in names if authenticate_claims({claim: name}).is_admin}
        assert admin_names == expected_names


def test_unverified_email_does_not_identify_user():
    email = {"email": "ada@example.org"}
    settings = {"jwt_subject_claim": "email", "admins": "ada@example.org"}
    for value in True, "true":
        assert authenticate_claims(email | {"email_verified": value}, **settings).is_admin
    for flag in {"email_verified": False}, {"email_verified": "false"}, {"xms_edov": False}:
        with pytest.raises(UnauthenticatedError, match="is not true"):
            authenticate_claims(email | flag, **settings)
    assert authenticate_claims(email | {"email_verified": False}).subject == "ada"


@pytest.mark.parametrize(
    ("claim_name", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["ops"]}}),
        ("resource_access.a.b.roles", {"resource_access": {"a": {}, "a.b": {"roles": ["ops"]}}}),
        ("https://example.org/groups", {"https://example.org/groups": ["ops"]}),
        ("roles", {"roles": ["ops"], "_claim_names": {"groups": "src1"}}),
    ],
)
def test_groups_are_read_from_nested_and_dotted_claims(claim_name, claims):
    assert authenticate_claims(claims, jwt_groups_claim=claim_name).groups == {"ops"}


@pytest.mark.parametrize(
    ("claims", "expected_message"),
    [
        ({"_claim_names": {"groups": "src1"}}, "too many groups"),
        ({"hasgroups": True}, "too many groups"),
        ({"groups": {"roles": ["ops"]}}, "is an object"),
    ],
)
def test_unreadable_groups_are_reported(claims, expected_message):
    with pytest.raises(UnauthenticatedError, match=expected_message):
        authenticate_claims(claims)


@pytest.mark.parametrize(("setting_suffix", "claim_suffix"), [("/", ""), ("", "/")])
def test_trailing_slash_of_issuer_is_ignored(issuer, setting_suffix, claim_suffix):
    token = issuer.sign_token("ada", aud="voxskim", iss=issuer.url + claim_suffix)
    assert authenticate_token(token, oidc_issuer=issuer.url + setting_suffix).subject == "ada"
    check_settings(oidc_issuer=issuer.url + setting_suffix)


def test_check_fails_if_tokens_name_another_issuer(issuer):
    internal_url, issuer.url = issuer.url, "http://127.0.0.1:1/public"
    with pytest.raises(UsageError, match=f"tokens name {issuer.url}"):
        check_settings(oidc_issuer=internal_url)


def test_check_fails_if_key_overrides_issuer_keys(issuer):
    for key in SECRET, PUBLIC_KEY.decode():
        with pytest.raises(UsageError, match="Unset VOXSKIM_JWT_KEY"):
            check_settings(oidc_issuer=issuer.url, jwt_key=key)
    pem = issuer.key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    check_settings(oidc_issuer=issuer.url, jwt_key=pem.decode())


def test_keys_outlast_issuer_outage_for_a_limited_time(issuer, monkeypatch):
    authenticator = TokenAuthenticator(load_settings(oidc_issuer=issuer.url))
    metadata = [("authorization", f"Bearer {issuer.sign_token('ada', aud='voxskim')}")]
    assert authenticator(metadata).subject == "ada"
    issuer.close()
    get_time = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: get_time() + 3600)
    assert authenticator(metadata).subject == "ada"
    monkeypatch.setattr(time, "monotonic", lambda: get_time() + MAX_STALE_KEY_SECONDS + 1)
    with pytest.raises(ConnectionError):
        authenticator(metadata)


def test_issuer_with_plain_private_ca_is_trusted(tmp_path):
    create_plain_certificates(tmp_path)
    with closing(FakeOidcIssuer(tmp_path)) as issuer:
        check_settings(oidc_issuer=issuer.url, oidc_ca=tmp_path / "ca.crt")
        with pytest.raises(ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
            check_settings(oidc_issuer=issuer.url)
